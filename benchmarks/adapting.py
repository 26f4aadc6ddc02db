"""What adapting gains on every data set in a folder, with each site held out in turn.

    python benchmarks/adapting.py SUITE --table sample.csv --larger all.csv --out runs/adapting

It rehearses as `compare --adapt` does, and also with unlabelled images that are mostly or wholly of
one class. It prints balanced accuracy as a Markdown table. With `--cost N` it then times `adapt`
against `predict` on N images of the last data set, each in a process of its own.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean

import numpy as np

import unseen
from unseen.data.dataset import Dataset
from unseen.report.adapting import Adapting
from unseen.stats.metrics import balanced_accuracy
from unseen.study.rehearse_adapting import DRAWS, HeldOutSite, held_out_sites
from unseen.support.files import write_csv
from unseen.support.tables import Grid, markdown

LABELS = (5, 20, 50)
SKEWS = {"80% in one class": 0.8, "all in one class": 1.0}
FEWEST_SKEWED = 5
"""Fewer than `adapt` takes, or a site of 8 images a class could not be tried."""
SMALLEST_SITE = 80
LARGER_SITE = 100


def skewed_gains(site: HeldOutSite, share: float) -> Iterator[float]:
    """Each class dominates in turn, and gives about two thirds of its images."""
    classes = np.unique(site.labels)
    for number in range(-(-DRAWS // len(classes)) * len(classes)):
        order = np.random.default_rng(number).permutation(len(site.labels))
        dominant = site.labels[order] == classes[number % len(classes)]
        most = order[dominant][: dominant.sum() * 2 // 3]
        given = np.concatenate([most, order[~dominant][: round(len(most) * (1 - share) / share)]])
        if len(given) < FEWEST_SKEWED:
            continue
        scored = np.flatnonzero(~np.isin(site.units, site.units[given]))
        before, after = site.before(scored), site.after_unlabelled(given, scored)
        yield balanced_accuracy(after).value - balanced_accuracy(before).value


def figures(data: Dataset, out: Path, method: str, settings: dict[str, int]) -> dict[str, float]:
    comparison = unseen.compare(
        data, out=out, methods=method, seeds=1, settings=settings, adapt=[0, *LABELS]
    )
    adapting = Adapting.shown_for(comparison.leading)
    assert adapting is not None
    found = {"Not adapted": fmean(adapting.unadapted.values())}
    found |= {f"{n} labels": adapting.mean(n) for n in LABELS if adapting.by_count[n]}
    found["Unlabelled, gain"] = adapting.gain(0)
    sites = [site for run in comparison.runs for _, site in held_out_sites(data, run, "auto")]
    for name, share in SKEWS.items():
        if gains := [fmean(each) for site in sites if (each := list(skewed_gains(site, share)))]:
            found[f"The same, {name}"] = fmean(gains)
    return found


def processor_seconds(*arguments: object) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "unseen", *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def cost(data: Dataset, model: Path, count: int) -> str:
    rows = np.random.default_rng(0).permutation(len(data))[:count]
    with tempfile.TemporaryDirectory(dir=model.parent.parent) as scratch:
        table, folder = Path(scratch, "images.csv"), Path(scratch)
        lines = zip((data.paths[row] for row in rows), data.label.text(rows), strict=True)
        write_csv(table, [("path", "label"), *lines])
        predict = processor_seconds("predict", model, table)
        labelled = processor_seconds("adapt", model, table, "--out", folder / "a")
        unlabelled = processor_seconds("adapt", model, table, "--unlabelled", "--out", folder / "b")
    return (
        f"On {len(rows)} images, predict took {predict:.1f} processor seconds. adapt took "
        f"{labelled / predict:.2f} times that with labels, and {unlabelled / predict:.2f} without."
    )


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--table", default="", help="the file to read in each folder")
    parser.add_argument("--larger", help=f"read {LARGER_SITE} a site from this, if sites are small")
    parser.add_argument("--group-column")
    parser.add_argument("--method", default="auto")
    parser.add_argument("--cost", type=int, metavar="N")
    asked = parser.parse_args(arguments)

    columns = {}
    for folder in sorted(folder for folder in asked.suite.iterdir() if folder.is_dir()):
        data, settings = unseen.load_data(folder / asked.table, group_column=asked.group_column), {}
        if asked.larger and data.counts().sum(1).min() < SMALLEST_SITE:
            data = unseen.load_data(folder / asked.larger, group_column=asked.group_column)
            settings = {"most_images": LARGER_SITE}
        columns[folder.name] = figures(data, asked.out / folder.name, asked.method, settings)
    rows = []
    for name in dict.fromkeys(name for column in columns.values() for name in column):
        scores = [column.get(name, np.nan) for column in columns.values()]
        rows.append([name, *(f"{100 * score:.1f}" for score in [*scores, fmean(scores)])])
    print(markdown(Grid("", ["The site gives", *columns, "Mean"], rows)))
    if asked.cost:
        print(cost(data, min((asked.out / folder.name / "runs").iterdir()), asked.cost))


if __name__ == "__main__":
    main()
