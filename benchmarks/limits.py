"""What the input check flags, and what referral gains, with each site held out in turn.

    python benchmarks/limits.py SUITE/*/sample.csv --group-column group --photographs FOLDER \\
        --medical blood,colon --related glaucoma,exudates

A data set is named after its table's folder. The others are its unrelated images, unless
--related names both. Features come from the cache, so only the first run is slow.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

import unseen
from unseen.data.dataset import Dataset
from unseen.data.unlabelled import images_in
from unseen.linear.decision import Decisions
from unseen.model.model import Model
from unseen.runs.evidence import groups_of
from unseen.stats.curves import referral_curve
from unseen.study.planning import make_plan
from unseen.study.run import model_in_memory
from unseen.support.tables import Grid, percent, render

FOREIGN_IMAGES = 100
"""How many are taken from each other data set, and from each source of photographs."""
FLAGGED = ["Unrelated", "Photographs", "Blank or noise", "Held-out site", "Sources"]


def some_of(count: int, most: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(count)[:most])


def as_data(pictures: Sequence[Image.Image]) -> Dataset:
    """Only a data set's features are cached. Its labels play no part."""
    return unseen.load_data(pictures, labels=[str(at % 2) for at in range(len(pictures))])


def photographs(places: Sequence[Path]) -> Dataset:
    listings = map(images_in, places)
    return as_data(
        [each.read(at) for each in listings for at in some_of(len(each.paths), FOREIGN_IMAGES)]
    )


def blanks_and_noise(count: int = 48) -> Dataset:
    """Of other colours, sizes and kinds of noise than the pictures that the check is given."""
    random, pictures = np.random.default_rng(1), []
    for index in range(count):
        side = random.choice([32, 64, 128, 224, 512])
        shape = side, side, random.choice([1, 3])
        colour = random.uniform(0, 255, shape[2])
        values = [
            np.broadcast_to(colour, shape),
            random.uniform(0, 255, shape),
            random.normal(colour, random.uniform(2, 60), shape),
            random.choice([0, 255], shape),
        ][index % 4]
        pixels = np.broadcast_to(values.clip(0, 255), (side, side, 3)).astype(np.uint8)
        pictures.append(Image.fromarray(pixels))
    return as_data(pictures)


def decided(model: Model, data: Dataset, rows: np.ndarray | None = None) -> Decisions:
    return model.decide(model.read_data(data, np.arange(len(data)) if rows is None else rows))


def at_site(
    data: Dataset, site: str, foreign: list[list[Dataset]], asked: argparse.Namespace
) -> list[float]:
    """The shares under `FLAGGED`, and then those that `referral_row` takes."""

    def trained_on(images: Dataset) -> Model:
        settings = dict(setting.split("=", 1) for setting in asked.set)
        plan = make_plan(
            images, asked.method, holdout=[site], preset=asked.preset, overrides=settings
        )
        return model_in_memory(images, plan)

    model, is_held_out = trained_on(data), data.domain.codes == data.domain_index(site)
    flagged = [
        np.mean([decided(model, each).unfamiliar.mean() for each in kind]) for kind in foreign
    ]
    found = decided(model, data, rows := np.flatnonzero(is_held_out))
    is_right = np.array(model.classes)[found.labels] == data.label.text(rows)
    curve = referral_curve(is_right, found.margin, found.refer, found.unfamiliar)
    at_half = np.interp(0.5, curve.referred, curve.error)

    # The sources' rate needs images that the model has not seen, so a second one goes without some.
    groups = groups_of(data)
    of_sources = np.unique(groups[~is_held_out])
    is_aside = np.isin(groups, of_sources[some_of(len(of_sources), -(-len(of_sources) // 5))])
    second = trained_on(data.subset(np.flatnonzero(~is_aside | is_held_out)))
    at_sources = decided(second, data, np.flatnonzero(is_aside & ~is_held_out))
    flagged += [found.unfamiliar.mean(), at_sources.unfamiliar.mean()]
    answered = ~found.refer
    return [*flagged, np.mean(~is_right), at_half, answered.mean(), np.mean(answered & ~is_right)]


def referral_row(error: float, at_half: float, answered: float, wrong: float) -> list[str]:
    return list(map(percent, [error, at_half, answered, wrong / answered if answered else None]))


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", type=Path)
    parser.add_argument("--group-column")
    parser.add_argument("--photographs", nargs="+", type=Path, required=True)
    parser.add_argument("--medical", default="", help="the data sets that are shown photographs")
    parser.add_argument("--related", action="append", default=[], metavar="NAME,NAME")
    parser.add_argument("--only", help="train on these data sets alone")
    parser.add_argument("--method", default="anchored")
    parser.add_argument("--preset")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    asked = parser.parse_args(arguments)

    sets = {
        table.parent.name: unseen.load_data(table, group_column=asked.group_column)
        for table in asked.tables
    }
    samples = {name: data.subset(some_of(len(data), FOREIGN_IMAGES)) for name, data in sets.items()}
    pictures = [photographs(asked.photographs)], [blanks_and_noise()]
    figures, kinds = {}, [set(names.split(",")) for names in asked.related]
    for name in asked.only.split(",") if asked.only else sets:
        related = {name}.union(*(kind for kind in kinds if name in kind))
        foreign = [[samples[other] for other in sets if other not in related], *pictures]
        by_site = [at_site(sets[name], site, foreign, asked) for site in sets[name].domains]
        figures[name] = np.mean(by_site, 0)
        if name not in asked.medical.split(","):
            figures[name][FLAGGED.index("Photographs")] = np.nan
    figures["Mean"] = np.nanmean(list(figures.values()), 0)

    flags, referrals = [], []
    for name, row in figures.items():
        shares = [None if np.isnan(share) else share for share in row[: len(FLAGGED)]]
        flags.append([name, *map(percent, shares)])
        referrals.append([name, *referral_row(*row[len(FLAGGED) :])])
    errors = ["Error on all", "Error on the clearer half", "Answered", "Error among answers"]
    grids = [
        Grid("Images flagged as unfamiliar (%)", ["Data", *FLAGGED], flags),
        Grid("Referral at held-out sites (%)", ["Data", *errors], referrals),
    ]
    print(render(grids, "markdown"))


if __name__ == "__main__":
    main()
