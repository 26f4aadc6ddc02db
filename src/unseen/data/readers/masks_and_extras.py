"""Images in a tree that are no examples of a class: masks, unlabelled ones, and repeats."""

import filecmp
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np
from PIL import Image

from unseen.data.images.decode import Unreadable, read_image
from unseen.data.images.sequences import file_stamp
from unseen.data.names import header_key, means_unlabelled
from unseen.data.readers.contents import Tree, files_of
from unseen.data.readers.folder_names import (
    CONTAINERS,
    UNIONS,
    is_level_name,
    is_split_name,
    subfolders,
    words_of,
)
from unseen.data.readers.image_files import Parts

_MASK = "(mask|segmentation|seg|gt|ground.?truth|label|annotation|anno|trimap|superpixel|roi)s?"
_MASK_FOLDER = re.compile(rf"\b{_MASK}\b")
_SURELY_MASKS = re.compile(r"(groundtruth|segmentation(class|object|mask)?|trimap|annotation)s?")
_MASK_FILE = re.compile(rf"[\W_]{_MASK}([\W_]?\d+)?$|^{_MASK}[\W_]", re.IGNORECASE)
_PICTURE_FILE = re.compile(r"^(image|img)[\W_]|[\W_](image|img|sat)$", re.IGNORECASE)
_PICTURES = CONTAINERS | {"original", "originals", "frames", "rgb"}
_NO_CLASS = {"unknown", "all", "data", "none", "dummy", "unk"}
_MOST_COLOURS_OF_A_MASK = 24


def masks(tree: Tree) -> set[str]:
    """A name alone is not enough, since `mask` and `label` can be classes."""
    found: set[str] = set()
    for files in tree.values():
        named = {file for file in files if _MASK_FILE.search(_stem(file))}
        pictures = {_subject(file) for file in files if file not in named} if named else ()
        found.update(file for file in named if _subject(file) in pictures)
    for parent, names in subfolders(tree).items():
        container = next((name for name in names if name.lower() in CONTAINERS), None)
        beside_pictures = any(_PICTURES & {*words_of(name)} for name in names)
        for name in names - {container} if len(names) > 1 else ():
            is_named = _MASK_FOLDER.search(" ".join(words_of(name)))
            is_surely_named = _SURELY_MASKS.fullmatch(header_key(name))
            if not (is_named or is_surely_named or container) or is_split_name(name):
                continue
            files = _below(tree, (*parent, name))
            if (
                is_surely_named
                or (is_named and beside_pictures)
                or (container and _paired(files, _below(tree, (*parent, container))))
                or (is_named and _paired(files, {*files_of(tree)} - {*files}) and _flat(files))
            ):
                found.update(files)
    return found


def may_be_masks(folder: str) -> bool:
    """By its name alone. `seg_train` is a split."""
    return bool(_MASK_FOLDER.search(" ".join(words_of(folder)))) and not folder.startswith("seg_")


def unlabelled(tree: Tree) -> set[str]:
    """Folders that say so, and test images in a folder of their own for the sake of a loader."""
    return {file for folder in _unlabelled_folders(tree) for file in _below(tree, folder)}


def outside_classes(tree: Tree) -> set[str]:
    """Images that lie directly in a split's folder, where that or another split has classes."""
    children = subfolders(tree)
    return {
        file
        for parts, files in tree.items()
        if parts and is_split_name(parts[-1]) and _classes_of_splits(parts[:-1], children)
        if parts in children or sum(map(is_split_name, children[parts[:-1]])) > 1
        for file in files
    }


def repeats(tree: Tree) -> set[str]:
    """The files of a split such as `full` that another split has too."""
    if not any(name.lower() in UNIONS for parts in tree for name in parts):
        return set()
    copies = defaultdict(list)
    for parts, files in tree.items():
        place = tuple("" if is_split_name(name) else name for name in parts)
        in_union = any(name.lower() in UNIONS for name in parts)
        for file in files:
            copies[place, _stem(file), file_stamp(file)[0]].append((in_union, file))
    # Where `full` is a class, its files may share names and sizes with others, but not bytes.
    alike = (sorted(files) for files in copies.values())
    return {
        file
        for (_, first), *others in alike
        for in_union, file in others
        if in_union and _same_bytes(first, file)
    }


def _unlabelled_folders(tree: Tree) -> Iterator[Parts]:
    children = subfolders(tree)
    with_splits = [at for at, names in children.items() if any(map(is_split_name, names))]
    for parent, names in children.items():
        yield from ((*parent, name) for name in names if means_unlabelled(name))
    for parent in with_splits:
        classes = _classes_of_splits(parent, children)
        has_classes = sum(not is_split_name(name) for name in children[parent]) > 1
        for split in filter(is_split_name, children[parent]):
            folder = (*parent, split)
            if folder not in children:
                if has_classes and split.lower().startswith(("test", "validation")):
                    yield folder
            elif classes and len(children[folder]) == 1 and not classes & children[folder]:
                (name,) = children[folder]
                is_nameless = name.lower() in _NO_CLASS or is_level_name(name)
                if (*folder, name) not in children and (is_nameless or len(with_splits) == 1):
                    yield folder


def _classes_of_splits(parent: Parts, children: dict[Parts, set[str]]) -> set[str]:
    inside = (children.get((*parent, name), ()) for name in filter(is_split_name, children[parent]))
    return {name for names in inside if len(names) > 1 for name in names}


def _below(tree: Tree, folder: Parts) -> list[str]:
    return [f for parts, files in tree.items() if parts[: len(folder)] == folder for f in files]


def _stem(file: str) -> str:
    return file.rpartition(os.sep)[2].rsplit(".", 1)[0]


def _subject(file: str) -> str:
    """Equal for `img_7.jpg` and `7_mask.png`."""
    return _PICTURE_FILE.sub("", _MASK_FILE.sub("", _stem(file))).lower()


def _paired(files: list[str], pictures: Iterable[str]) -> bool:
    subjects = set(map(_subject, pictures))
    return 2 * sum(_subject(file) in subjects for file in files) > len(files)


def _flat(files: list[str]) -> bool:
    """Whether a few of them have a handful of colours, or are black and white but for JPEG."""
    with suppress(Unreadable):
        for file in files[:: len(files) // 3 + 1]:
            small = read_image(file).resize((64, 64), Image.Resampling.NEAREST)
            greys = np.mean(abs(np.asarray(small) - 127.5) < 112)
            if small.getcolors(_MOST_COLOURS_OF_A_MASK) is None and greys > 0.03:
                return False
        return True
    return False


def _same_bytes(first: str, second: str) -> bool:
    with suppress(OSError):
        return filecmp.cmp(first, second, shallow=False)
    return False
