"""Time and peak memory of work in a process of its own."""

import json
import os
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any

import psutil

_WARM_UP_STEPS = {"cpu": 2, "cuda": 20}


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_mb: float
    unmapped_mb: float
    """The peak without mapped files, where the system tells them apart."""

    def __str__(self) -> str:
        return f"{self.seconds:.4g} s {self.peak_mb:6.0f} MB"


def command(arguments: list[Any], cache: Path, source: Path | None = None) -> Cost:
    """The whole of `python ARGUMENTS`, start-up included. `source` holds another `unseen`."""
    return _watch(arguments, cache, source)[0]


def job(name: str, cache: Path, **arguments: Any) -> Cost:
    """The seconds that a function such as "plain.step" returns, and its process's memory."""
    module, function = name.split(".")
    script = f"import json, sys; from speed.{module} import {function} as f; "
    if module == "ours":  # as every command begins
        script = f"import unseen.support.allocator as a; a.reuse_freed_memory(); {script}"
    script += "print(f(**json.loads(sys.argv[1])))"
    cost, output = _watch(["-c", script, json.dumps(arguments, default=str)], cache)
    return replace(cost, seconds=float(output.splitlines()[-1]))


def seconds_per_step(step: Callable[[], object], steps: int, device: str) -> float:
    import torch

    def run(count: int) -> float:
        for _ in range(count):
            step()
        if device != "cpu":
            torch.accelerator.synchronize()
        return time.perf_counter()

    started = run(_WARM_UP_STEPS["cpu" if device == "cpu" else "cuda"])
    if device != "cpu":  # where waiting for each step would slow it
        return (run(steps) - started) / steps
    return median(end - start for start, end in pairwise([started, *map(run, [1] * steps)]))


def _watch(arguments: list[Any], cache: Path, source: Path | None = None) -> tuple[Cost, str]:
    paths = map(
        str, filter(None, [Path(__file__).parents[1], source, os.environ.get("PYTHONPATH")])
    )
    environment = {**os.environ, "UNSEEN_CACHE": str(cache), "PYTHONPATH": os.pathsep.join(paths)}
    line = [sys.executable, *map(str, arguments)]
    peak = unmapped = 0
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as messages:
        started = time.perf_counter()
        process = psutil.Popen(line, stdout=output, stderr=messages, env=environment)
        while process.poll() is None:
            with suppress(psutil.Error):
                memory = process.memory_info()
                peak = max(peak, memory.rss)
                unmapped = max(unmapped, memory.rss - getattr(memory, "shared", 0))
            time.sleep(0.01)
        seconds = time.perf_counter() - started
        output.seek(0)
        messages.seek(0)
        if process.returncode:
            sys.exit(f"This failed: {' '.join(line)}\n{messages.read()}")
        return Cost(seconds, peak / 1e6, unmapped / 1e6), output.read()
