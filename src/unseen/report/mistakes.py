"""What the report shows of single runs: confusions, mistakes and the methods' own pictures."""

import base64
import io
from collections import Counter
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

import numpy as np
from PIL import Image

from unseen.report.scores import Row
from unseen.support.progress import log

_MOST_CLASSES = 20
_MOST_DOMAINS = 8
_MOST_MISTAKES = 24
_PICTURE_SIDE = 1400
_PICTURE_BYTES = 300_000


@dataclass(frozen=True)
class Confusion:
    title: str
    classes: list[str]
    shares: list[list[float] | None]
    """For each true class, the share given each answer; None if it has no image."""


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
    matrices: list[Confusion]
    """All domains together, then the worst ones; none where there are too many classes."""
    commonest: list[tuple[str, str, float]]
    """True class, answer, and the share of that class's images."""
    mistakes: list[Mistake]


@dataclass(frozen=True)
class Picture:
    caption: str
    source: str


def errors_of(row: Row) -> Errors:
    pairs: dict[str, Counter[tuple[str, str]]] = {domain: Counter() for domain in row.cells}
    mistakes: dict[str, list[Mistake]] = {}
    scores = row.scores()
    worst = sorted(scores, key=scores.__getitem__)
    for run in row.runs:
        if (heldout := run.heldout()) is None:
            continue
        classes, domains = heldout.classes.tolist(), heldout.domains.tolist()
        shape = (len(domains), len(classes), len(classes))
        codes = np.ravel_multi_index((heldout.domain, heldout.label, heldout.predicted), shape)
        found, counts = np.unique(codes, return_counts=True)
        for domain, label, answer, count in zip(
            *np.unravel_index(found, shape), counts, strict=True
        ):
            pairs[domains[domain]][classes[label], classes[answer]] += int(count)
        # One run for each domain, as seeds mostly repeat each other's mistakes.
        fresh = set(worst[:_MOST_MISTAKES]) - set(mistakes)
        shown = zip(heldout.mistakes, heldout.mistake_paths, heldout.thumbnails, strict=True)
        for at, path, pixels in shown:
            if (name := domains[heldout.domain[at]]) in fresh:
                answers = classes[heldout.label[at]], classes[heldout.predicted[at]]
                source = _data_address(Image.fromarray(pixels), "jpeg")
                mistake = Mistake(source, str(path), name, *answers, float(heldout.confidence[at]))
                mistakes.setdefault(name, []).append(mistake)

    overall: Counter[tuple[str, str]] = Counter()
    for counter in pairs.values():
        overall.update(counter)
    names = sorted({name for pair in overall for name in pair})
    matrices = []
    if len(names) <= _MOST_CLASSES:
        matrices = [_confusion(domain, pairs[domain], names) for domain in worst[:_MOST_DOMAINS]]
        if len(worst) > 1:
            matrices.insert(0, _confusion("All held-out domains", overall, names))
    in_turn = [m for rank in zip_longest(*(mistakes.get(d, []) for d in worst)) for m in rank if m]
    surest = sorted(in_turn[:_MOST_MISTAKES], key=lambda mistake: -mistake.confidence)
    return Errors(matrices, _commonest(overall), surest)


def pictures_of(row: Row) -> list[Picture]:
    """Every PNG file of the row's run that has the most."""
    run = max(row.runs, key=lambda run: len(_picture_files(run.folder)))
    where = f"{', '.join(run.config['holdout'])} held out, seed {run.config['seed']}"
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
    return sorted(path for path in folder.glob("*.png") if not path.name.startswith("."))


def _data_address(image: Image.Image, form: str) -> str:
    buffer = io.BytesIO()
    image.save(buffer, form, quality=85)
    return f"data:image/{form};base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _confusion(title: str, pairs: Counter[tuple[str, str]], classes: list[str]) -> Confusion:
    counts = [[pairs[label, answer] for answer in classes] for label in classes]
    shares = [[count / sum(line) for count in line] if any(line) else None for line in counts]
    return Confusion(title, classes, shares)


def _commonest(pairs: Counter[tuple[str, str]], most: int = 10) -> list[tuple[str, str, float]]:
    totals: Counter[str] = Counter()
    for (label, _), count in pairs.items():
        totals[label] += count
    wrong = [(pair, count) for pair, count in pairs.most_common() if pair[0] != pair[1]]
    return [(label, answer, count / totals[label]) for (label, answer), count in wrong[:most]]
