"""Domains and classes from the names of folders."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from unseen.data.dataset import Problem, left_out
from unseen.data.names import name_key
from unseen.data.other_formats import format_advice
from unseen.data.readers import masks_and_extras
from unseen.data.readers.contents import Contents, Tree, files_of, regrouped
from unseen.data.readers.folder_names import (
    is_level_name,
    is_split_name,
    splits_of,
    subfolders,
    with_plain_splits,
)
from unseen.data.readers.image_files import Parts
from unseen.data.readers.listing import Listing
from unseen.support.errors import UserError, listing

SUBFOLDER = "subfolder"
"""The column that holds the first level below the class."""
_ARRANGE = (
    "Arrange them as DOMAIN/CLASS/image or CLASS/image, or give a table with path, label and "
    "domain columns."
)


class NoClassFolders(UserError):
    """The folder's layout gives no labels."""


def list_tree(contents: Contents, name: str, levels: Sequence[str] = ()) -> Listing:
    """Read `domain/class/image` or `class/image`, looking through wrapper and split levels."""
    found = Listing(name)
    plain = with_plain_splits(contents.images)
    tree = regrouped((plain[parts], files) for parts, files in contents.images.items())
    if "class" not in levels:
        tree = _with_training_level(tree)
    for kind, find, why in (
        ("masks", masks_and_extras.masks, "as masks, or other companions of the images"),
        ("unlabelled", masks_and_extras.unlabelled, "as images in a folder that gives no label"),
        ("repeated", masks_and_extras.repeats, "as copies of those in another split"),
    ):
        aside = find(tree)
        found.problems += left_out(kind, sorted(aside), why)
        tree = _without(tree, aside)

    if not tree:
        advice = format_advice(contents.others) or _ARRANGE
        what = "only masks or unlabelled images" if contents.images else "no images"
        raise NoClassFolders(f"{contents.root} has {what}. {advice}")
    if "class" in levels:
        found.paths = files_of(tree)
        found.labels, found.domains = ([text] * len(found.paths) for text in ("", name))
        found = with_levels(found, levels, contents)
    else:
        strays = _add_by_layout(found, tree, contents.root)
        found.problems += left_out("stray", strays, "as images outside any class folder")
    places = contents.places
    found.splits = splits_of([places[path] for path in found.paths], found.labels)
    found.distinct_labels = _told_apart_by_case(found)
    found.problems += [
        Problem("empty_folder", at, f"{at} holds no images.") for at in contents.empty
    ]
    found.problems += contents.account()
    return found


def with_levels(found: Listing, levels: Sequence[str], contents: Contents) -> Listing:
    """Take the domain, the class, the group or any column from the folders that `levels` names."""
    if not levels:
        return found
    known = contents.places
    top = f"{contents.root}{os.sep}"
    folders = [known.get(p) or Path(p.removeprefix(top)).parts[:-1] for p in found.paths]
    shallow = [row for row, parts in enumerate(folders) if len(parts) < len(levels)]
    if len(shallow) == len(folders):
        raise UserError(
            f"--levels names {len(levels)} levels below {contents.root}, and no image lies that "
            f"deep. One is {found.paths[0]}."
        )
    for depth, level in enumerate(levels):
        values = ["".join(parts[depth : depth + 1]) for parts in folders]
        if level in ("domain", "class", "group"):
            setattr(found, {"class": "labels"}.get(level, f"{level}s"), values)
        elif level != "*":
            found.columns[level] = values
    return found.without(shallow, "stray", "as they lie above the levels that --levels names")


def _add_by_layout(found: Listing, tree: Tree, root: Path) -> list[str]:
    """Add the images that lie in class folders, and return the others."""
    strays = sorted(masks_and_extras.outside_classes(tree))
    tree = _without(tree, set(strays))
    if 2 * len(tree.get((), [])) >= len(files_of(tree)):
        count = len(strays) + len(files_of(tree))
        raise NoClassFolders(f"{root} has its {count} images outside class folders. {_ARRANGE}")
    tree, wrapper = _unwrap(tree, strays)
    tree = _without_inner_levels(tree)
    depth = 1 + _has_domain_level(tree)
    below = []
    for parts, files in tree.items():
        if len(parts) < depth:
            strays += files
            continue
        domain, label = parts[:2] if depth == 2 else (wrapper or found.name, parts[0])
        for path in files:
            found.add(path, label, domain)
        below += [next((n for n in parts[depth:] if not is_level_name(n)), "")] * len(files)
    if len(set(below)) > 1:
        found.columns[SUBFOLDER] = below
    return strays


def _with_training_level(tree: Tree) -> Tree:
    """`cat` and `dog` beside `test/cat` and `test/dog` are the training split."""
    children = subfolders(tree)
    beside: set[Parts] = set()
    for parent, names in children.items():
        splits = set(filter(is_split_name, names))
        inside = {name for split in splits for name in children.get((*parent, split), ())}
        if len(inside & names - splits) > 1:
            beside |= {(*parent, name) for name in names - splits}

    def moved(parts: Parts) -> Parts:
        at = next((at for at in range(len(parts)) if parts[: at + 1] in beside), None)
        return parts if at is None else (*parts[:at], "train", *parts[at:])

    return regrouped((moved(parts), files) for parts, files in tree.items())


def _without(tree: Tree, aside: set[str]) -> Tree:
    return regrouped((parts, [f for f in files if f not in aside]) for parts, files in tree.items())


def _unwrap(tree: Tree, strays: list[str]) -> tuple[Tree, str | None]:
    """Step inside top levels that are one folder or only splits; also give the last wrapper."""
    wrapper = None
    while True:
        _set_aside_extras(tree, strays)
        tops = {parts[0] for parts in tree if parts}
        deeper = sum(len(files) for parts, files in tree.items() if len(parts) > 1)
        mostly_deeper = deeper > sum(map(len, tree.values())) / 2
        only_splits = all(map(is_split_name, tops))
        if not mostly_deeper and all(map(is_level_name, tops)):
            raise NoClassFolders(
                f"The images under {listing(sorted(tops))} are in no class folders. {_ARRANGE}"
            )
        if not mostly_deeper or not (len(tops) == 1 or only_splits):
            return tree, wrapper
        if not only_splits:
            (wrapper,) = tops
        strays += tree.pop((), [])
        tree = regrouped((parts[1:], files) for parts, files in tree.items())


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
        tree = regrouped(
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
    if all(is_level_name(name) or name == top for top, name in deeper_than_direct):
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
