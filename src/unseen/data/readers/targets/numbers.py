"""Numbers, with a decimal point or comma, and with or without marks between thousands."""

import math
import re
import unicodedata

import numpy as np

from unseen.data.readers.listing import Listing
from unseen.data.readers.targets.truth import Truth
from unseen.support.errors import UserError

_OTHER_MARK = {".": ",", ",": "."}
_WITH_MARK = {
    mark: re.compile(
        rf"[-+]?(?=[{mark}]?\d)(\d*|[1-9]\d{{0,2}}([{other}'’\s]\d{{2,3}})*[{other}'’\s]\d{{3}})"
        rf"([{mark}]\d*)?([eE][-+]?\d+)?"
    )
    for mark, other in _OTHER_MARK.items()
}


def read_numbers(found: Listing, decimal_mark: str | None) -> Truth:
    """A cell that can be read with only one of the marks says how to read those such as `1,234`."""
    marks = [decimal_mark] if decimal_mark else list(_OTHER_MARK)
    readings = {
        text: {mark: value for mark in marks if (value := _value(text, mark)) is not None}
        for text in set(found.labels)
    }
    doubtful = sorted(text for text, read in readings.items() if len(set(read.values())) > 1)
    shown = {mark for read in readings.values() if len(read) == 1 for mark in read}
    if doubtful and len(shown) != 1:
        # The point is the usual decimal mark, but 1.234 among counts such as 172 may be 1234.
        is_large = found.is_plain_text and any(re.fullmatch(r"-?[1-9]\d\d", t) for t in readings)
        has_comma = next((text for text in doubtful if "," in text), None)
        if shown or is_large or has_comma:
            text = has_comma or doubtful[0]
            raise UserError(
                f"The label {text!r} ({found.place(found.labels.index(text))}) is "
                f"{readings[text]['.']:.10g} with --decimal-mark . and "
                f"{readings[text][',']:.10g} with --decimal-mark , so add one of these flags."
            )
    mark = min(shown) if len(shown) == 1 else "."
    values = np.zeros(len(found.labels))
    for row, text in enumerate(found.labels):
        if read := readings[text]:
            values[row] = read.get(mark, next(iter(read.values())))
        elif text:
            found.faults.setdefault(row, ("not_a_number", f"the label {text!r} is not a number"))
    title = next((title for title, role in found.roles.items() if role == "label"), "value")
    return Truth(values, (title,))


def number_in(text: str) -> float | None:
    """With a decimal point or, failing that, a decimal comma."""
    return _value(text, ",") if (value := _value(text, ".")) is None else value


def _value(text: str, mark: str) -> float | None:
    text = unicodedata.normalize("NFKC", text).replace("−", "-")
    if not _WITH_MARK[mark].fullmatch(text):
        return None
    value = float(re.sub(rf"[{_OTHER_MARK[mark]}'’\s]", "", text).replace(",", "."))
    return value if math.isfinite(value) else None
