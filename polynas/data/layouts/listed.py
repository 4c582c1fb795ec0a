"""Official layouts in which a list gives the files their labels or splits."""

import csv
import dataclasses
from collections.abc import Iterable
from pathlib import Path

from polynas.data.layouts.folders import files_by_class, labelled_samples, open_class_folders
from polynas.data.layouts.tree import Tree
from polynas.data.source import Source, samples_of


def open_tiny_imagenet(root: Path) -> Source:
    rows = (line.split() for line in _lines(root / "val" / "val_annotations.txt"))
    labelled = ((root / "val" / "images" / row[0], row[1]) for row in rows)
    return _with_listed_val("tiny-imagenet", root, labelled)


def open_kaggle_imagenet(root: Path) -> Source:
    images = root / "ILSVRC" / "Data" / "CLS-LOC"
    labelled = (
        (images / "val" / f"{row['ImageId']}.JPEG", row["PredictionString"].split()[0])
        for row in csv.DictReader(_lines(root / "LOC_val_solution.csv"))
    )
    return _with_listed_val("imagenet", images, labelled)


def open_devkit_imagenet(root: Path) -> Source:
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


def open_flowers102(root: Path) -> Source:
    from scipy.io import loadmat

    labels = loadmat(root / "imagelabels.mat")["labels"].ravel().tolist()
    ids = loadmat(root / "setid.mat")
    splits = {
        split: samples_of(
            [(f"{root}/jpg/image_{n:05}.jpg", labels[n - 1] - 1) for n in ids[key].ravel().tolist()]
        )
        for split, key in (("train", "trnid"), ("val", "valid"), ("test", "tstid"))
    }
    # The official files number the species and do not name them.
    return Source.of_files([str(n) for n in range(1, max(labels) + 1)], splits, "flowers102")


def open_speech_commands(root: Path) -> Source:
    whole = open_class_folders(Tree(root), level=1)
    split_of = {
        str(root / line.replace("\\", "/")): split
        for split, name in (("val", "validation_list.txt"), ("test", "testing_list.txt"))
        if (root / name).exists()
        for line in _lines(root / name)
    }
    labelled: dict[str, list[tuple[str, int]]] = {"train": [], "val": [], "test": []}
    for file, label in zip(whole.files, whole.read()["train"].labels, strict=True):
        labelled[split_of.get(file, "train")].append((file, label))
    splits = {split: samples_of(pairs) for split, pairs in labelled.items()}
    name = "speech-commands" if whole.medium == "audio" else None
    return Source.of_files(whole.classes, splits, name, whole.medium, remarks=whole.remarks)


def _with_listed_val(name: str, root: Path, labelled: Iterable[tuple[Path, str]]) -> Source:
    if any(each.name != "images" for each in Tree(root / "val").folders):
        # Someone has already sorted the validation images into class folders.
        return dataclasses.replace(open_class_folders(Tree(root), level=1), name=name)
    train = files_by_class(root / "train")
    classes = sorted(train)
    labels = {wnid: label for label, wnid in enumerate(classes)}
    # A subset keeps the whole list, but only some of the classes.
    val = samples_of([(str(file), labels[wnid]) for file, wnid in labelled if wnid in labels])
    return Source.of_files(classes, {"train": labelled_samples(train, classes), "val": val}, name)


def _lines(file: Path) -> list[str]:
    return [line.strip() for line in file.read_text("utf-8-sig").splitlines() if line.strip()]
