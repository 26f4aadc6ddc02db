"""Lists of `path label`, one for each domain and split, as the benchmarks' authors give them."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from unseen.data.dataset import Problem, left_out
from unseen.data.names import name_key
from unseen.data.readers.folder_names import (
    is_level_name,
    is_split_name,
    says_test,
    split_named,
    splits_of_files,
)
from unseen.data.readers.image_files import IMAGE_SUFFIXES
from unseen.data.readers.listing import ONE_DOMAIN, Listing
from unseen.data.readers.tables.find_files import Places, locate
from unseen.data.readers.text import LISTS, read_text, require_rows
from unseen.support.errors import UserError

_LINE = re.compile(r"(.*[^\s,;])[\s,;]+(-?\d+)")
_LEAST_AGREEMENT = 0.75


@dataclass(frozen=True)
class _Entry:
    place: str
    domain: str
    path: str
    number: int
    split: str

    @property
    def folders(self) -> list[str]:
        return self.path.split("/")[:-1]


def is_split_list(file: Path, encoding: str | None = None) -> bool:
    if file.suffix.lower() not in LISTS or not file.is_file():
        return False
    try:
        first = _LINE.fullmatch(next((text for _, text in _lines(file, encoding)), ""))
    except UserError:
        return False
    return first is not None and _unquoted(first[1]).lower().endswith(IMAGE_SUFFIXES)


def read_split_lists(
    files: Sequence[Path], name: str, places: Places, encoding: str | None
) -> Listing:
    """Merge the lists. Classes take their folders' names where the numbers agree with those."""
    entries = [entry for file in files for entry in _entries(file, encoding)]
    require_rows(name, len(entries))
    if len({entry.domain for entry in entries}) == 1:
        entries = _by_folder_domains(entries)
    found = Listing(name)
    labels = _folder_labels(entries, found.problems) or _number_labels(entries, found.problems)
    seen, repeated = set(), []
    for entry, label in zip(entries, labels, strict=True):
        if (entry.path, label, entry.domain) not in seen:
            seen.add((entry.path, label, entry.domain))
            found.add(entry.path, label, entry.domain)
        else:
            repeated.append(entry.path)
    found.problems += left_out("repeated", repeated, "as repeats of other lines", unit="line")
    # PACS's test lists repeat its others, so only an image that no other list has is a test image.
    last = sorted(entries, key=lambda entry: not says_test(entry.split))
    splits = {(entry.path, entry.domain): entry.split for entry in last}
    named = [splits[key] for key in zip(found.paths, found.domains, strict=True)]
    locate(found, found.paths, places)
    found.splits = named if any(named) else splits_of_files(found.paths, found.labels)
    return found


def _by_folder_domains(entries: list[_Entry]) -> list[_Entry]:
    """One list may cover several domains, which its paths then show and its name does not."""
    above = [[name for name in entry.folders if not is_level_name(name)][:-1] for entry in entries]
    named = name_key(entries[0].domain) in map(name_key, above[0])
    if named or not all(above) or len({folders[-1] for folders in above}) == 1:
        return entries
    classes = defaultdict(set)
    for entry, folders in zip(entries, above, strict=True):
        classes[folders[-1]].add(entry.number)
    if all(len(numbers) == 1 for numbers in classes.values()):  # CLASS/PATIENT/image
        return entries
    return [
        replace(entry, domain=folders[-1]) for entry, folders in zip(entries, above, strict=True)
    ]


def _lines(file: Path, encoding: str | None) -> list[tuple[int, str]]:
    numbered = enumerate(map(str.strip, read_text(file, encoding).split("\n")), 1)
    return [(line, text) for line, text in numbered if text and not text.startswith("#")]


def _unquoted(path: str) -> str:
    return path.strip('"').replace("\\", "/")


def _entries(file: Path, encoding: str | None) -> list[_Entry]:
    words = re.split(r"([_. -])", file.stem)
    while words and _is_not_domain(words[-1]):
        words.pop()
    while words and _is_not_domain(words[0]):
        words.pop(0)
    entries, split = [], split_named([file.name])
    for line, text in _lines(file, encoding):
        parsed = _LINE.fullmatch(text)
        if parsed is None:
            raise UserError(
                f"Line {line} of {file} is {text[:80]!r}, not a path and then a class number. "
                "Mend or delete that line."
            )
        path = _unquoted(parsed[1])
        parts = path.split("/")
        domain = "".join(words) or (parts[-3] if len(parts) > 2 else ONE_DOMAIN)
        domain = ONE_DOMAIN if is_split_name(domain) else domain
        entries.append(_Entry(f"Line {line} of {file}", domain, path, int(parsed[2]), split))
    return entries


def _is_not_domain(word: str) -> bool:
    filler = ("", "_", ".", " ", "-", "kfold", "list", "split", "labels", "all")
    return word.lower() in filler or is_split_name(word)


def _folder_labels(entries: list[_Entry], problems: list[Problem]) -> list[str] | None:
    for level in (-1, 1, 2, 0):
        if not all(-len(entry.folders) <= level < len(entry.folders) for entry in entries):
            continue
        votes: dict[tuple[str, str], Counter[int]] = defaultdict(Counter)
        for entry in entries:
            votes[entry.domain, entry.folders[level]][entry.number] += 1
        usual = {key: counts.most_common(1)[0][0] for key, counts in votes.items()}
        odd = [e for e in entries if usual[e.domain, e.folders[level]] != e.number]
        one_to_one = len({(domain, n) for (domain, _), n in usual.items()}) == len(usual)
        several = len(usual) > len({domain for domain, _ in usual})
        if one_to_one and several and len(odd) <= (1 - _LEAST_AGREEMENT) * len(entries):
            for entry in odd:
                folder = entry.folders[level]
                message = (
                    f"{entry.place} gives {entry.path} the number {entry.number}, which disagrees "
                    f"with its folder {folder!r} ({usual[entry.domain, folder]} elsewhere). "
                    "The folder is used."
                )
                problems.append(Problem("label_disagrees", entry.path, message))
            return [entry.folders[level] for entry in entries]
    return None


def _number_labels(entries: list[_Entry], problems: list[Problem]) -> list[str]:
    numbers = defaultdict(set)
    for entry in entries:
        numbers[entry.domain].add(entry.number)
    from_zero = [used for used in numbers.values() if min(used) == 0 and len(used) > 1]
    from_one = [name for name, used in numbers.items() if {n - 1 for n in used} in from_zero]
    for name in from_one:
        message = (
            f"The list of {name!r} counts classes from 1 and others from 0, so 1 is taken off."
        )
        problems.append(Problem("shifted_labels", name, message))
    return [
        "" if entry.number < 0 else str(entry.number - (entry.domain in from_one))
        for entry in entries
    ]
