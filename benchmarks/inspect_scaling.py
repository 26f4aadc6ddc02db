"""Time and peak memory of `unseen inspect` on a folder, and on ten times as many files.

    python benchmarks/inspect_scaling.py PACS

The larger folder is made of links. Each is decoded like any other file, and nine in ten are then
reported as duplicates, which is the most that the checks can have to hold.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from unseen.data.unlabelled import images_in


def multiply(folder: Path, target: Path, times: int) -> Path:
    for file in map(Path, images_in([folder]).paths):
        place = target / file.relative_to(folder)
        place.parent.mkdir(parents=True, exist_ok=True)
        for copy in range(times):
            place.with_name(f"{copy}-{file.name}").symlink_to(file)
    return target


def measure(folder: Path, cache: Path) -> str:
    command = [sys.executable, "-m", "unseen", "inspect", str(folder), "--json"]
    environment = os.environ | {"UNSEEN_CACHE": str(cache)}
    with tempfile.TemporaryFile() as output:
        started = time.perf_counter()
        child = subprocess.Popen(command, stdout=output, env=environment)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - started
        if status:
            sys.exit(f"unseen inspect failed on {folder}.")
        output.seek(0)
        images = json.load(output)["images"]
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return (
        f"{images:>9,} files {seconds:7.1f} s wall {usage.ru_utime + usage.ru_stime:7.1f} s CPU "
        f"{peak_bytes / 1e6:6.0f} MB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--times", type=int, default=10)
    arguments = parser.parse_args()
    original = arguments.folder.resolve()
    with tempfile.TemporaryDirectory() as scratch:
        larger = multiply(original, Path(scratch, "larger"), arguments.times)
        for folder in (original, larger):
            for state in ("empty cache", "second run"):
                print(f"{state:<12}{measure(folder, Path(scratch, 'cache'))}", flush=True)
    print(f"{os.cpu_count()} cores, load average {os.getloadavg()[1]:.1f}")


if __name__ == "__main__":
    main()
