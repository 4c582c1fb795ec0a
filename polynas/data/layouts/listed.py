"""Official layouts in which a list gives the files their labels or splits."""

import csv
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from polynas.config.datasets import DataConfig
from polynas.data.layouts.folders import open_class_folders
from polynas.data.manifest import Manifest, Sample
from polynas.data.tree import Tree

_AS_THEY_ARE = DataConfig(class_level=1)


def open_tiny_imagenet(root: Path) -> Manifest:
    rows = (line.split() for line in _lines(root / "val" / "val_annotations.txt"))
    labelled = ((root / "val" / "images" / row[0], row[1]) for row in rows)
    return _with_listed_val("tiny-imagenet", root, labelled)


def open_kaggle_imagenet(root: Path) -> Manifest:
    images = root / "ILSVRC" / "Data" / "CLS-LOC"
    labelled = (
        (images / "val" / f"{row['ImageId']}.JPEG", row["PredictionString"].split()[0])
        for row in csv.DictReader(_lines(root / "LOC_val_solution.csv"))
    )
    return _with_listed_val("imagenet", images, labelled)


def open_devkit_imagenet(root: Path) -> Manifest:
    from scipy.io import loadmat

    devkit = root / "ILSVRC2012_devkit_t12" / "data"
    synsets = loadmat(devkit / "meta.mat", squeeze_me=True)["synsets"]
    wnids = {int(synset["ILSVRC2012_ID"]): str(synset["WNID"]) for synset in synsets}
    truth = _lines(devkit / "ILSVRC2012_validation_ground_truth.txt")
    labelled = (
        (root / "val" / f"ILSVRC2012_val_{number:08}.JPEG", wnids[int(line)])
        for number, line in enumerate(truth, start=1)
    )
    return _with_listed_val("imagenet", root, labelled)


def open_flowers102(root: Path) -> Manifest:
    from scipy.io import loadmat

    labels, ids = loadmat(root / "imagelabels.mat")["labels"].ravel(), loadmat(root / "setid.mat")
    samples = [
        Sample(f"{root}/jpg/image_{number:05}.jpg", str(labels[number - 1]), split)
        for split, key in (("train", "trnid"), ("val", "valid"), ("test", "tstid"))
        for number in ids[key].ravel().tolist()
    ]
    # The official files number the species and do not name them.
    return Manifest([str(n) for n in range(1, int(labels.max()) + 1)], samples, name="flowers102")


def open_speech(root: Path) -> Manifest:
    whole = open_class_folders(Tree(root), _AS_THEY_ARE)
    lists = (("val", root / "validation_list.txt"), ("test", root / "testing_list.txt"))
    splits = {
        str(root / x.replace("\\", "/")): k
        for k, file in lists
        if file.exists()
        for x in _lines(file)
    }
    samples = [each._replace(split=splits.get(str(each.item))) for each in whole.listed]
    return replace(
        whole, listed=samples, name="speech-commands" if whole.medium == "audio" else None
    )


def _with_listed_val(name: str, root: Path, labelled: Iterable[tuple[Path, str]]) -> Manifest:
    if any(each.name != "images" for each in Tree(root / "val").folders):
        # Someone has already sorted the validation images into class folders.
        return replace(open_class_folders(Tree(root), _AS_THEY_ARE), name=name)
    folders = {each.name: each for each in Tree(root / "train").folders}
    train = [Sample(file, wnid, "train") for wnid, x in folders.items() for file in x.media]
    # A subset keeps the whole list, but only some of the classes.
    val = [Sample(str(file), wnid, "val") for file, wnid in labelled if wnid in folders]
    return Manifest(list(folders), train + val, name=name)


def _lines(file: Path) -> list[str]:
    return [line.strip() for line in file.read_text("utf-8-sig").splitlines() if line.strip()]
