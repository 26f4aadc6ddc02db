"""Whether labels repeat with another onnxruntime, and in float32. See `docs/performance.md`.

    pip install --no-deps --target old-runtime onnxruntime==1.22.1
    python benchmarks/repeatability.py TABLE... --runtime old-runtime --out runs/repeat

Each data set's model is trained without its first site, and labels some of that site's images.
"""

import argparse
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import unseen
from unseen.model.folder import open_model
from unseen.study.frozen import encoder_for
from unseen.support.tables import Grid, markdown


def agreement(table: Path, asked: argparse.Namespace) -> list[int]:
    """How many images were labelled, and how many alike by the other runtime and in float32."""
    data, out = unseen.load_data(table, group_column="group"), asked.out / table.parent.name
    run = unseen.train(data, out=out / "model", holdout=data.domains[0])
    rows = np.random.default_rng(0).permutation(np.flatnonzero(data.domain.codes == 0))
    paths, model = [data.paths[row] for row in rows[: asked.images]], open_model(run.folder)
    here = model.classify(paths)
    exact = encoder_for(replace(run.record.settings, feature_pass="exact"))
    in_float32 = replace(model, encoder=exact).classify(paths)
    search = os.pathsep.join([str(asked.runtime), os.environ.get("PYTHONPATH", "")])
    line = [
        sys.executable,
        "-m",
        "unseen",
        "predict",
        run.folder,
        *paths,
        "--out",
        out / "other.csv",
    ]
    subprocess.run(line, env=os.environ | {"PYTHONPATH": search}, check=True)
    other = pd.read_csv(out / "other.csv", dtype={"label": str})
    print(f"Confidence moves by {(here.confidence - other.confidence).abs().max():.1g}", flush=True)
    return [len(paths), *(int((here.label == each.label).sum()) for each in (other, in_float32))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", type=Path)
    parser.add_argument("--runtime", type=Path, required=True, help="holds another onnxruntime")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--images", type=int, default=60)
    asked = parser.parse_args()
    counts = {table.parent.name: agreement(table, asked) for table in asked.tables}
    counts["All"] = np.sum(list(counts.values()), axis=0).tolist()
    rows = [[name, *map(str, found)] for name, found in counts.items()]
    print(markdown(Grid("", ["Data", "Images", "Other runtime", "Float32"], rows)))


if __name__ == "__main__":
    main()
