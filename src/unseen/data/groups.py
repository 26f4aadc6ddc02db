"""Images of one patient, lesion or photograph, which must stay on one side of every split."""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from unseen.data.columns import PATIENT, SOURCE_IMAGE, from_files
from unseen.data.dataset import Dataset, Problem
from unseen.data.names import SPREADSHEET_ERRORS, header_key
from unseen.data.readers.folders import SUBFOLDER
from unseen.data.readers.listing import Listing

_ID = "(id|uid|uuid|no|nr|num|number|code|name|key|identifier)"
_PERSON = re.compile(rf"(anon|anonymi[sz]ed)?(patient|participant|subject|person|donor){_ID}?")
_PERSON_ID = re.compile(rf"(pat|pt|subj|animal){_ID}|id(patient|subject)|pid|mrn")
_PART = re.compile(rf"(case|lesion|slide|specimen|video|seq|sequence|group){_ID}?")
_ALSO_A_KIND = {"subject", "person", "case", "lesion", "slide", "specimen", "video", "seq"}
_ALSO_A_KIND |= {"sequence", "group", "lesionname", "groupname", "subjectname", SUBFOLDER}
"""Columns that may hold a few kinds, such as types of lesion, in place of ids."""
_NOBODY = {"na", "n/a", "nan", "none", "null", "unknown", "anonymous", "anonymized", "?", "-", "-1"}
_NOBODY |= {error.lower() for error in SPREADSHEET_ERRORS}
_YES_OR_NO = {"0", "1", "yes", "no", "true", "false", "y", "n"}
_SHORT_FOR_PERSON = {"p", "pt", "pat", "sub", "subj", "case"}
_FEWEST_NUMBERED_IDS, _FEWEST_IDS = 5, 10
_FEWEST_IMAGES_OF_A_SITE = 5


def recognised_groups(found: Listing, has_classes: bool) -> tuple[list[str] | None, str]:
    """Each image's patient or, failing that, its lesion, folder or source image; and a note."""
    groups = [""] * len(found.paths)
    titles: list[str] = []
    doubts = []
    for title, cells in _candidates(found):
        ids = [
            "" if group or cell.lower() in _NOBODY else cell
            for group, cell in zip(groups, cells, strict=True)
        ]
        # In face recognition the person is the class, and must be on both sides.
        if not _divides(ids, found.domains) or (has_classes and not _divides(ids, found.labels)):
            continue
        if header_key(title) in _ALSO_A_KIND and not _are_ids(set(ids) - {""}):
            doubts.append(title)
            continue
        prefix = f"{title} " if titles else ""  # so that lesion 7 is not patient 7
        groups = [group or (one and prefix + one) for group, one in zip(groups, ids, strict=True)]
        titles.append(title)
        if all(groups):
            break
    if not titles:
        found.problems += [_doubt(title) for title in doubts if title == SUBFOLDER]
        return None, ""
    choice = ", or else by ".join(map(repr, titles))
    return groups, f"Images are grouped by {choice}. --group-column none turns this off."


def domains_are_patients(data: Dataset) -> bool:
    """Whether the names of the domains identify people, so that a model must not store them."""
    titles = [title for title, column in data.columns.items() if column.names == data.domains]
    titles.append((data.origin or {}).get("domain_column", ""))
    stems = {re.sub(r"\d+$", "", header_key(name)) for name in data.domains}
    are_numbered_people = all(_is_person(stem) or stem in _SHORT_FOR_PERSON for stem in stems)
    sizes = np.bincount(data.domain.codes, minlength=1)
    are_no_sites = len(sizes) > _FEWEST_IDS and bool(np.median(sizes) < _FEWEST_IMAGES_OF_A_SITE)
    is_id = (_is_person(title) or re.match("lesion|slide|case", title.lower()) for title in titles)
    are_groups = data.group is not None and data.group.names == data.domains
    return are_numbered_people or are_no_sites or are_groups or any(is_id)


def _is_person(title: str) -> bool:
    return any(pattern.fullmatch(header_key(title)) for pattern in (_PERSON, _PERSON_ID))


def _candidates(found: Listing) -> Iterator[tuple[str, list[str]]]:
    """The largest units first: a patient has lesions, and a lesion has photographs."""
    own = {title: cells for title, cells in found.columns.items() if title not in found.roles}
    yield from ((title, cells) for title, cells in own.items() if _is_person(title))
    if patients := from_files(found, PATIENT):
        yield PATIENT, patients
    parts = [title for title in own if _PART.fullmatch(header_key(title))]
    yield from ((title, own[title]) for title in sorted(parts, key=lambda t: len(set(own[t]))))
    if SUBFOLDER in own:
        yield SUBFOLDER, own[SUBFOLDER]
    if sources := from_files(found, SOURCE_IMAGE):
        yield SOURCE_IMAGE, sources


def _divides(ids: list[str], others: list[str]) -> bool:
    """Whether the ids tie some images together, and are not merely other names for `others`."""
    sizes = Counter(filter(None, ids))
    is_flag = {name.lower() for name in sizes} <= _YES_OR_NO  # who is a patient, and who is not
    pairs = set(zip(ids, others, strict=True))
    return not is_flag and max(sizes.values()) > 1 and len(pairs) > len(set(others))


def _are_ids(names: set[str]) -> bool:
    are_numbered = all(re.search(r"\d", name) for name in names)
    return len(names) >= (_FEWEST_NUMBERED_IDS if are_numbered else _FEWEST_IDS)


def _doubt(title: str) -> Problem:
    message = (
        "The classes hold a few further folders, too few to be taken for patients. If each is one "
        f"patient or one scene, add --group-column {title}."
    )
    return Problem("ungrouped", title, message)
