"""What the names of folders say, when they are neither a site's nor a class's."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache

from more_itertools import ilen, longest_common_prefix

from unseen.data.names import name_key
from unseen.data.readers.image_files import Parts

CONTAINERS = {"images", "image", "imgs", "img", "jpegimages"}
TRAINING = {"train", "training"}
TESTING = {"val", "valid", "validation", "test", "testing", "pred"}
UNIONS = {"full", "trainval"}
"""Splits that repeat others."""
_SPLITS = (TRAINING | TESTING | UNIONS | {"crossval", "dev", "eval"}) - {"pred"}
_FILLER = CONTAINERS | {"set", "data", "dataset"}
_TEST_WORDS = {"test", "testing", "testset", "holdout", "heldout", "eval", "evaluation"}
_KINDS_OF_TEST = {"public", "private", "internal", "external", "final", "hidden", "id", "ood"}
_KINDS_OF_TEST |= _FILLER | {"a", "b", "split", "list", "files"}


def words_of(name: str) -> list[str]:
    """`TrainImages_2017` gives train, images and 2017."""
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def is_split_name(name: str) -> bool:
    return name_key(name).removesuffix("set").rstrip(" -") in _SPLITS


def is_level_name(name: str) -> bool:
    return is_split_name(name) or name.lower() in CONTAINERS


def is_training_name(name: str) -> bool:
    return name_key(name).removesuffix("set").rstrip(" -") in TRAINING


def says_test(name: str) -> bool:
    """Whether any of its words does, as in `PublicTest` or `held-out`."""
    return not _TEST_WORDS.isdisjoint(_joined_words(name))


def is_test_name(name: str) -> bool:
    """Whether it says that and no more: `test_images` does, and `test_rig` does not."""
    others = set(_joined_words(name)) - _TEST_WORDS - _KINDS_OF_TEST
    return says_test(name) and all(map(str.isdigit, others))


def _joined_words(name: str) -> list[str]:
    return words_of(re.sub(r"(?i)(h[eo]ld)[\W_]?out", "holdout", name))


def splits_of(folders: Sequence[Parts], labels: Sequence[str]) -> list[str]:
    """For each image, the split that its folders name, or nothing. A class may be called `test`."""
    distinct = set(folders)
    plain, children = with_plain_splits(distinct), subfolders(distinct)
    top = ilen(longest_common_prefix(distinct))  # What all share tells no images apart.

    @cache
    def is_beside_training(parent: Parts) -> bool:
        return any(TRAINING.intersection(words_of(name)) for name in children[parent])

    @cache
    def split(parts: Parts, label: str) -> str:
        names = [name for name in plain[parts][top:] if name_key(name) != name_key(label)]
        word = split_named(filter(is_split_name, names))
        is_test = any(
            is_test_name(name) or (says_test(name) and is_beside_training(parts[:depth]))
            for depth, name in enumerate(parts)
            if depth >= top and name_key(name) != name_key(label)
        )
        return "test" if is_test and not says_test(word) else word

    # Only a label that may be taken for a split matters, and numbers would defeat the cache.
    matter = {label for label in set(labels) if says_test(label) or is_split_name(label)}
    pairs = zip(folders, labels, strict=True)
    return [split(parts, label if label in matter else "") for parts, label in pairs]


def splits_of_files(paths: Sequence[str], labels: Sequence[str]) -> list[str]:
    some = next(filter(None, paths), "")  # stands in for an empty path
    folders = [(path or some).rpartition(os.sep)[0] for path in paths]
    parts = {folder: tuple(folder.split(os.sep)) for folder in set(folders)}  # noqa: PTH206
    return splits_of([parts[folder] for folder in folders], labels)


def split_named(names: Iterable[str]) -> str:
    """The split of a file such as `test_labels.csv`. Nothing for `train_and_test.csv`."""
    for name in names:
        words = [word for word in _joined_words(name) if word in _SPLITS | _TEST_WORDS]
        if words:
            return words[0] if len(set(map(says_test, words))) == 1 else ""
    return ""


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
