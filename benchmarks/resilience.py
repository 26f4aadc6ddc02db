"""Whether sweeps and runs come through faults unchanged. `docs/clusters.md` has the results.

python benchmarks/resilience.py kills | ray | slurm | memory
python benchmarks/resilience.py shards --data TABLE
"""

import argparse
import multiprocessing
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.process import BaseProcess
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

import unseen
from unseen.data.dataset import Dataset
from unseen.deep.core import Step
from unseen.deep.tensor_files import load_tensors
from unseen.model.folder import open_model
from unseen.runs.stored import CHECKPOINT, METRICS, RESULT, find_runs

SETTINGS = {"image_size": 16, "batch_size": 4, "device": "cpu", "bn_batches": 2}


def noisy_bars() -> Dataset:
    """Hard enough that accuracies differ between runs."""
    generator = np.random.default_rng(0)
    labels, domains = np.arange(360) % 3, np.arange(360) // 120
    images = generator.uniform(0, 200, (360, 16, 16, 3))
    for image, label, domain in zip(images, labels, domains, strict=True):
        image[5 * label : 5 * label + 5] += 14
        image[..., domain] *= 0.7
    return unseen.load_data(images.astype(np.uint8), labels=labels, domains=domains)


def sweep(out: Path, settings: dict, **arguments: object) -> None:
    arguments = {"methods": "erm,groupdro,poem+swad", "holdout": "0", "seeds": 2, **arguments}
    settings = SETTINGS | settings
    comparison = unseen.compare(
        noisy_bars(), out=out, preset="scratch", settings=settings, **arguments
    )
    if comparison.failures:
        sys.exit(f"Runs failed: {comparison.failures}")


def contents(out: Path) -> dict:
    """Each run's scores, curves, weights and file names, and the table, without timings."""
    table = pd.read_csv(out / "results.csv").drop(columns="seconds")
    return {"table": table.to_csv(index=False).splitlines()} | {
        run.folder.name: (
            run.result | {"seconds": None},
            [record | {"step_seconds": None} for record in run.metrics()],
            {
                (file.name, name): zlib.crc32(weights.numpy().tobytes())
                for file in run.folder.glob("*.safetensors")
                for name, weights in load_tensors(file)[0].items()
            },
            sorted(path.name for path in run.folder.iterdir()),
        )
        for run in find_runs([out])
    }


def require_equal(alone: Path, disturbed: Path) -> None:
    expected, found = contents(alone), contents(disturbed)
    print(*found["table"], sep="\n")
    if differing := [name for name in expected if found.get(name) != expected[name]]:
        sys.exit(f"DIFFERENT: {differing}")
    print(f"All {len(expected) - 1} runs equal the undisturbed ones, bit for bit.")


def wait_until(condition: Callable[[], object]) -> None:
    while not condition():
        time.sleep(0.03)


def count(out: Path, name: str) -> int:
    return len(list(out.glob(f"runs/*/{name}")))


def let_work(process: BaseProcess, seconds: float) -> None:
    """Wait in the process's own CPU time, so that other load does not move the kills."""
    with suppress(psutil.NoSuchProcess):
        watched = psutil.Process(process.pid)
        until = watched.cpu_times().user + seconds
        wait_until(lambda: not process.is_alive() or watched.cpu_times().user >= until)


def kills(root: Path) -> None:
    """SIGKILL a sweep 50 times. Each start is forked, as imports would take up most moments."""
    warm = multiprocessing.get_context("forkserver")
    warm.set_forkserver_preload(["unseen.api.runs", "torch._dynamo", "scipy.optimize"])
    settings, moments = {"steps": 100, "checkpoint_seconds": 0.1}, random.Random(0)
    sweep(root / "warm-up", {"steps": 1}, seeds=1)
    started = time.process_time()
    sweep(root / "alone", settings)
    seconds, out, interrupted = time.process_time() - started, root / "killed", set()

    def begun() -> set[int]:
        return {path.stat().st_mtime_ns for path in out.glob("runs/*/config.json")}

    for number in range(50):
        before, process = begun(), warm.Process(target=sweep, args=(out, settings))
        process.start()
        if number % 10:  # the other kills fall among the checks and the rehearsal
            wait_until(lambda was=before, it=process: begun() != was or not it.is_alive())
        work_left = seconds * (5.5 - count(out, RESULT)) / 6
        let_work(process, moments.uniform(0, 1.8 * work_left / (53 - number)))
        process.kill()
        process.join()
        if process.exitcode != -signal.SIGKILL:
            sys.exit(f"The sweep ended by itself before kill {number + 1}.")
        interrupted |= {path.parent for path in out.glob(f"runs/*/{CHECKPOINT}")}
    print(f"50 kills interrupted {len(interrupted)} runs; {count(out, RESULT)} had finished.")
    sweep(out, settings)
    require_equal(root / "alone", out)


def on_ray(root: Path) -> None:
    """Two nodes on loopback. The second is killed once half of the runs have finished."""
    import ray
    from ray.cluster_utils import Cluster

    from unseen.study.executors.on_ray import loopback_only

    settings, out = {"steps": 60, "checkpoint_seconds": 0.1}, root / "ray"
    runs = {"methods": "erm,groupdro,coral", "seeds": 4}
    with loopback_only(), ThreadPoolExecutor() as threads:
        cluster = Cluster(True, head_node_args={"num_cpus": 1, "include_dashboard": False})
        try:
            choice = f"ray:address={cluster.address}"
            sweeping = threads.submit(sweep, out, settings, executor=choice, **runs)
            # Added earlier, the doomed node might be the one that the command attaches to.
            wait_until(lambda: ray.is_initialized() or sweeping.done())
            second = cluster.add_node(num_cpus=1, wait=False)
            wait_until(
                lambda: sweeping.done() or (count(out, RESULT) >= 6 and count(out, CHECKPOINT) == 2)
            )
            if sweeping.done():
                sys.exit(f"The sweep ended too early to stop a node: {sweeping.exception()}")
            print(f"Killing a node, with {count(out, RESULT)} runs finished and 2 under way.")
            raylet = psutil.Process(second.all_processes["raylet"][0].process.pid)
            for process in (*raylet.children(recursive=True), raylet):
                process.kill()
            sweeping.result()
        finally:
            cluster.shutdown()
    sweep(root / "alone", settings, **runs)
    require_equal(root / "alone", out)


def shards(root: Path, data: str) -> None:
    """The default model's feature pass on a private Ray, with a busy worker killed each time."""
    features, on_ray = root / "cache" / "features", {"executor": "ray", "workers": 2}

    def kill_a_busy_worker(ended: threading.Event) -> bool:
        while not ended.wait(0.2):
            for process in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    if "ray::_perform" in process.cmdline() and process.cpu_times().user > 2:
                        process.kill()
                        return True
        return False

    def train(out: Path, **how: object) -> np.ndarray:
        return open_model(unseen.train(data, out=out, **how)).head.weight

    def embed(out: Path, **how: object) -> np.ndarray:
        return unseen.embed(root / "train", data, **how).features

    def compare(out: Path, **how: object) -> np.ndarray:
        unseen.compare(data, out=out, methods="auto", seeds=1, **how)
        return np.stack([open_model(run).head.weight for run in find_runs([out])])

    alone = {work: work(root / work.__name__) for work in (train, embed, compare)}
    for work, expected in alone.items():
        shutil.rmtree(features)
        with ThreadPoolExecutor() as threads:
            killed = threads.submit(kill_a_busy_worker, ended := threading.Event())
            try:
                found = work(root / f"{work.__name__}-on-ray", **on_ray)
            finally:
                ended.set()
        if not killed.result():
            sys.exit("No worker was busy for long enough to be killed. Give more images.")
        if not np.array_equal(found, expected):
            sys.exit(f"DIFFERENT: {work.__name__}, by {np.abs(found - expected).max():g}")
        print(f"{work.__name__} lost a worker, and equals one process's result, bit for bit.")


def on_slurm(root: Path) -> None:
    """On the Slurm that sbatch reaches: one run is requeued, and one told that its time is up."""
    settings, out = {"steps": 400}, root / "slurm"
    runs = {"methods": "erm,groupdro", "seeds": 1}
    sweep(root / "alone", settings, **runs)

    def disturb(method: str, task: int, *command: str) -> None:
        wait_until(lambda: any(p.stat().st_size for p in out.glob(f"runs/{method}.*/{METRICS}")))
        (log,) = out.glob(f"runs/slurm-*/*_{task}_0_log.out")
        subprocess.run([*command, log.name.removesuffix("_0_log.out")], check=True)
        wait_until(lambda: list(out.glob(f"runs/{method}.*/{CHECKPOINT}")))
        print(f"After `{' '.join(command)}`, {method} saved a checkpoint.")

    for order in (("erm", 0, "scontrol", "requeue"), ("groupdro", 1, "scancel", "--signal=USR2")):
        threading.Thread(target=disturb, args=order, daemon=True).start()
    sweep(out, settings, executor="slurm:time=30", **runs)
    require_equal(root / "alone", out)


def memory(root: Path) -> None:
    """Resident memory along one run, with evaluations and checkpoints."""
    process, steps = psutil.Process(), 20_000

    @unseen.register
    class Gauge(unseen.Method):
        name = "gauge"

        def after_step(self, step: Step) -> None:
            if (step.index + 1) % (steps // 10) == 0:
                print(f"step {step.index + 1}: {process.memory_info().rss / 2**20:.1f} MiB")

    settings = SETTINGS | {"steps": steps, "image_size": 8, "batch_size": 2, "eval_every": 200}
    unseen.train(
        noisy_bars(),
        out=root / "run",
        method="groupdro+sma+gauge",
        holdout="0",
        preset="scratch",
        settings=settings | {"checkpoint_seconds": 5},
    )


if __name__ == "__main__":
    checks = {"kills": kills, "ray": on_ray, "slurm": on_slurm, "memory": memory}
    checks["shards"] = lambda root: shards(root, flags.data)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=checks)
    parser.add_argument("--under", type=Path, help="A folder that Slurm's nodes share")
    parser.add_argument("--data", help="For shards: over 100 images, of two sites or more")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=flags.under) as folder:
        os.environ["UNSEEN_CACHE"] = str(Path(folder, "cache").absolute())
        checks[flags.check](Path(folder))
