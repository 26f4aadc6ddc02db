"""One name for each class, domain or group, however it was typed or stored."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

NewNames = Mapping[str, str | None]

ANY_OTHER = "*"
SPREADSHEET_ERRORS = frozenset(
    {"#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"}
    | {"#ERROR!", "#NV", "#WERT!", "#BEZUG!", "#VALEUR!", "#NOM?", "#N/D", "#¡VALOR!", "#¡REF!"}
)
_WHOLE_NUMBER = re.compile(r"(-?(?:0|[1-9]\d*))(?:[.,]0{1,2})?")
_PADDED_NUMBER = re.compile(r"0*(0|-?[1-9]\d*)(?:[.,]0{1,2})?")
_UNLABELLED = re.compile(
    r"((un|not|notyet)(labell?ed|sorted|annotated)|nolabels?|to(sort|label|do)|tbd)(images|data)?"
)
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff\xad\0"))
_PLAIN_PUNCTUATION = str.maketrans("‘’“”‐–—−_", "''\"\"---- ")


def tidy(name: str) -> str:
    """The name with composed accents, single spaces and no invisible marks."""
    # File names that are not UTF-8 hold surrogates, which no output could encode.
    name = name.encode("utf-8", "backslashreplace").decode()
    return " ".join(unicodedata.normalize("NFC", name).translate(_INVISIBLE).split())


def name_key(name: str) -> str:
    """Equal for spellings of one name: `Polar bear` and `polar_bear`, or `1`, `01` and `1.0`."""
    name = tidy(name)
    whole = _PADDED_NUMBER.fullmatch(name)
    return whole[1] if whole else name.casefold().translate(_PLAIN_PUNCTUATION)


def renamed(values: Sequence[str], new_names: NewNames) -> list[str | None]:
    """Each value's new name. None drops it, and `*` stands for every name that is not listed."""
    by_key = {name_key(old): new for old, new in new_names.items()}
    targets = {name_key(new) for old, new in new_names.items() if new and old != ANY_OTHER}

    def new_name(value: str) -> str | None:
        key = name_key(value)
        is_other = value and key not in targets and value not in SPREADSHEET_ERRORS
        return by_key.get(key, by_key.get(ANY_OTHER, value) if is_other else value)

    names = {value: new_name(value) for value in set(values)}
    return [names[value] for value in values]


def absent_names(wanted: Iterable[str], values: Iterable[str]) -> list[str]:
    """Those of `wanted` that are not among `values` in any spelling."""
    keys = set(map(name_key, set(values)))
    return sorted(name for name in wanted if name_key(name) not in keys)


def means_unlabelled(name: str) -> bool:
    """Whether a label, or a folder's name, says that nobody has labelled the images yet."""
    return name.strip() == "?" or _UNLABELLED.fullmatch(header_key(name)) is not None


def match_classes(
    known: Sequence[str], given: Sequence[str], renames: NewNames | None = None
) -> list[int | None]:
    """Each given class's position among a model's classes, by spelling or by its `renames`."""
    keys, renames = list(map(name_key, known)), renames or {}

    def position(name: str | None) -> int | None:
        if name in known:
            return known.index(name)
        return keys.index(name_key(name)) if name and keys.count(name_key(name)) == 1 else None

    # After `{1: 0, 2: 1}`, the labels 0 and 1 are the new ones, although 1 is also an old one.
    as_given = list(map(position, given))
    if None not in as_given and {*map(name_key, given)} - {*map(name_key, renames)}:
        return as_given
    return list(map(position, renamed(given, renames)))


def preferred_spellings(
    values: Sequence[str], domains: Sequence[str], distinct: Collection[str] = ()
) -> dict[str, str]:
    """Map each spelling to the one that most domains use for that name."""
    votes = Counter(value for value, _ in set(zip(values, domains, strict=True)))
    spellings = defaultdict(list)
    for value in votes:
        spellings[value in distinct, value if value in distinct else name_key(value)].append(value)
    only_whole_numbers = all(_WHOLE_NUMBER.fullmatch(tidy(value)) for value in votes if value)
    preferred = {}
    for (_, key), alike in spellings.items():
        best = tidy(max(alike, key=lambda value: (votes[value], tidy(value))))
        if _WHOLE_NUMBER.fullmatch(best) and (only_whole_numbers or len(alike) > 1):
            best = key
        preferred.update(dict.fromkeys(alike, best))
    return preferred


def near_matches(counts: Mapping[str, int]) -> list[tuple[str, str]]:
    """Pairs of a rarer name and a commoner one that it may be a slip for.

    They differ in punctuation, accents or a plural, or by one letter if one is much the rarer:
    `horse` and `house` are both classes.
    """
    seen: dict[str, str] = {}
    seen_less_a_letter: dict[str, str] = {}
    pairs = []
    for name in sorted(counts, key=lambda name: (-counts[name], name)):
        bare = "".join(
            c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c)
        )
        key = re.sub(r"(?<=[^\W\d]{2})[\W_]+(?=\w)|[.,;:?!*'\"\s]+$", "", bare.casefold())
        key = re.sub(r"(?<=[^\W\d]{3})s$", "", key)[:100]
        words = list(re.finditer(r"[^\W\d_]{4,}", bare.casefold()[:100]))
        whole = bare.casefold()[:100]
        shorter = {whole} | {whole[:at] + whole[at + 1 :] for w in words for at in range(*w.span())}
        slips = (seen_less_a_letter[text] for text in sorted(shorter) if text in seen_less_a_letter)
        common = next((other for other in slips if counts[other] >= 4 * counts[name]), None)
        other = seen.get(key, common)
        if other and other.casefold() != name.casefold():  # `A` and `a` are left only on purpose.
            pairs.append((name, other))
        seen.setdefault(key, name)
        for text in shorter:
            seen_less_a_letter.setdefault(text, name)
    return pairs


def header_key(name: str) -> str:
    """Equal for `File Path`, `file_path` and `filePath`."""
    return re.sub(r"[\W_]+", "", tidy(name).casefold())


def cell_text(value: Any) -> str:
    """Empty for a missing value. Several values are joined by commas."""
    if isinstance(value, str):
        return str(value).strip()
    if type(value).__name__ in ("NoneType", "NAType", "NaTType"):
        return ""
    if hasattr(value, "tolist"):  # NumPy's and PyTorch's scalars and vectors
        return cell_text(value.tolist())
    if isinstance(value, set | frozenset):
        return ", ".join(sorted(map(cell_text, value)))
    if isinstance(value, list | tuple):
        return ", ".join(map(cell_text, value))
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace").strip()
    if isinstance(value, float):
        return "" if value != value else str(value).removesuffix(".0")
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value)


def column_text(values: Iterable[Any]) -> list[str]:
    return [cell_text(value) for value in values]
