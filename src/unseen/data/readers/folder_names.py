"""What the names of folders say, when they are neither a site's nor a class's."""

import re
from collections import defaultdict
from collections.abc import Iterable

from unseen.data.names import name_key
from unseen.data.readers.image_files import Parts

CONTAINERS = {"images", "image", "imgs", "img", "jpegimages"}
TRAINING = {"train", "training"}
TESTING = {"val", "valid", "validation", "test", "testing", "pred"}
UNIONS = {"full", "trainval"}
"""Splits that repeat others."""
_SPLITS = (TRAINING | TESTING | UNIONS | {"crossval", "dev", "eval"}) - {"pred"}
_FILLER = CONTAINERS | {"set", "data", "dataset"}


def words_of(name: str) -> list[str]:
    """`TrainImages_2017` gives train, images and 2017."""
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def is_split_name(name: str) -> bool:
    return name_key(name).removesuffix("set").rstrip(" -") in _SPLITS


def is_level_name(name: str) -> bool:
    return is_split_name(name) or name.lower() in CONTAINERS


def split_in(names: Iterable[str]) -> str:
    """The first word among these names that is a split's, or nothing."""
    return next((word for name in names for word in words_of(name) if word in _SPLITS), "")


def subfolders(folders: Iterable[Parts]) -> dict[Parts, set[str]]:
    children = defaultdict(set)
    for parts in folders:
        for depth, name in enumerate(parts):
            children[parts[:depth]].add(name)
    return children


def with_plain_splits(folders: Iterable[Parts]) -> dict[Parts, Parts]:
    """`train_images` becomes `train`, and `oslo_train` beside `oslo_test` becomes `oslo/train`."""
    folders = list(folders)
    plain: dict[Parts, Parts] = {}
    for parent, names in subfolders(folders).items():
        alike: dict[str, dict[str, str]] = defaultdict(dict)
        for name in names:
            if len(found := [w for w in words_of(name) if w in TRAINING | TESTING]) == 1:
                rest = re.sub(found[0], "", name, flags=re.IGNORECASE).strip(" _-.")
                says_nothing = all(word in _FILLER or word.isdigit() for word in words_of(rest))
                alike["" if says_nothing else rest][name] = found[0].replace("pred", "test")
        for rest, splits in alike.items():
            if TRAINING & {*splits.values()} and TESTING & {*splits.values()}:
                for name, split in splits.items():
                    plain[*parent, name] = (rest, split) if rest else (split,)
                    if not is_split_name(name):
                        plain[*parent, name, name] = ()  # as unpacking often leaves it
    return {
        parts: tuple(
            new for at, name in enumerate(parts, 1) for new in plain.get(parts[:at], (name,))
        )
        for parts in folders
    }
