"""What the report shows of single runs: confusions, mistakes and the methods' own pictures."""

import base64
import io
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from more_itertools import interleave_longest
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
    source: str
    path: str
    domain: str
    label: str
    predicted: str
    confidence: float


@dataclass(frozen=True)
class Errors:
    matrices: dict[str, pd.DataFrame]
    """Counts by true class and answer: of all domains, then of the worst. None for many classes."""
    commonest: list[tuple[str, str, float]]
    """True class, answer, and the share of that class's images."""
    mistakes: list[Mistake]


@dataclass(frozen=True)
class Picture:
    caption: str
    source: str


def errors_of(ranking: Ranking) -> Errors:
    """Of the recommended method. Only its first seed counts, so that each image does once."""
    row = ranking.best
    mistakes: dict[str, list[Mistake]] = {}
    scores, tables = row.scores(ranking.metric.measure), []
    worst = sorted(row.cells, key=lambda domain: scores.get(domain, 1))
    for domain in worst:
        cell, classes = row.first(domain), np.array(row.classes)
        label, answer = classes[cell.answers.labels], classes[cell.answers.predicted]
        tables.append(pd.DataFrame({"domain": domain, "label": label, "answer": answer}))
    for run in dict.fromkeys(row.first(domain).run for domain in worst[:_MOST_MISTAKES]):
        for mistake in _mistakes(run):
            mistakes.setdefault(mistake.domain, []).append(mistake)

    answers = pd.concat(tables)
    names = sorted({*answers.label, *answers.answer})
    parts = {"All held-out domains": answers} if len(worst) > 1 else {}
    parts |= {name: answers[answers.domain == name] for name in worst[:_MOST_DOMAINS]}
    matrices = {
        title: pd.crosstab(part.label, part.answer).reindex(names, columns=names, fill_value=0)
        for title, part in parts.items()
        if len(names) <= _MOST_CLASSES
    }
    pairs = answers.value_counts(["label", "answer"]).items()
    sizes = answers.label.value_counts()
    commonest = [(label, taken, n / sizes[label]) for (label, taken), n in pairs if label != taken]
    in_turn = list(interleave_longest(*(mistakes.get(domain, []) for domain in worst)))
    surest = sorted(in_turn[:_MOST_MISTAKES], key=lambda mistake: -mistake.confidence)
    return Errors(matrices, commonest[:10], surest)


def _mistakes(run: StoredRun) -> Iterator[Mistake]:
    heldout = run.heldout()
    assert heldout is not None
    shown = zip(heldout.mistakes, heldout.mistake_paths, heldout.thumbnails, strict=True)
    for at, path, jpeg in shown:
        names = heldout.classes[[heldout.label[at], heldout.predicted[at]]]
        yield Mistake(
            source=f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}",
            path=path,
            domain=heldout.domains[heldout.domain[at]],
            label=names[0],
            predicted=names[1],
            confidence=heldout.confidence[at],
        )


def pictures_of(row: Row) -> list[Picture]:
    """Every PNG file of the row's run that has the most."""
    run = max(row.runs, key=lambda run: len(_picture_files(run.folder)))
    where = f"{', '.join(run.record.holdout)} held out, seed {run.record.seed}"
    pictures = []
    for path in _picture_files(run.folder):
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


def _picture_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!.]*.png"))


def _data_address(image: Image.Image, form: str) -> str:
    buffer = io.BytesIO()
    image.save(buffer, form, quality=85)
    return f"data:image/{form};base64,{base64.b64encode(buffer.getvalue()).decode()}"
