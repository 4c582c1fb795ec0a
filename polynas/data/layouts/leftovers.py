"""Says what lies in the data's folder and is not used."""

import re
from collections.abc import Collection, Iterator

from polynas.data.layouts.masks import image_stem
from polynas.data.manifest import Manifest
from polynas.data.tables import TABLE_SUFFIXES
from polynas.data.tree import (
    MEDIA_SUFFIXES,
    SUFFIXES,
    Tree,
    ending_in,
    kinds_of,
    stem_of,
)
from polynas.text import counted, first_few

_ARCHIVES = (".zip", ".tar", ".tgz", ".gz", ".tar.xz", ".tar.bz2", ".7z", ".rar")
_NOTES = re.compile(r"read.?me|licen[cs]e|citation|notes?$", re.IGNORECASE)


def leftovers(root: Tree, manifest: Manifest) -> Iterator[str]:
    found = list(_unused(root, {*map(str, manifest.files), *manifest.containers}, is_root=True))
    if folders := [each for each in found if isinstance(each, Tree)]:
        names = (f"{x.path.relative_to(root.path)} ({kinds_of(x.files())})" for x in folders)
        yield f"Left out the folder{'s' * bool(folders[1:])} {first_few(names)}."
    files = [each for each in found if isinstance(each, str)]
    media = ending_in(SUFFIXES[manifest.medium], files)
    if masks := [each for each in media if image_stem(each) != stem_of(each)]:
        yield f"Left out {counted(len(masks), 'mask')} of other images, such as {masks[0]}."
    if bare := sorted(set(media).difference(masks)):
        yield f"Left out {counted(len(bare), 'file')} with no label or split, such as {bare[0]}."
    if others := set(files).difference(media):
        yield f"Left out files that are not {manifest.medium} files: {kinds_of(sorted(others))}."
    named = {*manifest.containers, *files, *(x for each in folders for x in each.files())}
    if unused := [x for x in tables_in(root) if x not in named]:
        yield f"Took nothing from {first_few(unused)}. To use one, name it in data.labels."
    yield from about_archives(root)


def tables_in(root: Tree) -> list[str]:
    lists = ending_in((".txt", ".json"), root.files())
    likely = [x for x in lists if not _NOTES.search(stem_of(x))]
    return ending_in(TABLE_SUFFIXES, root.files()) + likely


def about_archives(root: Tree) -> Iterator[str]:
    if archives := ending_in(_ARCHIVES, root.files()):
        yield f"Archives are not read. Unpack any that has samples: {first_few(archives)}."


def _unused(tree: Tree, used: Collection[str], *, is_root: bool = False) -> Iterator[Tree | str]:
    """Whole folders, and single files other than the notes that lie above the samples."""
    files = [each for each in tree.own_files if each not in used]
    has_samples = any(each in used for each in ending_in(MEDIA_SUFFIXES, tree.own_files))
    yield from files if has_samples and not is_root else ending_in(MEDIA_SUFFIXES, files)
    for folder in (each for each in tree.folders if any(each.files())):
        yield from _unused(folder, used) if any(x in used for x in folder.files()) else [folder]
