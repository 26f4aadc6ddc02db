"""Everything that a folder holds, with the archives that belong to it unpacked."""

import os
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from unseen.data.dataset import Problem, left_out
from unseen.data.other_formats import format_advice
from unseen.data.readers.archives import archive_stem, first_members, is_archive, unpacked
from unseen.data.readers.image_files import IMAGE_SUFFIXES, Parts, is_document, is_image, walk
from unseen.data.readers.text import is_table
from unseen.support.outputs import RECORD
from unseen.support.progress import waiting

Tree = dict[Parts, list[str]]
"""The files in each folder."""

_PART_NUMBER = r"[\W_]*(part)?[\d\W_TZ]*"


@dataclass
class Contents:
    root: Path
    images: Tree = field(default_factory=dict)
    others: dict[str, Parts] = field(default_factory=dict)
    """The other files, less litter and documents, each with its folder."""
    empty: list[str] = field(default_factory=list)
    hidden: list[str] = field(default_factory=list)

    @property
    def files(self) -> list[str]:
        return files_of(self.images)

    @property
    def places(self) -> dict[str, Parts]:
        """Each image's folder."""
        return {file: parts for parts, files in self.images.items() for file in files}

    def without(self, files: Collection[str]) -> Self:
        kept = ((at, [f for f in found if f not in files]) for at, found in self.images.items())
        others = {file: parts for file, parts in self.others.items() if file not in files}
        return replace(self, images=regrouped(kept), others=others)

    def account(self) -> list[Problem]:
        """For all that is not an image in plain sight."""
        tables = [file for file in self.others if is_table(file)]
        archives = [file for file in self.others if is_archive(Path(file)) and not is_table(file)]
        rest = sorted(self.others.keys() - {*tables, *archives})
        return [
            *left_out(
                "unread_table", tables, "as tables that were not used", "To use one, give it."
            ),
            *left_out(
                "unread_archive",
                archives,
                "as archives that are unpacked already, or are laid out unlike the rest",
                "Unpack any that belong to the data.",
            ),
            *left_out("not_image", rest, "as of no known image type", format_advice(rest)),
            *left_out("hidden", self.hidden, "as hidden by a leading dot", "Rename what you need."),
        ]


def files_of(tree: Tree) -> list[str]:
    return [file for files in tree.values() for file in files]


def regrouped(folders: Iterable[tuple[Parts, list[str]]]) -> Tree:
    tree: Tree = {}
    for parts, files in folders:
        if files:
            tree.setdefault(parts, []).extend(files)
    return tree


@waiting("Listing files")
def read_contents(root: Path) -> Contents:
    contents = _loose_contents(root)
    archives = [Path(file) for file in contents.others if is_archive(Path(file))]
    for archive in [a for a in archives if not is_table(a) and _belongs(a, contents)]:
        inner = _loose_contents(unpacked(archive))
        place = contents.others.pop(str(archive))
        tops = {parts[0] if parts else "" for parts in inner.images}
        place += _own_level(archive, tops)
        moved = (((*place, *parts), files) for parts, files in inner.images.items())
        contents.images = regrouped([*contents.images.items(), *moved])
        contents.others |= {file: (*place, *parts) for file, parts in inner.others.items()}
        contents.hidden += inner.hidden
    return contents


def _loose_contents(root: Path) -> Contents:
    contents = Contents(root)
    bare, parents = [], set()
    for parts, files in walk(root, contents.hidden):
        parents.add(parts[:-1])
        for file in files:
            if is_image(file):
                contents.images.setdefault(parts, []).append(file)
            elif not is_document(Path(file).name):
                contents.others[file] = parts
        if parts and not files and not root.joinpath(*parts, RECORD).exists():
            bare.append(parts)
    contents.empty = [str(root.joinpath(*parts)) for parts in bare if parts not in parents]
    return contents


def _belongs(archive: Path, contents: Contents) -> bool:
    """Whether it is a part of the data: not a copy of it, nor something else that lies there."""
    members = [m for m in first_members(archive) if m[-1].lower().endswith(IMAGE_SUFFIXES)]
    homes = (archive.parent, archive.parent / archive_stem(archive))
    if any(os.path.lexists(home.joinpath(*member)) for home in homes for member in members[:20]):
        return False
    # A few pictures, such as a figure for the README, are no layout to compare with.
    if len(contents.files) <= len(members) // 10:
        return True
    place = contents.others[str(archive)]
    place += _own_level(archive, {member[0] if member[1:] else "" for member in members})
    folders = {(*place, *member[:-1]) for member in members}
    taken = {(len(parts), parts[-1:]) for parts in contents.images}
    return folders.isdisjoint(contents.images) and any((len(f), f[-1:]) in taken for f in folders)


def _own_level(archive: Path, tops: set[str]) -> Parts:
    """An archive is a folder of its name, unless it holds that folder or one part of it."""
    stem = archive_stem(archive)
    top = min(tops) if len(tops) == 1 else ""
    return () if top and re.fullmatch(re.escape(top) + _PART_NUMBER, stem, re.I) else (stem,)
