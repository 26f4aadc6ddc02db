"""Measure labels, grades, numbers and `--per`, and print the tables of docs/targets.md.

    python benchmarks/targets.py scores SUITE --out runs/targets
    python benchmarks/targets.py adapt SUITE --out runs/targets
    python benchmarks/targets.py speed

SUITE holds road_users, retina_grade, crowd and retina_bags, each with a sample.csv.
"""

import argparse
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import unseen
from unseen.linear.adapting.residuals import fit_residuals
from unseen.linear.adapting.site import SiteImages
from unseen.model.folder import open_model
from unseen.support.tables import Grid, markdown, percent

SETS = {"road_users": "labels", "retina_grade": "grade", "crowd": "number"}
LABELS, DRAWS = (10, 20, 60), 20


def compared(suite: Path, out: Path, name: str, **reading: str):
    pooling = {"pool": reading.pop("pool"), "positive": "referable"} if "pool" in reading else {}
    data = unseen.load_data(suite / name / "sample.csv", group_column="group", **reading)
    folder = out / "-".join([name, *pooling.values()][:2])
    return data, unseen.compare(data, methods="auto", seeds=1, out=folder, **pooling)


def scores(suite: Path, out: Path) -> Grid:
    rows = []
    for name, target in SETS.items():
        ranking = compared(suite, out, name, target=target)[1].leading
        for metric in (*ranking.target.metrics, *ranking.target.rates):
            found = metric.shown(*vars(ranking.score(ranking.best, metric)).values())
            is_rate = metric in ranking.target.rates
            constant = "" if is_rate else metric.shown(ranking.guessing(metric))
            rows.append([name, metric.heading, found, constant])
    for pooling in ({}, {"per": "group", "pool": "mean"}, {"per": "group", "pool": "any"}):
        ranking = compared(suite, out, "retina_bags", **pooling)[1].leading
        title = f"retina_bags, {pooling.get('pool', 'each image')}"
        for metric in map(ranking.target.metric_named, ("balanced_accuracy", "auroc")):
            found = metric.shown(*vars(ranking.score(ranking.best, metric)).values())
            rows.append([title, metric.heading, found, percent(ranking.guessing(metric))])
    return Grid("", ["Data", "Metric", "auto", "Best constant"], rows)


def adapt(suite: Path, out: Path) -> Grid:
    """Each draw adapts to some patients of a held-out site, and is scored on the others."""
    rows, random = [], np.random.default_rng(0)
    for name, kind in SETS.items():
        data, comparison = compared(suite, out, name, target=kind)
        found = {count: [] for count in (0, *LABELS)}
        for run in comparison.runs:
            model, site = open_model(run.folder), run.split().test
            target, rule, read = model.target, model.rule, model.read_data(data, site)
            images = SiteImages(model.statistics.whiten(read.features), read.logits)
            truth, groups = target.truth(data, model.classes, site), data.group.codes[site]
            how = target.tilts(rule, len(model.classes)), partial(target.slopes, rule)
            for _ in range(DRAWS):
                order = random.permutation(len(site))
                rest = np.flatnonzero(~np.isin(groups, groups[order[: max(LABELS)]]))
                for count, each in found.items():
                    logits, at = images.logits[rest], order[:count]
                    if count:
                        correction = fit_residuals(images[at], truth[at], groups[at], *how)
                        logits = images[rest].corrected(correction)
                    said = rule.by_logits(logits)
                    answers = target.answers(truth[rest], said.labels, rest, said.probabilities)
                    each.append([metric.measure(answers).value for metric in target.metrics[:3]])
        means = np.array([np.mean(each, 0) for each in found.values()]).T
        for metric, line in zip(target.metrics, means, strict=False):
            rows.append([name, metric.heading, *map(metric.shown, line)])
    return Grid("", ["Data", "Metric", "Before", *(f"{count} labels" for count in LABELS)], rows)


def speed(images: int, side: int, backbone: str) -> Grid:
    """The whole of `train`, with the features in the cache. The pictures are noise."""
    random, rows = np.random.default_rng(0), []
    pixels = random.integers(0, 256, (images, side, side, 3), np.uint8)
    for count in (1, 1, 100):  # The first run fills the cache.
        labels = [
            [f"label {code}" for code in np.flatnonzero(row)]
            for row in random.random((images, count)) < 0.1
        ]
        started = time.process_time()
        with TemporaryDirectory() as folder:
            given = {"labels": labels, "domains": np.arange(images) % 3, "target": "labels"}
            unseen.train(pixels, backbone=backbone, image_size=side, out=folder, **given)
        rows.append([str(count), f"{time.process_time() - started:.1f}"])
    return Grid("", ["Labels", "Processor seconds"], rows[1:])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["scores", "adapt", "speed"])
    parser.add_argument("suite", type=Path, nargs="?")
    parser.add_argument("--out", type=Path, default=Path("runs/targets"))
    parser.add_argument("--images", type=int, default=10_000)
    parser.add_argument("--backbone", default="small-cnn")
    parser.add_argument("--side", type=int, default=16)
    asked = parser.parse_args()
    if asked.what == "speed":
        print(markdown(speed(asked.images, asked.side, asked.backbone)))
    else:
        print(markdown({"scores": scores, "adapt": adapt}[asked.what](asked.suite, asked.out)))
