"""Looks inside the recommended model: a few heatmaps, and a map of its features.

They need the images, so a comparison stores them for the reports that are made later.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
from more_itertools import interleave_longest, take
from pydantic import BaseModel, StringConstraints

from unseen.data.dataset import Dataset
from unseen.data.readers.listing import Listing
from unseen.data.splits import sample_of
from unseen.deep.features.cached import frozen_rows
from unseen.deep.gradient_heatmaps import Explainer, overlay
from unseen.deep.training.device import pick_device
from unseen.model.embeddings import embeddings_of
from unseen.model.model import Model, load_beside
from unseen.report.feature_map import FeatureMap, feature_map
from unseen.report.ranking import Ranking
from unseen.report.scores import Cell
from unseen.runs.stored import StoredRun, validated
from unseen.support.errors import UserError
from unseen.support.files import read_versioned, write_text
from unseen.support.notebook import jpeg_address
from unseen.support.progress import log, progress

FORMAT = 1
VIEWS = "views.json"
_FEWEST_HEATMAPS, _MOST_HEATMAPS = 4, 24
_WORK = 7e8 * 224**2
"""Weights times pixels, over all the heatmaps: a few seconds of a laptop."""
_OF_A_SITE = 3
_MAPPED_IMAGES = 300
_SIDE = 288


class Heated(BaseModel):
    path: str
    domain: str
    label: str
    explained: str
    """The wrong answer for a mistake, and otherwise the label."""
    held_out: bool
    source: Annotated[str, StringConstraints(pattern="^data:image/jpeg;base64,")]


class Views(BaseModel):
    format: int = FORMAT
    runs: list[str]
    """The folders of the first seed's runs. The map is of the first, which did worst."""
    fingerprint: str
    method: str
    held_out: list[str]
    mistakes: list[Heated]
    sites: list[Heated]
    features: FeatureMap | None


def store_views(ranking: Ranking, data: Dataset, out: Path, device: str) -> None:
    """Draw them, unless they are there. A failure here must not cost the user the report."""
    row = ranking.best
    scores = row.scores(ranking.metric.measure)
    cells = {name: row.first(name) for name in sorted(row.cells, key=lambda d: scores.get(d, 1))}
    runs = list(dict.fromkeys(cell.run.folder.name for cell in cells.values()))
    if (stored := views_of(ranking)) and stored.runs == runs:
        return
    try:
        views = _draw(data, cells, row.label, runs, device)
    except Exception as error:  # a user's own network can fail in any way in a backward pass
        log.warning("The report has no heatmaps or map of the features: %s", error)
        return
    write_text(out / VIEWS, json.dumps(views.model_dump()) + "\n")


def views_of(ranking: Ranking) -> Views | None:
    """Those that were stored beside this table's runs, if they are of its runs."""
    path = ranking.best.runs[0].folder.absolute().parent.parent / VIEWS
    if not (path.is_file() and is_views_file(path)):
        return None
    try:
        views = validated(Views, read_versioned(path, FORMAT), path)
    except UserError as error:
        log.warning("%s", error)
        return None
    names = {run.folder.name for row in ranking.rows for run in row.runs}
    is_of_these = views.fingerprint == ranking.record.data.fingerprint and names >= set(views.runs)
    return views if is_of_these else None


def is_views_file(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(re.match(rb'\{"format": \d+, "runs": ', file.read(40)))


def _draw(
    data: Dataset, cells: dict[str, Cell], method: str, runs: list[str], device: str
) -> Views:
    worst = next(iter(cells.values())).run
    first = load_beside(worst.folder, None).to(pick_device(device))

    def model_of(run: StoredRun) -> Model:
        return first if run == worst else load_beside(run.folder, first.backbone).to(first.device)

    work = sum(weight.numel() for weight in first.parameters()) * first.image_size**2
    most = int(np.clip(_WORK // work, _FEWEST_HEATMAPS, _MOST_HEATMAPS))
    examples = list(_examples(data, cells, first.classes))
    mistakes = take(most - min(len(examples), most // 2), _mistakes(data, cells))
    examples = sorted(examples[: most - len(mistakes)], key=lambda e: data.domain.codes[e[1]])
    chosen, drawn, explainer = [*mistakes, *examples], {}, None
    with progress("Drawing heatmaps", len(chosen)) as advance:
        for run in dict.fromkeys(run for run, _, _ in chosen):
            # One at a time, since trained backbones share no weights.
            explainer = Explainer(model_of(run), like=explainer)
            for each in chosen:
                if each[0] == run and each[2] in explainer.model.classes:
                    drawn[each] = _heated(explainer, data, *each)
                    advance(1)
    return Views(
        runs=runs,
        fingerprint=data.fingerprint,
        method=method,
        held_out=list(worst.record.holdout),
        mistakes=[drawn[each] for each in mistakes],
        sites=[drawn[each] for each in examples if each in drawn],
        features=_map(first, data, worst.record.settings.most_images),
    )


def _mistakes(data: Dataset, cells: dict[str, Cell]) -> Iterator[tuple[StoredRun, int, str]]:
    """The surest of each held-out domain in turn: the run, the image's row, and the answer."""

    def of(cell: Cell) -> Iterator[tuple[StoredRun, int, str]]:
        wrong = ~cell.answers.correct
        for at in np.flatnonzero(wrong)[np.argsort(-cell.confidence[wrong], kind="stable")]:
            yield cell.run, int(cell.rows[at]), data.classes[cell.answers.predicted[at]]

    return interleave_longest(*map(of, cells.values()))


def _examples(
    data: Dataset, cells: dict[str, Cell], classes: list[str]
) -> Iterator[tuple[StoredRun, int, str]]:
    """Images of each site in turn, for a run that trained there: that is where it learns a cue."""
    runs, random = [cell.run for cell in cells.values()], np.random.default_rng(0)
    known = np.isin(data.label.text(np.arange(len(data))), classes)

    def of(code: int) -> Iterator[tuple[StoredRun, int, str]]:
        run = next((r for r in runs if data.domains[code] not in r.record.holdout), runs[0])
        rows = random.permutation(np.flatnonzero((data.domain.codes == code) & known))
        one_of_each = rows[np.unique(data.label.codes[rows], return_index=True)[1]]
        for row in take(_OF_A_SITE, dict.fromkeys([*np.roll(one_of_each, -code), *rows])):
            yield run, int(row), data.classes[data.label.codes[row]]

    return interleave_longest(*map(of, range(len(data.domains))))


def _heated(
    explainer: Explainer, data: Dataset, run: StoredRun, row: int, explained: str
) -> Heated:
    image, domain = data.images[row], data.domains[data.domain.codes[row]]
    picture = overlay(image, explainer.heatmap(image, explainer.model.classes.index(explained)))
    return Heated(
        path=data.paths[row].encode("utf-8", "backslashreplace").decode(),
        domain=domain,
        label=data.classes[data.label.codes[row]],
        explained=explained,
        held_out=domain in run.record.holdout,
        source=jpeg_address(picture, _SIDE),
    )


def _map(model: Model, data: Dataset, most_images: int | None) -> FeatureMap | None:
    used = np.flatnonzero(sample_of(data, most_images))
    rows = np.random.default_rng(0).permutation(used)[:_MAPPED_IMAGES]
    if model.backbone:
        features = frozen_rows(data, model.backbone, device=model.device, only=rows)[rows]
    else:
        some = data.subset(rows)
        features = embeddings_of(model, Listing("", list(some.paths), images=some.images)).features
    return feature_map(features, data.domain.text(rows), data.label.text(rows))
