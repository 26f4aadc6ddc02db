"""Score methods on every data set in a folder, with each site held out in turn.

    python benchmarks/sites.py SUITE --table sample.csv --group-column group --out runs/suite

Each folder in SUITE is a data set, or holds one as `--table`. No setting changes between them.
The same command continues, and prints balanced accuracy as a Markdown table.
"""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

import unseen
from unseen.data.dataset import Dataset
from unseen.data.images.decode import resize
from unseen.model.export import export_onnx
from unseen.runs.stored import StoredRun
from unseen.support.tables import Grid, markdown


def misnamed(data: Dataset, kind: str, seed: int) -> Dataset:
    """The same classes, described by numbers or by each other's names."""
    random, order = np.random.default_rng(seed), np.arange(len(data.classes))
    while (order == np.sort(order)).all():
        random.shuffle(order)
    names = [str(code) if kind == "numbers" else data.classes[code] for code in order]
    phrases = [name.replace("_", " ") for name in names]
    return replace(data, descriptions=dict(zip(data.classes, phrases, strict=True)))


def agreement(data: Dataset, run: StoredRun, most: int) -> tuple[int, int, int]:
    """Of some held-out images, how many `predict` and the ONNX file label as the run did."""
    import onnxruntime

    model, heldout = unseen.load_model(run), run.heldout()
    assert heldout is not None
    some = np.random.default_rng(0).permutation(len(heldout.row))[:most]
    scored = heldout.classes[heldout.predicted[some]]
    images = [data.images[row] for row in heldout.row[some]]
    path = run.folder / "model.onnx"
    export_onnx(model, path)
    session = onnxruntime.InferenceSession(path)
    name = session.get_inputs()[0].name
    pixels = (resize(image, model.image_size)[None].astype(np.float32) / 255 for image in images)
    exported = [model.classes[session.run(None, {name: each})[0].argmax()] for each in pixels]
    path.unlink()
    return len(some), int((scored == model.predict(images)).sum()), int((scored == exported).sum())


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--table", default="", help="the file to read in each folder")
    parser.add_argument("--group-column")
    parser.add_argument("--methods", default="auto")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--names", choices=["shuffled", "numbers"], help="mislead the text tower")
    parser.add_argument("--shipped", type=int, metavar="N", help="check a model on N images")
    asked = parser.parse_args(arguments)

    folders = sorted(folder for folder in asked.suite.iterdir() if folder.is_dir())
    scores: dict[str, dict[str, float]] = {}
    for folder in folders:
        data = unseen.load_data(folder / asked.table, group_column=asked.group_column)
        comparison = unseen.compare(
            misnamed(data, asked.names, seed=0) if asked.names else data,
            out=asked.out / folder.name,
            methods=asked.methods,
            seeds=asked.seeds,
            settings=dict(setting.split("=", 1) for setting in asked.set),
        )
        by_site = comparison.table.groupby(["method", "holdout"])["balanced_accuracy"].mean()
        for method, mean in by_site.groupby("method").mean().items():
            scores.setdefault(str(method), {})[folder.name] = 100 * mean
        if asked.shipped:
            total, predicted, exported = agreement(data, comparison.runs[-1], asked.shipped)
            print(f"{folder.name}: of {total} labels, predict gave {predicted}, ONNX {exported}")
    names = [folder.name for folder in folders]
    rows = []
    for method, found in scores.items():
        cells = [f"{found[name]:.1f}" if name in found else "" for name in names]
        whole = len(found) == len(names)
        rows.append([method, *cells, f"{np.mean(list(found.values())):.1f}" if whole else ""])
    print(markdown(Grid("", ["Method", *names, "Mean"], rows)))


if __name__ == "__main__":
    main()
