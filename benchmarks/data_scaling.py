"""How the cost of `inspect` and `evaluate` grows with ten times the images, or the classes.

    python benchmarks/data_scaling.py

The images are 16 px of noise, so that decoding them hides nothing. Each cache starts empty.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

SIZES = {"images": [(10_000, 10), (100_000, 10)], "classes": [(1_800, 300), (18_000, 3_000)]}
TINY = ["--method", "erm", "--preset", "scratch", "--image-size", "16", "--steps", "1"]


def write_images(root: Path, images: int, classes: int) -> Path:
    draws = np.random.default_rng(images)
    for number in range(images):
        folder = root / f"site{number // classes % 2}" / f"class{number % classes}"
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(draws.integers(0, 256, (16, 16, 3), np.uint8)).save(
            folder / f"{number}.bmp"
        )
    return root


def cost(scratch: Path, *arguments: object) -> tuple[float, float]:
    """CPU seconds and peak megabytes."""
    command = [sys.executable, "-m", "unseen", *map(str, arguments)]
    environment = os.environ | {"UNSEEN_CACHE": tempfile.mkdtemp(dir=scratch)}
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed.")
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return usage.ru_utime + usage.ru_stime, peak_bytes / 1e6


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        for images, classes in (size for sizes in SIZES.values() for size in sizes):
            model = scratch / f"model{classes}"
            if not model.exists():
                few = write_images(scratch / f"few{classes}", 4 * classes, classes)
                cost(scratch, "train", few, "--out", model, *TINY)
            data = write_images(scratch / f"data{images}", images, classes)
            for command in (["inspect"], ["evaluate", model]):
                seconds, megabytes = cost(scratch, *command, data)
                print(
                    f"{command[0]:<9}{images:>8,} images {classes:>6,} classes "
                    f"{seconds:6.1f} s CPU {megabytes:6.0f} MB",
                    flush=True,
                )


if __name__ == "__main__":
    main()
