"""What the default model costs a site, beside an earlier release. See `docs/performance.md`.

    python benchmarks/site_costs.py TABLE --release CHECKOUT --out runs/costs

Times are CPU seconds of whole commands, so that a busy machine changes them little.
"""

import argparse
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

import pandas as pd

from unseen.support.tables import Grid, markdown


@dataclass(frozen=True)
class Release:
    source: Path
    out: Path

    def run(self, *arguments: object, cache: str = "cache") -> tuple[float, float]:
        """A command's CPU seconds and peak megabytes."""
        places = {"PYTHONPATH": str(self.source), "UNSEEN_CACHE": str(self.out / cache)}
        line = [sys.executable, "-m", "unseen", *map(str, arguments)]
        with (self.out / "log.txt").open("a") as log:
            process = subprocess.Popen(line, env=os.environ | places, stdout=log, stderr=log)
            _, status, used = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"This failed: {' '.join(line)}. See {log.name}.")
        return used.ru_utime + used.ru_stime, used.ru_maxrss / 1000

    def predict(self, model: Path, images: list[Path], name: str) -> tuple[float, float]:
        """With no features in the cache. 0.1.0 keeps its graphs there, and those stay."""
        for values in (self.out / "predicting").glob("features/*/values"):
            values.unlink()
        return self.run("predict", model, *images, "--out", self.out / name, cache="predicting")


def figures(release: Release, table: Path, images: list[Path]) -> list[str]:
    release.out.mkdir(parents=True, exist_ok=True)
    model, reading = release.out / "model", [table, "--group-column", "group"]
    release.run("train", *reading, "--out", model)
    size = sum(file.stat().st_size for file in model.iterdir() if file.is_file())
    release.predict(model, images[:1], "one.csv")
    one, peak = min(release.predict(model, images[:1], "one.csv") for _ in range(2))
    many, _ = release.predict(model, images, "many.csv")
    fresh = (mkdtemp(dir=release.out) for _ in range(2))
    *_, (warm, _) = (
        release.run("compare", *reading, "--methods", "auto", "--out", f) for f in fresh
    )
    rates = len(images) / many, (len(images) - 1) / (many - one)
    return [f"{size / 1e6:.0f}", f"{one:.2f}", f"{peak:.0f}", *(f"{v:.1f}" for v in (*rates, warm))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="a CSV with path, label, domain and group")
    parser.add_argument("--release", type=Path, required=True, help="a checkout of unseen")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--images", type=int, default=200)
    asked = parser.parse_args()
    paths = pd.read_csv(asked.table)["path"].sample(asked.images, random_state=0)
    images = [asked.table.parent / path for path in paths]
    old = Release(asked.release.absolute() / "src", asked.out / "release")
    new = Release(Path(__file__).absolute().parents[1] / "src", asked.out / "now")
    names = [
        "Model folder, MB",
        "Predicting one image, CPU seconds",
        "Its peak memory, MB",
        f"Images per CPU second, of {len(images)}",
        "The same without start-up",
        "Comparing with --methods auto and a warm cache, CPU seconds",
    ]
    columns = [figures(release, asked.table, images) for release in (old, new)]
    rows = [list(row) for row in zip(names, *columns, strict=True)]
    print(markdown(Grid("", ["", "The release", "Now"], rows)), flush=True)
    new.predict(old.out / "model", images, "of-the-release.csv")
    then, now = pd.read_csv(old.out / "many.csv"), pd.read_csv(new.out / "of-the-release.csv")
    same, apart = (then.label == now.label).sum(), (then.confidence - now.confidence).abs().max()
    print(
        f"The release's model keeps {same} of {len(now)} labels; confidence moves by {apart:.1g}."
    )


if __name__ == "__main__":
    main()
