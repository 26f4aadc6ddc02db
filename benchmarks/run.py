"""Time unseen against plain PyTorch on this machine. docs/performance.md gives the method."""

import argparse
import json
import os
import platform
import tempfile
from importlib.metadata import version
from pathlib import Path

from speed.rows import ROWS, Bench


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)}; all that suit --device")
    add("--data", help="a root/domain/class/image folder, such as PACS; generated if left out")
    add("--weights", choices=["published", "random"], default="published")
    add("--device", default="cpu", help="cpu or cuda")
    add("--images", type=int, default=1000, help="how many images to generate")
    add("--sample", type=int, default=1000, help="images in the -pass and predict rows")
    add("--cpu-time", action="store_true", help="CPU seconds in those rows, for a busy machine")
    add("--image-size", type=int, default=224)
    add("--batch", type=int, help="images in a step (24, or 96 in the gpu row)")
    add("--steps", type=int, help="timed steps (8, or 200 in the gpu row)")
    add("--cnn-steps", type=int, default=2000, help="steps in the rows on digits")
    add("--seeds", type=int, default=3, help="seeds in the compare rows")
    add("--release", type=Path, help="a checkout of another version, for compare-digits")
    add("--json", type=Path, help="also write the results to this file")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"unknown rows {', '.join(sorted(unknown))}; known: {', '.join(ROWS)}")
    if options.cpu_time and not (options.rows and all("-pass" in row for row in options.rows)):
        parser.error("--cpu-time is for the rows feature-pass and siglip-pass alone")
    if "gpu" in options.rows and options.device == "cpu":
        parser.error("the gpu row needs --device cuda")
    if "compare-digits" in options.rows and not options.release:
        parser.error("the compare-digits row needs --release")
    if not options.rows:
        possible = [row for row in ROWS if options.release or row != "compare-digits"]
        options.rows = [row for row in possible if (row == "gpu") == (options.device != "cpu")]
    return options


def main() -> None:
    options = parse()
    report = {
        "format": 1,
        "machine": {"platform": platform.platform(), "cores": os.cpu_count()},
        "versions": {name: version(name) for name in ("unseen", "torch", "onnxruntime")},
        "options": vars(options),
        "rows": {},
    }
    print(f"{'row':15}{'unseen':>24}{'reference':>24}{'ratio':>8}  of times, and the reference")
    with tempfile.TemporaryDirectory(prefix="unseen-speed-") as scratch:
        bench = Bench(options, Path(scratch))
        for name in options.rows:
            row = ROWS[name](bench)
            ours, reference = str(row.ours), str(row.reference)
            print(f"{name:15}{ours:>24}{reference:>24}{row.ratio:8.2f}  {row.note}", flush=True)
            report["rows"][name] = row.as_json()
            if options.json:
                options.json.write_text(json.dumps(report, indent=2, default=str) + "\n")


if __name__ == "__main__":
    main()
