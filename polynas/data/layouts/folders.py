"""A folder for each class, with or without train, val and test folders above them."""

import re
from collections.abc import Iterator
from pathlib import Path

from polynas.config.datasets import DATASETS, Medium
from polynas.data.layouts.masks import image_stem, is_for_masks, masks_among
from polynas.data.layouts.tree import (
    MEDIA_SUFFIXES,
    SPLITS,
    SUFFIXES,
    Tree,
    ending_in,
    kinds_of,
    main_medium,
    split_hinted_at,
    split_named,
    stem_of,
)
from polynas.data.source import Samples, Source, samples_of
from polynas.errors import InputError
from polynas.text import counted, first_few

FilesByClass = dict[str, list[str]]
FoldersByClass = dict[str, list[Tree]]

_CIFAR10_CLASSES = (
    *("airplane", "automobile", "bird", "cat", "deer"),
    *("dog", "frog", "horse", "ship", "truck"),
)
_PART = re.compile(r"(.*[_ -])?(fold|part|batch|shard|chunk|split|images?)[_ -]?\d+", re.IGNORECASE)
_STORE = re.compile(r"images?|imgs?|audio|wavs?|clips|data|files|jpe?gs?|pngs?", re.IGNORECASE)
_VARIANT = re.compile(
    r"(^|[^a-z])(colou?r(ed)?|rgb|gr[ae]y_?scale|segmented|augment(ed|ation)|original|raw|resized"
    r"|(pre)?processed|cropped|v\d+|\d+x\d*|\d+px)($|[^a-z])",
    re.IGNORECASE,
)


class NoClassFoldersError(InputError):
    """The labels must be somewhere else."""


def open_class_folders(root: Tree, level: int | None = None) -> Source:
    """With a `level`, the classes are that many folders down, and are not doubted."""
    splits, remarks = _split_folders(root), list[str]()
    if level is None:
        remarks += _doubts(splits["train"])
    folders = _class_folders(splits, level or 1, remarks)
    medium = main_medium([x for each in folders["train"].values() for t in each for x in t.media])
    labelled = _usable_files(folders, medium, remarks)
    if len(labelled["train"]) < 2:
        raise NoClassFoldersError(
            f"{root.path} needs a folder for each class, and at least two: cats/1.jpg, dogs/1.jpg, "
            "… They may be inside train, val and test folders. Or put a table of labels there."
        )
    beside = [x for tree in dict.fromkeys([root, *splits.values()]) for x in tree.own_files]
    if loose := ending_in(SUFFIXES[medium], beside):
        remarks.append(
            f"Left out {counted(len(loose), 'file')} in no class folder, such as {loose[0]}."
        )
    used = {tree.path for tree in splits.values()}
    for each in root.folders if splits["train"] is not root else ():
        if used.isdisjoint([each.path, *(x.path for x in each.folders)]) and each.media:
            remarks.append(f"Left out the folder {each.name}, which is not train, val or test.")
    classes = sorted({name for by_class in labelled.values() for name in by_class})
    samples = {split: labelled_samples(by_class, classes) for split, by_class in labelled.items()}
    layout = "a folder for each class"
    layout += (
        "" if splits["train"] is root else f", inside {', '.join(splits[x].name for x in samples)}"
    )
    return Source.of_files(classes, samples, _name_by(classes, medium), medium, layout, remarks)


def files_by_class(folder: Path) -> FilesByClass:
    return {each.name: each.media for each in Tree(folder).folders}


def labelled_samples(by_class: FilesByClass, classes: list[str]) -> Samples:
    return samples_of(
        [(file, label) for label, name in enumerate(classes) for file in by_class.get(name, ())]
    )


def _split_folders(root: Tree) -> dict[str, Tree]:
    plain = {split_named(each.name) for each in root.folders} - {None}
    split_of = split_named if len(plain) > 1 else split_hinted_at
    named = {split: [x for x in root.folders if split_of(x.name) == split] for split in SPLITS}
    found = {split: _unwrapped(folders[0]) for split, folders in named.items() if folders}
    classes = [{each.name.casefold() for each in folder.folders} for folder in found.values()]
    if not any(classes):  # "train" can be a class too, beside "bus" and "car"
        return {"train": root}
    share_classes = len(classes) > 1 and any(classes[0] & other for other in classes[1:])
    others = [x for x in root.folders if not split_of(x.name) and x.media]
    if not share_classes and others and len(found) <= len(others):
        return {"train": root}
    for first, *more in filter(None, named.values()):
        if more:
            raise InputError(f"{root.path} has both {first.name} and {more[0].name}. Keep one.")
    if "train" not in found:
        raise InputError(f"{root.path} has no train folder.")
    return found


def _unwrapped(folder: Tree) -> Tree:
    """Unpacking train.zip into train gives train/train."""
    inside = folder.folders
    is_wrapper = len(inside) == 1 and (
        split_named(inside[0].name) or _STORE.fullmatch(inside[0].name)
    )
    return inside[0] if is_wrapper else folder


def _doubts(train: Tree) -> Iterator[str]:
    """Raises if the folders can hardly be classes, and yields a warning if they may not be."""
    tops = [each for each in train.folders if each.media]
    names = [each.name for each in tops]
    if len(tops) < 2:
        return
    below = [
        {x.name for x in each.folders if x.media and not is_for_masks(x.name)} for each in tops
    ]
    shared = sorted(set.intersection(*below))
    if len(shared) > 1 and 2 * len(shared) > max(map(len, below)):
        yield _about_two_levels(train, tops, shared)
        return
    splits = {split_named(name) for name in names} - {None}
    stores = [x for x in names if _PART.fullmatch(x) or _STORE.fullmatch(x) or is_for_masks(x)]
    are_stores = stores and all(name in stores or split_named(name) for name in names)
    if are_stores or (len(splits) > 1 and 2 * len(splits) >= len(names)):
        raise NoClassFoldersError(
            f"the folders in {train.path} ({first_few(names)}) look like splits, folds or kinds of "
            "file, and not like classes. Put a folder for each class inside them, or name a table "
            "of labels with --set data.labels=FILE. If they are classes, --set data.class_level=1."
        )
    for mask_folder in (each for each in tops if is_for_masks(each.name)):
        stems = {stem_of(x) for each in tops if each is not mask_folder for x in each.media}
        if 2 * sum(image_stem(x) in stems for x in mask_folder.media) > len(mask_folder.media):
            yield (
                f"The class '{mask_folder.name}' may hold masks, since its files are named after "
                "the others'. If so, move it away. If not, --set data.class_level=1."
            )


def _about_two_levels(train: Tree, tops: list[Tree], shared: list[str]) -> str:
    names = [each.name for each in tops]
    stems = [{stem_of(file) for file in each.media} for each in tops]
    repeated = [each for each in set.intersection(*stems) if re.search(r"[^\W\d_]", each)]
    are_splits = all(map(split_named, shared))
    is_variant = any(_VARIANT.search(x) or _PART.fullmatch(x) for x in names)
    is_variant |= any(map(is_for_masks, names)) and bool(set.intersection(*stems))
    is_variant |= are_splits and all(len(x.folders) > 1 for x in tops[0].folders)
    choices = (
        f"{train.path} holds {first_few(names)}, each with the subfolders {first_few(shared)}. "
        f"For one of them, give --data {' or '.join(str(each.path) for each in tops[:3])}. "
    )
    if not are_splits:
        choices += "To pool them with the subfolders as classes, --set data.class_level=2. "
    choices += "If the upper folders are the classes, --set data.class_level=1."
    if is_variant or (not are_splits and 2 * len(repeated) > max(map(len, stems))):
        raise InputError(f"it is unclear which folders are the classes. {choices}")
    if are_splits:
        return (
            f"The subfolders {first_few(shared)} of each class are pooled and split anew. To keep "
            f"them as splits, put them above the classes, as in {shared[0]}/{names[0]}."
        )
    return f"The upper folders were taken as the classes. {choices}"


def _class_folders(
    splits: dict[str, Tree], level: int, remarks: list[str]
) -> dict[str, FoldersByClass]:
    found: dict[str, FoldersByClass] = {}
    for split, tree in splits.items():
        train, by_class = found.get("train", {}), FoldersByClass()
        spellings = {name.casefold(): name for name in train}
        for each in (
            tree.folders if level == 1 else (x for top in tree.folders for x in top.folders)
        ):
            name = (
                each.name if each.name in train else spellings.get(each.name.casefold(), each.name)
            )
            by_class.setdefault(name, []).append(each)
        if split == "train" or by_class.keys() & train:
            found[split] = by_class
        elif len(by_class) > 1 and len(train) > 1:
            raise InputError(f"no class in {tree.path} is named like one in the training folder.")
        elif tree.media:
            remarks.append(f"Left out the folder {tree.name}, which has no class folders.")
    return found


def _usable_files(
    folders: dict[str, FoldersByClass], medium: Medium, remarks: list[str]
) -> dict[str, FilesByClass]:
    labelled: dict[str, FilesByClass] = {split: {} for split in folders}
    masks, others = list[str](), dict[str, list[str]]()
    for split, by_class in folders.items():
        for name, trees in by_class.items():
            files, unused = labelled[split].setdefault(name, []), others.setdefault(name, [])
            for tree in trees:
                own = ending_in(SUFFIXES[medium], tree.media)
                its_masks = masks_among(own, tree.path) if medium == "image" else set()
                files += [each for each in own if each not in its_masks]
                masks += sorted(its_masks)
                unused += set(tree.files()).difference(own)
    for name in [x for x in others if not any(each.get(x) for each in labelled.values())]:
        if not (unused := others.pop(name)) and len(folders["train"]) > 1:
            folder = next(each[name][0].path for each in folders.values() if name in each)
            raise InputError(
                f"the class '{name}' in {folder.parent} has no {medium} files. "
                "Fill or remove its folder."
            )
        remarks.append(
            f"Left out the folder {name}, which has no {medium} files ({kinds_of(unused)})."
        )
        for by_name in labelled.values():
            by_name.pop(name, None)
    if masks:
        remarks.append(
            f"Left out {counted(len(masks), 'mask')} of other images, such as {masks[0]}."
        )
    if unused := sorted(file for each in others.values() for file in each):
        is_mixed = bool(ending_in(MEDIA_SUFFIXES, unused))
        why = f"are not {medium} files" if is_mixed else "polynas does not read"
        remarks.append(f"Left out files in class folders that {why}: {kinds_of(unused)}.")
    return labelled


def _name_by(classes: list[str], medium: Medium) -> str | None:
    if medium == "image" and tuple(classes) == _CIFAR10_CLASSES:
        return "cifar10"
    are_wordnets = medium == "image" and all(re.fullmatch(r"n\d{8}", name) for name in classes)
    return "imagenet" if are_wordnets and len(classes) == DATASETS["imagenet"].classes else None
