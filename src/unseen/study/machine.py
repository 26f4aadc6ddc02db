"""Sharing this machine out among runs: the threads of each, and how many go at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import cloudpickle
import joblib
import psutil
import torch

from unseen.data.dataset import Dataset
from unseen.deep.backbones.load import SMALL_CNN
from unseen.deep.training.device import pick_device
from unseen.learners.settings import Settings
from unseen.runs.plan import Plan
from unseen.study.executors.base import Executor
from unseen.support.progress import log

SECONDS_TO_START_A_WORKER = 10
_LEAST_SECONDS_OF_A_WORKER = 2 * SECONDS_TO_START_A_WORKER
_MOST_THREADS = 16
_MOST_THREADS_BESIDE_A_CLUSTERS_GPU = 4
_ROOM_TO_GROW = 1.5
_CONTAINER = Path("/sys/fs/cgroup")
_CONTAINER_LIMITS = ("memory.max", "memory/memory.limit_in_bytes")


def threads_of_a_run(settings: Settings, engine: Executor) -> int:
    """On the CPU it decides how sums round, so it must not depend on who does the run."""
    if engine.has_own_gpus:
        return min(cores(), _MOST_THREADS_BESIDE_A_CLUSTERS_GPU)
    if pick_device(settings.device).type != "cpu":
        return max(1, cores() // (engine.workers or 1))
    # A small network leaves further threads half idle, so it is better to give each core a run.
    return 1 if settings.frozen or settings.backbone == SMALL_CNN else min(cores(), _MOST_THREADS)


def runs_at_full_speed(settings: Settings, engine: Executor) -> int:
    device = pick_device(settings.device)
    if device.type == "cpu":
        return cores() // threads_of_a_run(settings, engine)
    return torch.cuda.device_count() if device.type == "cuda" and ":" not in settings.device else 1


def default_workers(data: Dataset, plans: Sequence[Plan], seconds: float, engine: Executor) -> int:
    """As many as the cores, the memory and `seconds` of work have room for.

    Call it after a rehearsal, when this process holds what a worker would. The user's own code
    stays in this process unless they say otherwise, as it may count on its side effects.
    """
    worthwhile = int(seconds // _LEAST_SECONDS_OF_A_WORKER)
    most = min(runs_at_full_speed(plans[0].settings, engine), len(plans), worthwhile)
    if most < 2 or not _can_be_sent(data):
        return 1
    if any(plan.own_code.hashes for plan in plans):
        log.info("Your own code runs in this process. --workers %d would use every core.", most)
        return 1
    each = psutil.Process().memory_info().rss * _ROOM_TO_GROW
    return max(1, min(most, int(free_memory() // each)))


def cores() -> int:
    """Those that `OMP_NUM_THREADS`, the scheduler and a container's quota all allow."""
    return min(torch.get_num_threads(), joblib.cpu_count())


def free_memory() -> int:
    free = psutil.virtual_memory().available
    for name in _CONTAINER_LIMITS:  # which psutil does not see
        with suppress(OSError, ValueError):
            limit = int((_CONTAINER / name).read_text())
            free = min(free, limit - psutil.Process().memory_info().rss)
    return free


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _can_be_sent(data: Dataset) -> bool:
    try:
        cloudpickle.dumps(data, buffer_callback=lambda buffer: None)  # which copies no array
    except Exception:
        return False
    return True
