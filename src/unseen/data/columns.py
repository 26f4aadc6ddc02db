"""A listing's columns by name: the table's own, and those that paths and DICOM tags give."""

import os
import re
from contextlib import suppress

from unseen.data.images.dicom import tag_text
from unseen.data.names import header_key
from unseen.data.readers.listing import Listing
from unseen.data.readers.tables.table import FOLDER
from unseen.support.errors import UserError, unknown_name

PATIENT, SOURCE_IMAGE = "patient", "source image"
_IN_PATHS = {
    # As in CheXpert's `patient00001/study1/view1.jpg`, or BIDS's `sub-01_T1w.png`.
    PATIENT: re.compile(r"(?i).*(?<![a-z])((?:patient|subject|participant|sub(?=-))[-_ ]?\d+)"),
    # Roboflow names an image's augmented copies NAME_jpg.rf.HASH.jpg.
    SOURCE_IMAGE: re.compile(r".*[/\\](.+)\.rf\.[0-9a-zA-Z]{16,}\.\w+$"),
}
_HEADERS_SAMPLED = 200


def column_values(found: Listing, name: str) -> list[str]:
    """A value for each image. Raises if there is no such column."""
    if (values := optional_column(found, name)) is None:
        unknown = unknown_name("column", name, [*_own_columns(found), FOLDER])
        raise UserError(f"This data has no column {name!r}. {unknown}")
    return values


def optional_column(found: Listing, name: str) -> list[str] | None:
    known = _own_columns(found)
    for title in sorted(known, key=lambda title: (title != name, title not in found.columns)):
        if header_key(title) == header_key(name):
            return known[title]
    return from_files(found, name)


def from_files(found: Listing, name: str) -> list[str] | None:
    """The image's folder, a DICOM tag, or what its path says."""
    if found.images is not None:
        return None
    if name == FOLDER:
        return [os.path.basename(os.path.dirname(path)) for path in found.paths]  # noqa: PTH119, PTH120
    key = header_key(name)
    if keyword := _dicom_keyword("patientid" if key == PATIENT else key, found.paths):
        tags = [_tag(path, keyword) or "" for path in found.paths]
        if len(set(tags)) > 1 or (any(tags) and key != PATIENT):
            return tags
    for title, pattern in _IN_PATHS.items():
        if header_key(title) == key:
            names = [match[1] if (match := pattern.match(path)) else "" for path in found.paths]
            return names if any(names) else None
    return None


def _own_columns(found: Listing) -> dict[str, list[str]]:
    roles = {"class": found.labels, "label": found.labels, "domain": found.domains}
    further = {"group": found.groups, "split": found.splits}
    named = {name: values for name, values in further.items() if values and any(values)}
    return roles | named | found.factors | found.columns


def _tag(path: str, keyword: str) -> str | None:
    return tag_text(path, keyword) if os.path.isfile(path) else None  # noqa: PTH113 (never a pipe)


def _dicom_keyword(key: str, paths: list[str]) -> str | None:
    """None if a sample of the files has no DICOM, so that other data is not opened again."""
    sample = paths[:: len(paths) // _HEADERS_SAMPLED + 1]
    if any(_tag(path, "Modality") is not None for path in sample):
        with suppress(ImportError):
            from pydicom.datadict import keyword_dict

            return next((keyword for keyword in keyword_dict if keyword.lower() == key), None)
    return None
