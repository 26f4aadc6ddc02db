"""Accuracy and cost of each view, with each site held out in turn. `docs/views.md` has the results.

    python benchmarks/views.py TABLE... --out runs/views [--views square,auto]
    python benchmarks/views.py TABLE... --out runs/views --marks

With --marks, CSV files with `path` and `domain` supply photographs. Three sites give 45 each,
resized to 1600×900, and half of those get a 24-pixel mark at a random place.
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

import unseen
from unseen.data.dataset import Dataset
from unseen.runs.stored import StoredRun
from unseen.study.frozen import encoder_for
from unseen.support.tables import Grid, markdown

SIZE, MARK, PHOTOGRAPHS, SITES, TIMED = (1600, 900), 24, 45, 3, 6
MARKS = ("red square", "yellow ring", "white cross", "dark disc")


def draw_mark(photograph: Image.Image, kind: str, random: np.random.Generator) -> None:
    left, top = random.integers(np.array(SIZE) - MARK).tolist()
    right, bottom, draw = left + MARK - 1, top + MARK - 1, ImageDraw.Draw(photograph)
    if kind == "red square":
        draw.rectangle([left, top, right, bottom], "red")
    elif kind == "yellow ring":
        draw.ellipse([left, top, right, bottom], outline="gold", width=4)
    elif kind == "white cross":
        draw.line([left, top, right, bottom], "white", 4)
        draw.line([right, top, left, bottom], "white", 4)
    else:
        draw.ellipse([left, top, right, bottom], (15, 15, 15))


def marked(tables: list[Path], out: Path) -> Iterator[tuple[str, Dataset]]:
    sites = [
        (str(site), [table.parent / path for path in rows["path"]])
        for table in tables
        for site, rows in pd.read_csv(table).groupby("domain")
    ]
    for kind in MARKS:
        for site, paths in sites[:SITES]:
            rows = np.random.default_rng(7).permutation(len(paths))[:PHOTOGRAPHS].tolist()
            for number, row in enumerate(rows):
                photograph = unseen.read_image(paths[row]).resize(SIZE, Image.Resampling.BICUBIC)
                if number % 2:
                    draw_mark(photograph, kind, np.random.default_rng([row, number]))
                folder = out / "images" / kind / site / str(number % 2)
                folder.mkdir(parents=True, exist_ok=True)
                photograph.save(folder / f"{number}.jpg", quality=92)
        yield kind, unseen.load_data(out / "images" / kind)


def scores_of(run: StoredRun) -> tuple[float, float]:
    """Balanced accuracy and, for two classes, AUROC."""
    held = run.heldout()
    assert held is not None
    balanced = balanced_accuracy_score(held.label, held.predicted)
    if len(held.classes) != 2:
        return balanced, np.nan
    return balanced, roc_auc_score(held.label, held.logits[:, 1] - held.logits[:, 0])


def seconds_an_image(data: Dataset, run: StoredRun) -> float:
    """Of one core, to decode an image and compute its features in training."""
    encoder = encoder_for(run.record.settings)
    encoder.features([encoder.inputs(data.images[0])])
    started = time.process_time()
    for row in np.linspace(0, len(data) - 1, TIMED, dtype=int).tolist():
        encoder.features([encoder.inputs(data.images[row])])
    return (time.process_time() - started) / TIMED


def measure(name: str, data: Dataset, view: str, out: Path) -> list[str]:
    runs = [
        unseen.train(data, out=out / f"{name}.{view}.{number}", holdout=site, view=view)
        for number, site in enumerate(data.domains)
    ]
    by_view = {run.record.settings.view: run for run in runs}
    balanced, auroc = 100 * np.mean(list(map(scores_of, runs)), axis=0)
    seconds = (f"{seconds_an_image(data, run):.2f}" for run in by_view.values())
    auroc_text = "" if np.isnan(auroc) else f"{auroc:.1f}"
    return [name, view, ", ".join(by_view), f"{balanced:.1f}", auroc_text, ", ".join(seconds)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--views", default="square,whole,auto")
    parser.add_argument("--group-column")
    parser.add_argument("--marks", action="store_true")
    asked = parser.parse_args()
    tables = (
        (
            (path if path.is_dir() else path.parent).name,
            unseen.load_data(path, group_column=asked.group_column),
        )
        for path in asked.tables
    )
    tasks = marked(asked.tables, asked.out) if asked.marks else tables
    rows = []
    for name, data in tasks:
        for view in asked.views.split(","):
            rows.append(measure(name, data, view, asked.out))
            print(*rows[-1], sep=" | ", flush=True)
    header = ["Data", "Asked", "Used", "Balanced accuracy", "AUROC", "Core-seconds an image"]
    print(markdown(Grid("", header, rows)))


if __name__ == "__main__":
    main()
