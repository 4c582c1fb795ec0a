"""Tells the masks that come with medical and satellite images from the images themselves."""

import os
import re

from polynas.data.tree import stem_of

_WORDS = "masks?|trimaps?|seg|segm|segmentations?|gt|ground[ _-]?truths?|labels?|annotations?"
_MARK = re.compile(rf"[_. -]({_WORDS})([_-]?\d+)?$|^({_WORDS})[_-]", re.IGNORECASE)
_FOLDER = re.compile(rf"((\w+[ _-])(?=masks))?({_WORDS})", re.IGNORECASE)


def is_for_masks(folder_name: str) -> bool:
    return _FOLDER.fullmatch(folder_name) is not None


def image_stem(file: str) -> str:
    """The stem of the image that this would be the mask of."""
    return _MARK.sub("", stem_of(file))


def masks_among(files: list[str], folder: os.PathLike[str]) -> set[str]:
    """Those that are named as the mask of another, by their own name or a subfolder's."""
    start = len(os.fspath(folder)) + 1

    def is_marked(file: str) -> bool:
        subfolders = file[start:].split(os.sep)[:-1]  # noqa: PTH206
        return bool(_MARK.search(stem_of(file))) or any(map(is_for_masks, subfolders))

    if not (marked := set(filter(is_marked, files))):
        return marked
    images = {stem_of(each) for each in files if each not in marked}
    return {each for each in marked if image_stem(each) in images}
