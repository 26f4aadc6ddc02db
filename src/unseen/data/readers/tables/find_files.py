"""Finding the files that a table names, though it was written on another system."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path, PureWindowsPath

from unseen.data.images.sequences import MISSING, file_stamp
from unseen.data.readers.image_files import IMAGE_SUFFIXES
from unseen.support.progress import log

_SAMPLE = 50


def locate(
    cells: Sequence[str], folder: Path, image_root: Path | None, domains: Sequence[str]
) -> list[str]:
    """An absolute path for each cell; for a file that is not found, where it was expected."""
    find = _forgiving_finder()
    written = [_normal(cell) for cell in cells]
    sample = [row for row in range(0, len(cells), len(cells) // _SAMPLE + 1) if cells[row]]

    def place(row: int, root: str, dropped: int) -> str:
        path = written[row]
        if dropped:
            path = "/".join(path.split("/")[dropped:])
        # "\0" cannot be part of a path, so it can stand for the row's domain.
        return os.path.normpath(os.path.join(root.replace("\0", domains[row]), path))  # noqa: PTH118

    def hits(way: tuple[str, int]) -> int:
        return sum(file_stamp(find(place(row, *way))) != MISSING for row in sample)

    # One rule serves the whole table, so a missing file is never replaced by a namesake.
    base = image_root or folder
    roots = [base, base / "\0", base / "images"]
    ways = [(str(root), 0) for root in roots + ([] if image_root else [base.parent, Path.cwd()])]
    if image_root or all(_is_absolute(written[row]) for row in sample):
        depth = min((written[row].count("/") for row in sample), default=0)
        ways += [(str(base), dropped) for dropped in range(1, depth + 1)]
    way = next((way for way in ways if _keeps_apart(written, way[1]) and hits(way)), ways[0])
    if way != ways[0]:
        log.info("%s is read as %s, and so on.", cells[sample[0]], place(sample[0], *way))
    return [find(place(row, *way)) if cell else "" for row, cell in enumerate(cells)]


def _normal(cell: str) -> str:
    path = cell.strip('"').replace("\\", "/").replace("\0", "").removeprefix("file://")
    return os.path.expanduser(path)  # noqa: PTH111 (Path's raises for an unknown user)


def _is_absolute(path: str) -> bool:
    return path.startswith("/") or PureWindowsPath(path).is_absolute()


def _keeps_apart(paths: list[str], dropped: int) -> bool:
    return not dropped or len({path.split("/", dropped)[-1] for path in paths}) == len(set(paths))


def _forgiving_finder() -> Callable[[str], str]:
    """Match names as Windows and macOS do, and supply a missing extension, if only one fits."""

    def loosely(name: str) -> str:
        return unicodedata.normalize("NFC", name).casefold()

    @cache
    def contents(folder: str) -> dict[str, list[str]]:
        names = defaultdict(list)
        with suppress(OSError, ValueError):
            for entry in Path(folder).iterdir():
                names[loosely(entry.name)].append(entry.name)
                if entry.suffix.lower() in IMAGE_SUFFIXES:
                    names[loosely(entry.stem)].append(entry.name)
        return names

    def find(path: str) -> str:
        folder, name = os.path.split(path)
        if not name or len(path) > 4096 or path.count(os.sep) > 200 or os.path.lexists(path):
            return path
        folder = find(folder)
        matches = contents(folder).get(loosely(name), [])
        return str(Path(folder, matches[0])) if len(matches) == 1 else path

    return find
