"""A few heatmaps of the recommended method: of its mistakes, and of each site's images."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from threading import Lock
from typing import Annotated, NamedTuple

import numpy as np
from more_itertools import interleave_longest, map_reduce, take
from pydantic import BaseModel, StringConstraints

from unseen.data.dataset import Dataset
from unseen.data.intensity import decoded_with
from unseen.encoders.pictures import overlay
from unseen.model.folder import open_model
from unseen.report.scores import Cell
from unseen.runs.stored import StoredRun
from unseen.support.notebook import jpeg_address
from unseen.support.progress import progress
from unseen.targets import TARGETS

SIDE = 288
_FEWEST, _MOST, _OF_A_SITE = 6, 24, 3
_WORK = 7.5e8 * 224**2
"""A model's bytes times its pixels, over all the heatmaps: about two seconds of a laptop."""
_reading = Lock()  # A user's own data set need not be safe to share between threads.

Jpeg = Annotated[str, StringConstraints(pattern="^data:image/jpeg;base64,")]


class Heated(BaseModel):
    path: str
    domain: str
    label: str
    explained: str
    """The wrong answer for a mistake, and otherwise the label."""
    held_out: bool
    output: str = ""
    """For labels and numbers: what the heat speaks for."""
    source: Jpeg


class _Wanted(NamedTuple):
    run: StoredRun
    row: int
    explained: str
    said: str = ""
    """The answer, if it is wrong."""


def heatmaps_of(
    data: Dataset, cells: Mapping[str, Cell], paths: Mapping[int, str], device: str
) -> tuple[list[Heated], list[Heated]]:
    """Of mistakes, and of the sites. `cells` are by held-out site, the worst first."""
    worst = next(iter(cells.values())).run
    size = sum(file.stat().st_size for file in worst.folder.iterdir())
    most = int(np.clip(_WORK // (size * worst.record.settings.image_size**2), _FEWEST, _MOST))
    examples = list(_examples(data, cells))
    mistakes = take(most - min(len(examples), most // 2), _mistakes(data, cells))
    examples = sorted(examples[: most - len(mistakes)], key=lambda e: data.domain.codes[e.row])
    by_run = map_reduce([*mistakes, *examples], lambda each: each.run)
    drawn: dict[_Wanted, Heated] = {}
    # A trained network is large and uses every core, so those are opened one at a time.
    with (
        ThreadPoolExecutor(2 if worst.record.closed_form else 1) as pool,
        progress("Drawing heatmaps", len(mistakes) + len(examples)) as advance,
    ):
        for found in pool.map(
            lambda some: dict(_drawn(data, some, paths, device)), by_run.values()
        ):
            drawn |= found
            advance(len(found))
    return [drawn[each] for each in mistakes], [drawn[each] for each in examples]


def _drawn(
    data: Dataset, wanted: list[_Wanted], paths: Mapping[int, str], device: str
) -> Iterator[tuple[_Wanted, Heated]]:
    """All by one run's model."""
    model = open_model(wanted[0].run.folder, device)
    images = decoded_with(data, model.about.intensity).images
    for each in wanted:
        with _reading:
            image, site = images[each.row], data.domains[data.domain.codes[each.row]]
        heat = model.heatmap(image, model.classes.index(each.explained), cache=True)
        label = model.target.caption(data.outputs, data.truth[each.row])
        output = "a higher number" if data.target == "number" else each.explained
        heated = Heated(
            path=paths[each.row].encode("utf-8", "backslashreplace").decode(),
            domain=site,
            label=label,
            explained=each.said or label,
            output="" if model.target.has_classes else output,
            held_out=site in each.run.record.holdout,
            source=jpeg_address(overlay(image, heat, legend=False), SIDE),
        )
        yield each, heated


def _mistakes(data: Dataset, cells: Mapping[str, Cell]) -> Iterator[_Wanted]:
    """The surest of each held-out site in turn."""

    def of(cell: Cell) -> Iterator[_Wanted]:
        wrong = ~cell.answers.correct
        answers, target = cell.answers, TARGETS[data.target]
        codes = target.explained(answers.predicted, answers.probabilities)
        badness = target.badness(answers, cell.confidence)
        for at in np.flatnonzero(wrong)[np.argsort(-badness[wrong], kind="stable")]:
            said = target.caption(data.outputs, answers.predicted[at])
            yield _Wanted(cell.run, int(cell.rows[at]), data.outputs[codes[at]], said)

    return interleave_longest(*map(of, cells.values()))


def _examples(data: Dataset, cells: Mapping[str, Cell]) -> Iterator[_Wanted]:
    """Images of each site in turn, for a run that trained there: that is where it learns a cue."""
    runs, random = [cell.run for cell in cells.values()], np.random.default_rng(0)
    own = TARGETS[data.target].explained(np.nan_to_num(data.truth), None)

    def of(code: int) -> Iterator[_Wanted]:
        run = next((r for r in runs if data.domains[code] not in r.record.holdout), runs[0])
        is_known = np.isin(data.outputs, run.outcome.classes)[own]
        rows = random.permutation(np.flatnonzero((data.domain.codes == code) & is_known))
        one_of_each = rows[np.unique(data.label.codes[rows], return_index=True)[1]]
        for row in take(_OF_A_SITE, dict.fromkeys([*np.roll(one_of_each, -code), *rows])):
            yield _Wanted(run, int(row), data.outputs[own[row]])

    return interleave_longest(*map(of, range(len(data.domains))))
