"""Domains and classes from the names of folders."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from unseen.data.dataset import Problem
from unseen.data.names import name_key
from unseen.data.readers.image_files import is_document, is_image, walk
from unseen.data.readers.listing import Listing
from unseen.support.errors import UserError, listing

Parts = tuple[str, ...]
Tree = dict[Parts, list[str]]
"""The images in each folder, by the folder's path below the root."""

_SPLITS = {"train", "training", "val", "valid", "validation", "crossval", "trainval", "dev"}
_SPLITS |= {"test", "testing", "eval", "full"}
_CONTAINERS = {"images", "image", "imgs", "img", "jpegimages"}


class NoClassFolders(UserError):
    """The folder's layout gives no labels."""


def image_files(paths: Iterable[str | os.PathLike[str]]) -> Iterator[Path]:
    """Each path that is not a folder as it is, and the images under each that is, lazily."""
    for path in map(Path, paths):
        if path.is_dir():
            for _, files in walk(path):
                yield from map(Path, filter(is_image, files))
        else:
            yield path


def is_split_name(name: str) -> bool:
    return name_key(name).removesuffix("set").rstrip(" -") in _SPLITS


def list_folder(root: Path, name: str) -> Listing:
    """Read `domain/class/image` or `class/image`, looking through wrapper and split levels."""
    tree, empty, others = _read_tree(root)
    found = Listing(name)
    images = [path for files in tree.values() for path in files]
    if len(images) - len(tree.get((), [])) <= len(images) / 2:
        what = f"has its {len(images)} images outside class folders" if images else "has no images"
        raise NoClassFolders(
            f"{root} {what}. Arrange them as DOMAIN/CLASS/image or CLASS/image, "
            "or give a table with path, label and domain columns."
        )

    strays: list[str] = []
    tree, wrapper = _unwrap(tree, strays)
    tree = _without_inner_levels(tree)
    has_domains = _has_domain_level(tree)
    for parts, files in tree.items():
        if len(parts) < 1 + has_domains:
            strays += files
            continue
        domain, label = parts[:2] if has_domains else (wrapper or name, parts[0])
        for path in files:
            found.add(path, label, domain)
    found.distinct_labels = _told_apart_by_case(found)

    for folder in empty:
        found.problems.append(Problem("empty_folder", folder, f"{folder} holds no images."))
    for kind, files, what in (
        ("stray", strays, "images lie outside any class folder"),
        ("not_image", others, "files among the images are of no known image type"),
    ):
        if files:
            message = f"{len(files)} {what}, and are left out: {listing(files, 3)}."
            found.problems.append(Problem(kind, files[0], message))
    return found


def _read_tree(root: Path) -> tuple[Tree, list[str], list[str]]:
    """The images, the empty folders that hold nothing else, and other files beside images."""
    tree: Tree = {}
    bare: list[Parts] = []
    parents: set[Parts] = set()
    others: list[str] = []
    for parts, files in walk(root):
        parents.add(parts[:-1])
        images, rest = [], []
        for path in files:
            if is_image(path):
                images.append(path)
            elif not is_document(Path(path).name):
                rest.append(path)
        if images:
            tree[parts] = images
            others += rest
        elif parts:
            bare.append(parts)
    return tree, [str(root.joinpath(*parts)) for parts in bare if parts not in parents], others


def _unwrap(tree: Tree, strays: list[str]) -> tuple[Tree, str | None]:
    """Step inside top levels that are one folder or only splits; also give the last wrapper."""
    wrapper = None
    while True:
        _set_aside_extras(tree, strays)
        tops = {parts[0] for parts in tree if parts}
        deeper = sum(len(files) for parts, files in tree.items() if len(parts) > 1)
        mostly_deeper = deeper > sum(map(len, tree.values())) / 2
        only_splits = all(map(is_split_name, tops))
        if not mostly_deeper and (only_splits or {top.lower() for top in tops} <= _CONTAINERS):
            raise NoClassFolders(
                f"The images under {listing(sorted(tops))} are in no class folders. Arrange them "
                "as DOMAIN/CLASS/image, or give a table with path, label and domain columns."
            )
        if not mostly_deeper or not (len(tops) == 1 or only_splits):
            return tree, wrapper
        if not only_splits:
            (wrapper,) = tops
        strays += tree.pop((), [])
        tree = _regroup((parts[1:], files) for parts, files in tree.items())


def _set_aside_extras(tree: Tree, strays: list[str]) -> None:
    """Remove a few images, such as `docs/figure.png`, that lie beside a whole data set."""
    nested = {parts[0] for parts in tree if len(parts) > 1}
    extras = [parts for parts in tree if len(parts) == 1 and parts[0] not in nested]
    deep = sum(len(files) for parts, files in tree.items() if len(parts) > 2)
    if len(nested) == 1 and deep > 10 * sum(len(tree[parts]) for parts in extras):
        for parts in extras:
            strays += tree.pop(parts)


def _without_inner_levels(tree: Tree) -> Tree:
    """Drop second levels that are not classes: `train`, `val`, `images` and the like."""
    while inner := _inner_levels(tree):
        tree = _regroup(
            (parts[:1] + parts[2:] if parts[:2] in inner else parts, files)
            for parts, files in tree.items()
        )
    return tree


def _inner_levels(tree: Tree) -> set[Parts]:
    children = defaultdict(set)
    deeper_than_direct: Counter[Parts] = Counter()
    for parts, files in tree.items():
        if len(parts) > 1:
            children[parts[0]].add(parts[1])
            deeper_than_direct[parts[:2]] += len(files) if len(parts) > 2 else -len(files)
    if all(is_split_name(name) or name.lower() in _CONTAINERS for _, name in deeper_than_direct):
        return set(deeper_than_direct)

    classes = {name_key(name) for names in children.values() if len(names) > 1 for name in names}
    inner: set[Parts] = set()
    for top, names in children.items():
        suspects = set(filter(is_split_name, names))
        if len(names) == 1 and not classes & set(map(name_key, names)):
            suspects = names
        # A lone `train` among other folders is the vehicle.
        is_level = len(suspects) > 1 or suspects == names
        if is_level and any(deeper_than_direct[top, name] > 0 for name in suspects):
            inner |= {(top, name) for name in suspects}
    return inner


def _regroup(folders: Iterable[tuple[Parts, list[str]]]) -> Tree:
    tree: Tree = {}
    for parts, files in folders:
        tree.setdefault(parts, []).extend(files)
    return tree


def _has_domain_level(tree: Tree) -> bool:
    deep = sum(len(files) for parts, files in tree.items() if len(parts) > 1)
    shallow = sum(len(files) for parts, files in tree.items() if len(parts) == 1)
    pairs = {(parts[0], name_key(parts[1])) for parts in tree if len(parts) > 1}
    shared = sum(count > 1 for count in Counter(label for _, label in pairs).values())
    flat_tops = {parts[0] for parts in tree if parts} - {top for top, _ in pairs}
    if shared > 1 and not flat_tops:
        return True
    return deep > shallow and (shared > 0 or not flat_tops)


def _told_apart_by_case(found: Listing) -> frozenset[str]:
    """Names such as `A` and `a` that every domain keeps in separate folders."""
    pairs = set(zip(found.labels, found.domains, strict=True))
    domains = len(set(found.domains))
    everywhere = [name for name, n in Counter(label for label, _ in pairs).items() if n == domains]
    alike = Counter(label.casefold() for label in everywhere)
    return frozenset(label for label in everywhere if alike[label.casefold()] > 1)
