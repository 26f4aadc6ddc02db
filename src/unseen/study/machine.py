"""Sharing this machine out among runs: the threads of each, and how many go at a time.

Planning a gradient method imports PyTorch. So if it is not imported, every run is a closed-form
head, and this module does not import it either.
"""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import cloudpickle
import psutil

from unseen.data.dataset import Dataset
from unseen.learners.backbone_names import SMALL_CNN
from unseen.learners.settings import Settings
from unseen.runs.plan import Plan
from unseen.study.executors.base import Executor
from unseen.support import threads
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
    if kind_of_device(settings) != "cpu":
        return max(1, cores() // (engine.workers or 1))
    # A small network leaves further threads half idle, so it is better to give each core a run.
    return 1 if settings.frozen or settings.backbone == SMALL_CNN else min(cores(), _MOST_THREADS)


def runs_at_full_speed(settings: Settings, engine: Executor) -> int:
    if (kind := kind_of_device(settings)) == "cpu":
        return cores() // threads_of_a_run(settings, engine)
    any_gpu = kind == "cuda" and ":" not in settings.device
    return sys.modules["torch"].cuda.device_count() if any_gpu else 1


def kind_of_device(settings: Settings) -> str:
    if "torch" not in sys.modules:
        return "cpu"
    from unseen.deep.training.device import pick_device

    return pick_device(settings.device).type


def default_workers(data: Dataset, plans: Sequence[Plan], seconds: float, engine: Executor) -> int:
    """As many as the cores, the memory and `seconds` of work have room for.

    Call it after a rehearsal, when this process holds what a worker would. The user's own code
    stays in this process unless they say otherwise, as it may count on its side effects.
    """
    # A head is solved on all cores, in less time than a worker takes to start.
    if not (plans := [plan for plan in plans if not plan.closed_form]):
        return 1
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
    torch = sys.modules.get("torch")
    return min(torch.get_num_threads(), threads.machine_cores()) if torch else threads.cores()


def free_memory() -> int:
    free = psutil.virtual_memory().available
    for name in _CONTAINER_LIMITS:  # which psutil does not see
        with suppress(OSError, ValueError):
            limit = int((_CONTAINER / name).read_text())
            free = min(free, limit - psutil.Process().memory_info().rss)
    return free


@contextmanager
def using_threads(count: int) -> Iterator[None]:
    if not (torch := sys.modules.get("torch")):
        yield
        return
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
