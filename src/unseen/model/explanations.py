"""Images with their heatmaps, in Python and as a folder of PNG files."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image

from unseen.data.images.intensity import IntensityRule
from unseen.data.readers.listing import Listing
from unseen.encoders.pictures import overlay
from unseen.model.model import Model
from unseen.model.readout import refuse_unreadable
from unseen.support import notebook
from unseen.support.errors import UserError, unknown_name
from unseen.support.files import write_csv
from unseen.support.outputs import output_file, require_replaceable
from unseen.support.progress import progress

INDEX = "explanations.csv"
_COLUMNS = ("path", "heatmap", "label", "confidence", "unfamiliar", "error")
_MOST_SHOWN, _SIDE_SHOWN = 24, 256
_LONGEST_STEM = 50


@dataclass(frozen=True, eq=False)
class Explanation:
    path: str
    label: str
    """The class or label that is explained, or the number."""
    confidence: float
    unfamiliar: bool | None
    heatmap: np.ndarray = field(repr=False)
    """From 0 to 1, over the square of `image_size` that the model sees."""
    _images: Listing = field(repr=False)
    _row: int = field(repr=False)
    _intensity: IntensityRule = field(repr=False)

    @property
    def picture(self) -> Image.Image:
        """The heatmap over the image, which is read again."""
        return overlay(self._intensity.apply(self._images.read(self._row)), self.heatmap)

    def _repr_png_(self) -> bytes:
        return png_of(self.picture)


class Explanations(list[Explanation]):
    def __init__(self, found: Sequence[Explanation] = (), unreadable: Sequence[str] = ()) -> None:
        super().__init__(found)
        self.unreadable = list(unreadable)
        """Why each image that was skipped has none."""

    def _repr_html_(self) -> str:
        figures = [
            notebook.figure(one.picture, f"{one.label} ({one.confidence:.0%})", _SIDE_SHOWN)
            for one in self[:_MOST_SHOWN]
        ]
        more = [f"And {len(self) - _MOST_SHOWN:,} more."] * (len(self) > _MOST_SHOWN)
        return "".join(figures) + notebook.fragment(*more)


def explanations_of(
    model: Model, images: Listing, *, out: Path | None, label: str | None, skip_bad: bool
) -> Explanations:
    if label is not None and label not in model.classes:
        raise unknown_name(model.target.noun, label, model.classes)
    names = list(_file_names(images.paths))
    if out is not None:
        _require_replaceable(out, names)
    found, unreadable = model.answer(images)
    refuse_unreadable(unreadable, skip_bad)
    target, intensity = model.target, model.about.intensity
    codes = target.explained(found.labels, found.probabilities)
    if label is not None:
        codes[:] = model.classes.index(label)
    explained = Explanations(unreadable=[str(e) for _, e in sorted(unreadable.items())])
    index: list[Sequence[object]] = [_COLUMNS]
    with progress("Explaining", len(names)) as advance:
        for row, (path, name, code) in enumerate(zip(images.paths, names, codes, strict=True)):
            advance(1)
            if error := unreadable.get(row):
                index.append([path, "", "", "", "", error.reason])
                continue
            image, (said, confidence) = (
                images.read(row),
                target.about_output(model.classes, found, row, code),
            )
            flag = bool(found.unfamiliar[row]) if model.rule.input_check else None
            heat = model.heatmap(image, int(code))
            explained.append(
                Explanation(path, said, confidence, flag, heat, images, row, intensity)
            )
            flag_text = "" if flag is None else str(flag).lower()
            index.append([path, name, said, round(confidence, 6), flag_text, ""])
            if out is not None:
                with output_file(out / name) as scratch:
                    scratch.write_bytes(png_of(overlay(intensity.apply(image), heat)))
    if out is not None:
        with output_file(out / INDEX) as scratch:
            write_csv(scratch, index)
    return explained


def png_of(picture: Image.Image) -> bytes:
    picture.save(file := BytesIO(), "png")
    return file.getvalue()


def _file_names(paths: Sequence[str]) -> Iterator[str]:
    """Each image's own name, with a number where an earlier one has it too."""
    taken: set[str] = set()
    for path in paths:
        stem = name = re.sub(r"[^\w.+ -]|^\.", "_", Path(path).stem)[:_LONGEST_STEM] or "image"
        number = 1
        while name.casefold() in taken:
            number += 1
            name = f"{stem}-{number}"
        taken.add(name.casefold())
        yield f"{name}.png"


def _require_replaceable(out: Path, names: Sequence[str]) -> None:
    if out.exists() and not out.is_dir():
        raise UserError(f"{out} is a file. Give --out a folder, which gets a PNG for each image.")
    for name in (INDEX, *names):
        require_replaceable(out / name)
