"""Images of one patient, lesion or photograph, which must stay on one side of every split."""

import re

from unseen.data.dataset import Dataset
from unseen.data.names import header_key

_PATIENT = re.compile(r"(patient|subject|participant|lesion|slide)(id)?")


def domains_are_patients(data: Dataset) -> bool:
    """Whether the names of the domains identify people, so that a model must not store them."""
    titles = [title for title, column in data.columns.items() if column.names == data.domains]
    return any(_PATIENT.fullmatch(header_key(title)) for title in titles)
