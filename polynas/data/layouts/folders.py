"""A folder for each class, with or without train, val and test folders above them."""

import re

from polynas.config.datasets import DATASETS, DataConfig, Medium
from polynas.data.classes import says_unlabelled
from polynas.data.layouts.masks import image_stem, is_for_masks, masks_among
from polynas.data.manifest import SPLITS, Manifest, Sample
from polynas.data.questions import question
from polynas.data.tree import (
    SUFFIXES,
    Tree,
    ending_in,
    main_medium,
    split_hinted_at,
    split_named,
    stem_of,
)
from polynas.errors import InputError
from polynas.text import first_few

_CIFAR10_CLASSES = "airplane automobile bird cat deer dog frog horse ship truck"
_PART = re.compile(r"(.*[_ -])?(fold|part|batch|shard|chunk|split|images?)[_ -]?\d+", re.IGNORECASE)
_HELD_OUT = re.compile(r"(test(ing)?|val(id|idation)?)[ _-]?(set|data|images)?", re.IGNORECASE)
_STORE = re.compile(r"images?|imgs?|audio|wavs?|clips|data|files|jpe?gs?|pngs?", re.IGNORECASE)


def open_class_folders(root: Tree, data: DataConfig) -> Manifest:
    """With a `class_level`, the classes are that many folders down, and are not doubted."""
    splits, level = _split_folders(root), data.class_level
    if level is None:
        _refuse_doubtful(splits["train"])
    medium, samples, remarks = main_medium(splits["train"].media), list[Sample](), list[str]()
    trained = dict[str, str]()  # the training classes, also by their names in lower case
    for split, tree in splits.items():
        folders = [y for x in tree.folders for y in x.folders] if level == 2 else tree.folders
        bare = [x for x in folders if says_unlabelled(x.name) or _HELD_OUT.fullmatch(x.name)]
        if bare and level != 1 and not data.guess:
            folders = [each for each in folders if each not in bare]
            remarks.append(f"'{bare[0].name}' is no class. If it is, --set data.class_level=1.")
        names = [trained.get(x.name) or trained.get(x.name.casefold(), x.name) for x in folders]
        if split == "train":
            trained = {name.casefold(): name for name in names} | {name: name for name in names}
        elif trained.keys().isdisjoint(names):
            if names[1:] and len(trained) > 1:
                raise InputError(
                    f"no class in {tree.path} is named like one in the training folder."
                )
            continue
        given = None if tree is root else split
        for name, folder in sorted(zip(names, folders, strict=True), key=lambda each: each[0]):
            samples += (Sample(file, name, given) for file in _usable_files(folder, medium))
    classes = sorted({each.label for each in samples})
    for folder in splits["train"].folders if classes and level != 2 else ():
        if folder.name in trained.keys() - classes and not any(folder.files()):
            raise InputError(
                f"the class '{folder.name}' in {folder.path.parent} has no {medium} files. "
                "Fill or remove its folder."
            )
    if len(trained.keys() & classes) < 2:
        raise InputError(
            f"{root.path} needs a folder for each class, and at least two: cats/1.jpg, dogs/1.jpg, "
            "… They may be inside train, val and test folders. Or put a table of labels there."
        )
    inside = f", inside {first_few(x.name for x in splits.values())}" * (
        splits["train"] is not root
    )
    known, layout = _name_by(classes, medium), f"a folder for each class{inside}"
    return Manifest(classes, samples, name=known, medium=medium, layout=layout, remarks=remarks)


def _split_folders(root: Tree) -> dict[str, Tree]:
    plain = {split_named(each.name) for each in root.folders} - {None}
    split_of = split_named if len(plain) > 1 else split_hinted_at
    named = {split: [x for x in root.folders if split_of(x.name) == split] for split in SPLITS}
    found = {split: _unwrapped(folders[0]) for split, folders in named.items() if folders}
    classes = [{each.name.casefold() for each in folder.folders} for folder in found.values()]
    share_classes = any(classes[0] & other for other in classes[1:])
    others = [x for x in root.folders if not split_of(x.name) and x.media]
    # "train" can be a class too, beside "bus" and "car".
    if not any(classes) or (not share_classes and len(found) <= len(others)):
        return {"train": root}
    for first, *more in filter(None, named.values()):
        if more:
            raise InputError(f"{root.path} has both {first.name} and {more[0].name}. Keep one.")
    if "train" not in found:
        raise InputError(f"{root.path} has no train folder.")
    return found


def _unwrapped(folder: Tree) -> Tree:
    """Unpacking train.zip into train gives train/train."""
    names = [each.name for each in folder.folders]
    is_wrapper = len(names) == 1 and (split_named(names[0]) or _STORE.fullmatch(names[0]))
    return folder.folders[0] if is_wrapper else folder


def _refuse_doubtful(train: Tree) -> None:
    tops = [each for each in train.folders if each.media]
    if len(names := [each.name for each in tops]) < 2:
        return
    these = f"the folders in {train.path} ({first_few(names)})"
    below = [{y.name for y in x.folders if y.media and not is_for_masks(y.name)} for x in tops]
    if len(shared := set.intersection(*below)) > 1 and 2 * len(shared) > max(map(len, below)):
        doubt = f"the classes could be {these}, or their subfolders ({first_few(sorted(shared))})"
        raise question(doubt, "class_level", [1, 2], *(f"--data {each.path}" for each in tops[:3]))
    splits = {split_named(name) for name in names} - {None}
    stores = [x for x in names if _PART.fullmatch(x) or _STORE.fullmatch(x) or is_for_masks(x)]
    are_stores = stores and all(name in stores or split_named(name) for name in names)
    if are_stores or (len(splits) > 1 and 2 * len(splits) >= len(names)):
        doubt = f"{these} look like splits, folds or kinds of file, and not like classes"
        raise question(doubt, "class_level", [1], "a table of labels, in --set data.labels=FILE")
    for masks in (each for each in tops if is_for_masks(each.name)):
        stems = {stem_of(file) for each in tops if each is not masks for file in each.media}
        if 2 * sum(image_stem(file) in stems for file in masks.media) > len(masks.media):
            doubt = f"'{masks.name}' could be a class, or hold the masks of the others' files"
            raise question(doubt, "class_level", [1], "move it away")


def _usable_files(folder: Tree, medium: Medium) -> list[str]:
    files = ending_in(SUFFIXES[medium], folder.media)
    masks = masks_among(files, folder.path) if medium == "image" else set()
    return [each for each in files if each not in masks]


def _name_by(classes: list[str], medium: Medium) -> str | None:
    if medium == "image" and " ".join(classes) == _CIFAR10_CLASSES:
        return "cifar10"
    are_wordnets = medium == "image" and all(re.fullmatch(r"n\d{8}", name) for name in classes)
    return "imagenet" if are_wordnets and len(classes) == DATASETS["imagenet"].classes else None
