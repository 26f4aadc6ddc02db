"""Pictures of a translator at work. Drawn with Pillow, since Matplotlib takes longer than a fit."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from unseen.deep.core import Sources
from unseen.deep.methods.translators.translator import Translate

_MOST = 8
_TILE = 84
_GAP = 4
_HEADER = 22
_PANEL = 320
_COLORS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#777777", "#000000")


def translation_grid(
    translate: Translate, sources: Sources, rows: np.ndarray, names: Sequence[str]
) -> Image.Image:
    """A row for each of a few images: its domain, itself, then its translation to each domain."""
    rows = rows[_evenly(len(rows))]
    inputs = sources.inputs(rows)
    source = torch.as_tensor(sources.domains[rows], dtype=torch.long, device=sources.device)
    columns = [("original", inputs)] + [
        (f"to {names[domain]}", translate(inputs, source, torch.full_like(source, domain)))
        for domain in _evenly(len(names))
    ]
    pitch = _TILE + _GAP
    sheet = Image.new("RGB", (pitch * (len(columns) + 1), _HEADER + pitch * len(rows)), "white")
    for place, domain in enumerate(sources.domains[rows]):
        _write(sheet, f"from {names[domain]}", _GAP, _HEADER + place * pitch + _TILE // 2 - 7)
    for column, (title, images) in enumerate(columns, start=1):
        _write(sheet, title, column * pitch, _GAP)
        for place, image in enumerate(images):
            sheet.paste(_tile(image), (column * pitch, _HEADER + place * pitch))
    return sheet


def feature_scatter(
    translate: Translate, sources: Sources, rows: np.ndarray, names: Sequence[str]
) -> Image.Image:
    """Features before and after translation to one domain, on the axes that part the domains."""
    shown = _evenly(len(names))
    rows = rows[np.isin(sources.domains[rows], shown)]
    inputs = sources.inputs(rows)
    source = torch.as_tensor(sources.domains[rows], dtype=torch.long, device=sources.device)
    both = torch.stack([inputs, translate(inputs, source, torch.zeros_like(source))]).cpu()
    points = both @ _parting_axes(both[0], source.cpu()).T
    points -= points.amin((0, 1))
    points = points / points.amax((0, 1)).clamp(min=1e-6) * (_PANEL - 30) + 15

    sheet = Image.new("RGB", (2 * _PANEL + 2 * _TILE, _HEADER + _PANEL), "white")
    pen = ImageDraw.Draw(sheet)
    colors = dict(zip(shown, _COLORS, strict=False))
    for panel, title in enumerate(["as they are", f"all translated to {names[0]}"]):
        left = panel * _PANEL
        _write(sheet, title, left + _GAP, _GAP, width=_PANEL)
        pen.rectangle((left + 2, _HEADER, left + _PANEL - 3, _HEADER + _PANEL - 3), outline="#ccc")
        for (x, y), domain in zip(points[panel].tolist(), source.tolist(), strict=True):
            pen.circle((left + x, _HEADER + y), 2.5, fill=colors[domain])
    for place, (domain, color) in enumerate(colors.items(), start=1):
        _write(sheet, names[domain], 2 * _PANEL + _GAP, place * _HEADER, color, 2 * _TILE)
    return sheet


def _parting_axes(features: Tensor, domains: Tensor) -> Tensor:
    """Two directions: those between domain means first, then those of the largest spread."""
    centred = features - features.mean(0)
    means = torch.stack([centred[domains == domain].mean(0) for domain in domains.unique()])
    rows = torch.cat([means, centred[:: max(1, len(centred) // 64)] / 100])
    axes = torch.linalg.svd(rows, full_matrices=False).Vh
    return axes[[0, min(1, len(axes) - 1)]]


def _evenly(count: int) -> list[int]:
    return np.linspace(0, count - 1, min(count, _MOST)).round().astype(int).tolist()


def _tile(image: Tensor) -> Image.Image:
    pixels = (image.expand(3, -1, -1).permute(1, 2, 0) * 255).round().byte().cpu().numpy()
    small = len(pixels) < _TILE
    method = Image.Resampling.NEAREST if small else Image.Resampling.BILINEAR
    return Image.fromarray(pixels).resize((_TILE, _TILE), method)


def _write(
    sheet: Image.Image, text: str, x: int, y: int, color: str = "black", width: int = _TILE
) -> None:
    font = ImageFont.load_default(11)
    text = "".join(character if character.isprintable() else " " for character in text[:80])
    while font.getlength(text) > width - _GAP:
        text = text[:-1]
    ImageDraw.Draw(sheet).text((x, y), text, fill=color, font=font)
