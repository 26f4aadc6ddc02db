"""Any number of labels for each image: listed in a cell, or marked in a column each."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from unseen.data.dataset import Problem
from unseen.data.names import (
    SPREADSHEET_ERRORS,
    NewNames,
    cell_text,
    header_key,
    means_unlabelled,
    name_key,
    renamed,
)
from unseen.data.readers.listing import LabelSet, Listing
from unseen.data.readers.targets.numbers import number_in
from unseen.data.readers.targets.truth import Truth
from unseen.data.renames import one_spelling
from unseen.support.errors import UserError, listing

_SPELLINGS = {
    "yes": "1 true yes y x ✓ ✔ wahr vrai ja oui present positive",
    "no": "0 false no n falsch faux nein non absent negative",
    "minus": "-1",
    "unknown": "? na n/a nan null none unknown uncertain " + " ".join(SPREADSHEET_ERRORS),
}
_MARKS = {name_key(text): mark for mark, texts in _SPELLINGS.items() for text in texts.split()}
_MARKS[""] = "blank"
_NOTHING = {"nofinding", "nofindings", "none", "nothing"}
_UNKNOWN_CELL = {"na", "n/a", "nan"}


@lru_cache(1024)
def mark_of(text: str) -> str | None:
    """What a cell of a label's own column says: a key of `_SPELLINGS`, "blank", or None."""
    number = number_in(text)
    return _MARKS.get(name_key(text) if number is None else cell_text(number))


def means_no_label(name: str) -> bool:
    return header_key(name) in _NOTHING or name == "-"


def sets_from_columns(
    columns: Mapping[str, Sequence[str]], header: Iterable[str]
) -> list[LabelSet]:
    """A blank or a -1 means "unknown", unless the table has no other way to say "no".

    CheXpert, known by its `No Finding` in `header`, leaves blank what a report does not mention.
    """
    marks = {text: mark_of(text) for cells in columns.values() for text in set(cells)}
    if odd := {text for text, mark in marks.items() if mark is None}:
        name = next(name for name, cells in columns.items() if not odd.isdisjoint(cells))
        raise UserError(
            f"The column {name!r} holds {min(odd.intersection(columns[name]))!r}, where a label's "
            "own column holds 1, 0, or nothing if it is unknown. Mend that cell, or give "
            "--label-column other columns."
        )
    used = set(marks.values())
    absent = "no" if "no" in used else "minus" if "minus" in used else "blank"
    is_chexpert = any(header_key(title) == "nofinding" for title in header)
    known = {"yes", "no", "blank" if is_chexpert else absent}
    distinct: dict[tuple[str, ...], LabelSet] = {}
    rows = list(zip(*columns.values(), strict=True))
    for row in set(rows):
        said = {name: marks[text] for name, text in zip(columns, row, strict=True)}
        present = tuple(name for name, mark in said.items() if mark == "yes")
        distinct[row] = LabelSet(present, frozenset(n for n, mark in said.items() if mark in known))
    return [distinct[row] for row in rows]


def sets_from_lists(cells: Sequence[Any]) -> list[LabelSet | None] | None:
    """For cells that hold lists, of names or of a 0 or 1 for each label. None for plain cells."""
    lists = [_as_list(cell) for cell in cells]
    if all(each is None for each in lists):
        return None
    rows = [each for each in lists if each is not None]
    texts = {text for row in rows for text in row}
    is_matrix = len(rows) == len(lists) and len({len(row) for row in rows}) == 1
    if is_matrix and len(rows[0]) > 1 and texts <= {"1", "0", "-1", "", "True", "False"}:
        by_position = {str(at): column for at, column in enumerate(zip(*rows, strict=True))}
        return list(sets_from_columns(by_position, ()))
    return [None if each is None else LabelSet(tuple(filter(None, each))) for each in lists]


def with_label_sets(found: Listing) -> Listing:
    """Give every row a set, by splitting the text of those that have none yet."""
    sets = found.label_sets or [None] * len(found.paths)
    texts = {text for text, each in zip(found.labels, sets, strict=True) if each is None}
    split = _split_cells(texts)
    whole = [each or split[text] for text, each in zip(found.labels, sets, strict=True)]
    return replace(found, label_sets=list(whole))


def read_labels(found: Listing, new_names: NewNames) -> Truth:
    """1, 0 or NaN for each label that some image has. A label renamed to None is forgotten."""
    sets = [each or LabelSet(()) for each in found.label_sets or ()]
    pairs = list(zip(sets, found.domains, strict=True))
    in_use = {
        (n, domain) for each, domain in set(pairs) for n in (*each.present, *(each.known or ()))
    }
    uses = sorted(
        (name, domain)
        for name, domain in in_use
        if name in new_names or not (means_no_label(name) or means_unlabelled(name))
    )
    new = renamed([name for name, _ in uses], new_names)
    spelled = one_spelling(found, "label", [n or "" for n in new], (), [d for _, d in uses])
    final = {old: name for (old, _), name in zip(uses, spelled, strict=True) if name}
    present = {final[name] for each in set(sets) for name in each.present if name in final}
    if sets and not present:
        raise UserError("No image has any label. Check --label-column and `rename`.")
    outputs = sorted(present, key=lambda name: (int(name) if name.isdecimal() else np.inf, name))
    if never := sorted(set(final.values()) - present):
        message = f"No image has {listing(map(repr, never))}, so there is no such output."
        found.problems.append(Problem("unused_label", never[0], message))

    codes = {old: outputs.index(name) for old, name in final.items() if name in present}

    def row_of(each: LabelSet, domain: str) -> np.ndarray:
        row = np.zeros(len(outputs), np.float32)
        if each.known is not None:
            row[:] = np.nan
            row[[codes[name] for name in each.known if name in codes]] = 0
            # Of two columns that were renamed to one label, both must be known to say no.
            row[[c for n, c in codes.items() if (n, domain) in in_use and n not in each.known]] = (
                np.nan
            )
        row[[codes[name] for name in each.present if name in codes]] = 1
        return row

    rows = {pair: row_of(*pair) for pair in set(pairs)}
    values = np.array([rows[pair] for pair in pairs], np.float32).reshape(len(sets), len(outputs))
    tables = [each.known for each in set(sets) if each.known]
    everywhere = (n for n in never if all(n in map(final.get, known) for known in tables))
    return Truth(values, tuple(outputs), frozenset(everywhere) if tables else None)


def _as_list(cell: Any) -> list[str] | None:
    cell = cell.tolist() if hasattr(cell, "tolist") else cell
    if isinstance(cell, set | frozenset):
        return sorted(map(cell_text, cell))
    return list(map(cell_text, cell)) if isinstance(cell, list | tuple) else None


def _split_cells(texts: set[str]) -> dict[str, LabelSet]:
    """By the strongest separator in use. A weaker one splits only into names that stand alone."""
    # pandas writes a list as ['a', 'b'].
    plain = {t: re.sub(r"(?<!\w)['\"]|['\"](?!\w)", "", t[1:-1]) for t in texts if _is_listed(t)}
    cells = {text: [plain.get(text, text)] for text in texts}
    is_first = True
    for separator in "|;, ":
        names = {name_key(name) for parts in cells.values() for name in parts}
        pieces = {
            name: [piece.strip() for piece in name.split(separator) if piece.strip()]
            for parts in cells.values()
            for name in parts
            if separator in name and not means_no_label(name)
        }
        stand_alone = {
            name: [name_key(p) in names for p in parts] for name, parts in pieces.items()
        }
        is_main = is_first and (separator != " " or _are_words_labels(pieces, stand_alone))
        pieces = {
            name: parts for name, parts in pieces.items() if is_main or all(stand_alone[name])
        }
        cells = {t: [p for n in parts for p in pieces.get(n, [n])] for t, parts in cells.items()}
        is_first &= not pieces
    return {
        text: LabelSet((), frozenset())
        if text.lower() in _UNKNOWN_CELL
        else LabelSet(tuple(filter(None, parts)))
        for text, parts in cells.items()
    }


def _is_listed(text: str) -> bool:
    return text.startswith("[") and text.endswith("]")


def _are_words_labels(pieces: dict[str, list[str]], stand_alone: dict[str, list[bool]]) -> bool:
    """As in `16 0` or `clear primary water`, and unlike `traffic light`."""
    words = [word for parts in pieces.values() for word in parts]
    are_reused = 2 * len(set(words)) <= len(words)
    return all(map(str.isdigit, words)) or (are_reused and any(map(any, stand_alone.values())))
