"""What the report shows of single runs: confusions, mistakes and the methods' own pictures."""

import base64
import io
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from unseen.report.ranking import Ranking
from unseen.report.scores import Row
from unseen.runs.stored import StoredRun
from unseen.support.progress import log

_MOST_CLASSES = 20
_MOST_DOMAINS = 8
_MOST_MISTAKES = 24
_PICTURE_SIDE = 1400
_PICTURE_BYTES = 300_000


@dataclass(frozen=True)
class Mistake:
    row: int
    domain: str
    label: str
    predicted: str
    confidence: float


@dataclass(frozen=True)
class Confusions:
    matrices: dict[str, pd.DataFrame]
    """Counts by true class and answer: of all domains, then of the worst. None for many classes."""
    commonest: list[tuple[str, str, float]]
    """True class, answer, and the share of that class's images."""


@dataclass(frozen=True)
class Picture:
    caption: str
    source: str


def confusions_of(ranking: Ranking) -> Confusions:
    """Of the recommended method. Only its first seed counts, so that each image does once."""
    worst, classes, tables = ranking.worst_first(), np.array(ranking.classes), []
    for domain in worst:
        said = ranking.best.first(domain).answers
        label, answer = classes[said.labels], classes[said.predicted]
        tables.append(pd.DataFrame({"domain": domain, "label": label, "answer": answer}))
    answers = pd.concat(tables)
    names = sorted({*answers.label, *answers.answer})
    parts = {"All sites together": answers} if len(worst) > 1 else {}
    parts |= {f"At {name}": answers[answers.domain == name] for name in worst[:_MOST_DOMAINS]}
    matrices = {
        title: pd.crosstab(part.label, part.answer).reindex(names, columns=names, fill_value=0)
        for title, part in parts.items()
        if len(names) <= _MOST_CLASSES
    }
    pairs = answers.value_counts(["label", "answer"]).items()
    sizes = answers.label.value_counts()
    commonest = [(label, taken, n / sizes[label]) for (label, taken), n in pairs if label != taken]
    return Confusions(matrices, commonest[:10])


def most_confident_mistakes(row: Row) -> list[Mistake]:
    """Of the first seed, at whichever site they were made. The most confident comes first."""
    found = []
    for domain in row.cells:
        cell = row.first(domain)
        wrong = np.flatnonzero(~cell.answers.correct)
        for at in wrong[np.argsort(-cell.confidence[wrong], kind="stable")[:_MOST_MISTAKES]]:
            names = row.classes[cell.answers.labels[at]], row.classes[cell.answers.predicted[at]]
            found.append(Mistake(int(cell.rows[at]), domain, *names, float(cell.confidence[at])))
    return sorted(found, key=lambda mistake: -mistake.confidence)[:_MOST_MISTAKES]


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
