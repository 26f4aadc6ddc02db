"""Finding the files that a table names, though it was written on another system."""

import os
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path, PureWindowsPath
from typing import TypeVar
from urllib.parse import unquote

from unseen.data.images.sequences import MISSING, file_stamp
from unseen.data.readers.contents import Contents
from unseen.data.readers.folder_names import (
    CONTAINERS,
    is_split_name,
    is_test_name,
    split_named,
    words_of,
)
from unseen.data.readers.image_files import IMAGE_SUFFIXES, Parts, walk
from unseen.data.readers.listing import Listing
from unseen.data.readers.masks_and_extras import may_be_masks
from unseen.support.errors import UserError, listing

T = TypeVar("T")

_SAMPLE = 50
_LEAST_FILES_SEARCHED = 200_000


@dataclass(frozen=True)
class Places:
    """Where a table's images may be."""

    folder: Path
    image_root: Path | None = None
    contents: Contents | None = None
    """The folder that the table was found in, if the user gave that."""
    table: Path | None = None

    @property
    def split(self) -> str:
        """The first letters of the split that the table is named for, or lies in."""
        folder = self.folder.name if is_split_name(self.folder.name) else ""
        return split_named([self.table.name, folder])[:3] if self.table else ""


def locate(found: Listing, cells: Sequence[str], places: Places) -> None:
    """Set an absolute path for each cell; for a file that is not found, where it was expected."""
    found.typed_paths = list(cells)
    find = _forgiving_finder()
    written = [_normal(cell) for cell in cells]
    sample = [row for row in range(0, len(cells), len(cells) // _SAMPLE + 1) if cells[row]]

    def place(row: int, root: str, dropped: int) -> str:
        path = written[row]
        if dropped:
            path = "/".join(path.split("/")[dropped:])
        # "\0" cannot be part of a path, so it can stand for the row's domain.
        return os.path.normpath(os.path.join(root.replace("\0", found.domains[row]), path))  # noqa: PTH118

    def hits(way: tuple[str, int]) -> int:
        return sum(file_stamp(find(place(row, *way))) != MISSING for row in sample)

    # One rule serves the whole table, so a missing file is never replaced by a namesake.
    base = places.image_root or places.folder
    roots = [base, base / "\0", base / "images"]
    roots += [] if places.image_root else [base.parent, Path.cwd()]
    ways = [(str(root), 0) for root in roots]
    if places.image_root or all(_is_absolute(written[row]) for row in sample):
        depth = min((written[row].count("/") for row in sample), default=0)
        ways += [(str(base), dropped) for dropped in range(1, depth + 1)]
    way = next((way for way in ways if _keeps_apart(written, way[1]) and hits(way)), ways[0])

    guesses = [str(root) for root in roots[2:]]
    if way[0] in guesses and way != ways[0]:
        homes = [root for root in guesses if 2 * hits((root, 0)) >= hits(way)]
        way = (_meant_folder(homes, [written[row] for row in sample], places), 0)

    if 3 * (placed := hits(way)) < 2 * len(sample):
        matches = _search(found, written, places)
        if sum(bool(matches[row]) for row in sample) > 1.5 * placed:
            found.paths = [
                m[0] if m else cells[r] and place(r, *way) for r, m in enumerate(matches)
            ]
            for row in (row for row, files in enumerate(matches) if len(files) > 1):
                cause = f"{listing(matches[row], 3)} all fit; name the folder with --image-root"
                found.faults[row] = "ambiguous_file", cause
            found.notes.append(f"Images are found by their names, in the folders under {base}.")
            return
    if way != ways[0]:
        found.notes.append(f"{cells[sample[0]]} is read as {place(sample[0], *way)}, and so on.")
        if way == (str(Path.cwd()), 0):
            found.image_root = Path.cwd()
    found.paths = [find(place(row, *way)) if cell else "" for row, cell in enumerate(cells)]


def _meant_folder(guessed: list[str], cells: list[str], places: Places) -> str:
    """The folder that the paths start from, where that is not the table's own.

    Namesakes in another folder are as likely, unless the table's name says which it means.
    """
    by_name = _files_by_name(places, len(cells))
    counts: Counter[str] = Counter()
    for *folders, name in (_loosely(cell).split("/") for cell in cells):
        for _, file in by_name.get(name, ()):
            home = Path(file).parents[min(len(folders), len(Path(file).parents) - 1)]
            if _loosely(Path(file).parent.relative_to(home).as_posix()) == (
                "/".join(folders) or "."
            ):
                counts[str(home)] += 1
    found = [*guessed, *(home for home, count in counts.items() if 2 * count >= len(cells))]
    homes = list({os.path.realpath(home): home for home in reversed(found)}.values())
    base = places.image_root or places.folder
    names = {home: Path(os.path.relpath(home, base)).parts for home in homes}
    homes = _meant(homes, names.__getitem__, places)
    if len(homes) > 1:
        raise UserError(
            f"The images that {places.table or 'the table'} names are in several folders: "
            f"{listing(sorted(homes))}. Choose one with --image-root."
        )
    return homes[0]


def _meant(choices: list[T], folders_of: Callable[[T], Parts], places: Places) -> list[T]:
    """test.csv means test_images/, oslo.csv means oslo/, and labels.csv does not mean test/."""
    if len(choices) < 2:
        return choices
    stem = places.table.name.partition(".")[0] if places.table else ""
    split, own = places.split, set(words_of(stem)) - CONTAINERS
    for fits in (
        lambda names: split and split_named(names)[:3] == split,
        lambda names: own and any(own == set(words_of(name)) - CONTAINERS for name in names),
        lambda names: split != "tes" and not any(map(is_test_name, names)),
    ):
        if fitting := [choice for choice in choices if fits(folders_of(choice))]:
            return fitting
    return choices


def _files_by_name(places: Places, rows: int) -> dict[str, list[tuple[Parts, str]]]:
    """The images near the table, with their folders, by name and by name without the extension."""
    by_name = defaultdict(list)
    holds_masks = cache(lambda parts: any(map(may_be_masks, parts)))
    for parts, file in _nearby_images(places, max(_LEAST_FILES_SEARCHED, 20 * rows)):
        if not holds_masks(parts):
            name = _loosely(file.rpartition(os.sep)[2])
            for key in {name, name.rsplit(".", 1)[0]}:
                by_name[key].append((parts, file))
    return by_name


def _search(found: Listing, written: list[str], places: Places) -> list[list[str]]:
    """For each row, the files whose paths end as its cell does."""
    by_name = _files_by_name(places, len(written))
    # train.csv means the images under train/ or train_images/, if there are such.
    split, split_of = places.split, cache(lambda parts: split_named(parts)[:3])
    splits = {split_of(parts) for files in by_name.values() for parts, _ in files}
    loosened = cache(lambda parts: tuple(map(_loosely, parts)))

    matches = []
    for row, cell in enumerate(written):
        *folders, name = _loosely(cell).split("/")
        fits = by_name.get(name, [])
        if folders and not _is_absolute(cell) and "://" not in cell:
            fits = [f for f in fits if loosened(f[0])[-len(folders) :] == tuple(folders)]
        if split and split in splits:
            fits = [fit for fit in fits if split_of(fit[0]) == split]
        if fits[1:]:
            fits = [fit for fit in fits if _loosely(found.domains[row]) in loosened(fit[0])] or fits
        matches.append([file for _, file in _meant(fits, lambda fit: fit[0], places)[:3]])
    # Cells that differ must not come to one file, as `a/1.png` and `b/1.png` could.
    pairs = {(cell, files[0]) for cell, files in zip(written, matches, strict=True) if files}
    return matches if len(pairs) == len({file for _, file in pairs}) else [[] for _ in written]


def _nearby_images(places: Places, most: int) -> Iterator[tuple[tuple[str, ...], str]]:
    if places.contents and not places.image_root:
        tree = places.contents.images.items()
        own = [
            (at, f) for at, files in tree for f in files if f.startswith(f"{places.folder}{os.sep}")
        ]
        is_top = places.folder == places.contents.root
        yield from own if own and not is_top else ((at, f) for at, files in tree for f in files)
        return
    with suppress(UserError):  # What cannot be listed holds none of the images.
        files = (
            (at, file)
            for at, files in walk(places.image_root or places.folder, [])
            for file in files
        )
        yield from (
            pair for pair in islice(files, most) if pair[1].lower().endswith(IMAGE_SUFFIXES)
        )


def _normal(cell: str) -> str:
    path = cell.strip('"').replace("\\", "/").replace("\0", "")
    if path.startswith("file://") and not os.path.lexists(path := path.removeprefix("file://")):
        path = unquote(path)
    return os.path.expanduser(path)  # noqa: PTH111 (Path's raises for an unknown user)


def _is_absolute(path: str) -> bool:
    return path.startswith("/") or PureWindowsPath(path).is_absolute()


def _keeps_apart(paths: list[str], dropped: int) -> bool:
    return not dropped or len({path.split("/", dropped)[-1] for path in paths}) == len(set(paths))


def _loosely(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold().replace("_", " ")


def _forgiving_finder() -> Callable[[str], str]:
    """Match names as Windows and macOS do, and supply a missing extension, if only one fits."""

    @cache
    def contents(folder: str) -> dict[str, list[str]]:
        names = defaultdict(list)
        with suppress(OSError, ValueError):
            for entry in Path(folder).iterdir():
                names[_loosely(entry.name)].append(entry.name)
                if entry.suffix.lower() in IMAGE_SUFFIXES:
                    names[_loosely(entry.stem)].append(entry.name)
        return names

    def find(path: str) -> str:
        folder, name = os.path.split(path)
        if not name or len(path) > 4096 or path.count(os.sep) > 200 or os.path.lexists(path):
            return path
        folder = find(folder)
        matches = contents(folder).get(_loosely(name), [])
        return str(Path(folder, matches[0])) if len(matches) == 1 else path

    return find
