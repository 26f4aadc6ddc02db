"""A contact sheet: a few images of each class in each domain, as the model will get them."""

from importlib.resources import as_file, files
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from unseen.data.dataset import Dataset
from unseen.data.images.decode import resize
from unseen.data.intensity import decoded_with, rule_for
from unseen.support.errors import UserError
from unseen.support.outputs import output_file

MOST_DOMAINS = 24
MOST_CLASSES = 16
_THUMBNAIL = 64
_ACROSS = 2
_GAP = 8
_CELL = _ACROSS * _THUMBNAIL + _GAP
_HEADING = 24
_BACKGROUND = "gainsboro"


def write_contact_sheet(data: Dataset, path: Path) -> None:
    if Image.registered_extensions().get(path.suffix.lower()) not in ("PNG", "JPEG", "WEBP"):
        raise UserError(f"Cannot write the contact sheet {path}. Give a .png or .jpg file.")
    with output_file(path) as scratch:
        contact_sheet(decoded_with(data, rule_for(data, np.arange(len(data))))).save(scratch)


def contact_sheet(data: Dataset) -> Image.Image:
    """A row for each domain and a column for each class; the largest, if there are many."""
    domains = _largest(data.domain.codes, MOST_DOMAINS)
    classes = _largest(data.label.codes, MOST_CLASSES)
    size = (_CELL * (len(classes) + 1), 2 * _HEADING + _CELL * len(domains))
    sheet = Image.new("RGB", size, _BACKGROUND)
    draw = ImageDraw.Draw(sheet)
    # Pillow's own font lacks most accents.
    with as_file(files("matplotlib") / "mpl-data/fonts/ttf/DejaVuSans.ttf") as font_file:
        font = ImageFont.truetype(font_file, 13)

    def caption(text: str, x: int, y: int, width: int = _CELL - _GAP) -> None:
        text = text[:100]
        while draw.textlength(text, font) > width:
            text = text[:-2] + "…"
        draw.text((x, y), text, "black", font)

    shown = f"{len(domains)} of {len(data.domains)} domains, "
    caption(f"{shown}{len(classes)} of {len(data.classes)} classes", _GAP, _GAP, size[0] - _GAP)
    for column, label in enumerate(classes, 1):
        caption(data.classes[label], column * _CELL, _HEADING + _GAP // 2)
    for line, domain in enumerate(domains):
        top = 2 * _HEADING + line * _CELL
        caption(data.domains[domain], _GAP, top + _THUMBNAIL - _GAP, _CELL - 2 * _GAP)
        in_domain = data.domain.codes == domain
        for column, label in enumerate(classes, 1):
            rows = np.flatnonzero(in_domain & (data.label.codes == label))
            spread = np.linspace(0, len(rows) - 1, min(len(rows), _ACROSS**2), dtype=int)
            for place, row in enumerate(rows[spread]):
                down, across = divmod(place, _ACROSS)
                thumbnail = resize(data.images[row], _THUMBNAIL - 1).transpose(1, 2, 0)
                corner = (column * _CELL + across * _THUMBNAIL, top + down * _THUMBNAIL)
                sheet.paste(Image.fromarray(thumbnail), corner)
    return sheet


def _largest(codes: np.ndarray, most: int) -> list[int]:
    return sorted(np.argsort(-np.bincount(codes), kind="stable")[:most].tolist())
