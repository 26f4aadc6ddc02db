"""Files such as ChestX-ray14's `test_list.txt`, which only name the test images."""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from unseen.data.readers.folder_names import is_test_name
from unseen.data.readers.image_files import IMAGE_SUFFIXES
from unseen.data.readers.listing import Listing
from unseen.data.readers.tables.lists import is_split_list
from unseen.data.readers.text import read_text
from unseen.support.errors import UserError


def read_test_lists(files: Iterable[Path], encoding: str | None) -> dict[Path, set[str]]:
    """The names in each such file. Lists that overlap are folds, and no one test split."""
    lists = {}
    for file in files:
        if file.suffix == ".txt" and is_test_name(file.stem) and not is_split_list(file, encoding):
            with suppress(UserError):
                lines = [line.strip() for line in read_text(file, encoding).split("\n")]
                if not any(separator in lines[0] for separator in ",;\t"):  # as a table would have
                    lists[file] = {_stem(line.removeprefix("./")) for line in lines if line}
    uses = Counter(name for names in lists.values() for name in names)
    return lists if max(uses.values(), default=0) == 1 else {}


def mark_listed(found: Listing, lists: dict[Path, set[str]]) -> list[str]:
    """Put the listed images in the test split, and return the lists that name none."""
    unused = set(lists)
    for row, path in enumerate(found.paths if lists else ()):
        parts = _stem(path).split("/")
        endings = {"/".join(parts[at:]) for at in range(len(parts))}
        if naming := {file for file, names in lists.items() if not names.isdisjoint(endings)}:
            found.splits = found.splits or [""] * len(found.paths)
            found.splits[row] = "test"
            unused -= naming
    return sorted(map(str, unused))


def _stem(path: str) -> str:
    path = path.replace("\\", "/")
    return path.rpartition(".")[0] if path.lower().endswith(IMAGE_SUFFIXES) else path
