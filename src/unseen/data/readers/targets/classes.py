"""One class for each image, and the labels that may be something else."""

import re
from collections import Counter

from unseen.data.dataset import Problem
from unseen.data.readers.listing import Listing
from unseen.data.readers.targets.numbers import number_in
from unseen.support.errors import listing

_SEPARATOR = re.compile(r"(?<=\S)\s*[,;|]\s*(?=\S)")


def other_readings(found: Listing) -> list[Problem]:
    """The reason to stop, where the labels could as well be numbers or lists of labels."""
    names = sorted(set(found.labels) - {""})
    numbers = {name: number for name in names if (number := number_in(name)) is not None}
    are_numbers = 2 * len(numbers) > len(names)
    decimals = [name for name, number in numbers.items() if are_numbers and number % 1]
    lists = [name for name in names if _SEPARATOR.search(name)]
    if found.images is None and not found.lines:  # A folder is a class, as `tench, Tinca` is.
        parts = Counter(part for name in names for part in _SEPARATOR.split(name))
        lists = [name for name in lists if any(parts[p] > 1 for p in _SEPARATOR.split(name))]
    readings = []
    if decimals:
        readings.append("--target number to predict their value")
    if lists:
        readings.append("--target labels if an image can have several labels")
    if not readings:
        return []
    examples = decimals or lists
    message = (
        f"Labels such as {listing(map(repr, examples[:3]))} can be read in more than one way. Add "
        f"{', '.join(readings)}, or --target class if each whole text is one class."
    )
    return [Problem("decimal_labels" if decimals else "multi_label", examples[0], message)]
