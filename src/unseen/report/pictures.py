"""The pictures that methods draw while they train, such as a translator's samples."""

import base64
import io
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from unseen.report.scores import Row
from unseen.runs.stored import StoredRun
from unseen.support.progress import log

_PICTURE_SIDE = 1400
_PICTURE_BYTES = 300_000


@dataclass(frozen=True)
class Picture:
    caption: str
    source: str


def pictures_of(row: Row) -> list[Picture]:
    """Every PNG file of the row's run that has the most."""
    run = max(row.runs, key=lambda run: len(_picture_files(run)))
    where = f"{', '.join(run.record.holdout)} held out, seed {run.record.seed}"
    pictures = []
    for path in _picture_files(run):
        try:
            with Image.open(path) as stored:
                image = stored.convert("RGBA")
        except (OSError, Image.DecompressionBombError) as error:
            log.warning("The report leaves out %s: %s", path, error)
            continue
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
        image.thumbnail((_PICTURE_SIDE, _PICTURE_SIDE))
        source = _data_address(image, "png")
        if len(source) > _PICTURE_BYTES:
            source = _data_address(image, "jpeg")
        subject = path.stem.replace("_", " ").replace("-", " ")
        pictures.append(Picture(f"{row.label}: {subject} ({where})", source))
    return pictures


def _picture_files(run: StoredRun) -> list[Path]:
    return sorted(
        {path for folder in (run.folder, run.pictures) for path in folder.glob("[!.]*.png")}
    )


def _data_address(image: Image.Image, form: str) -> str:
    buffer = io.BytesIO()
    image.save(buffer, form, quality=85)
    return f"data:image/{form};base64,{base64.b64encode(buffer.getvalue()).decode()}"
