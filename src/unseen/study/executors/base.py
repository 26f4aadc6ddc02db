"""What an executor is given, and what it owes."""

import os
import pickle
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import cloudpickle

from unseen.support.errors import UserError

ATTEMPTS = 4
"""How often a job is started, if the process that has it keeps being lost."""
SECONDS_TO_SAVE = 30
"""How long a worker that is told to stop may take over its checkpoint."""
WORKER_ENVIRONMENT = {"OMP_WAIT_POLICY": "PASSIVE"}
"""Threads that spin while they wait would take the cores from the other workers."""


@dataclass(frozen=True)
class Failure:
    cause: str
    is_mistake: bool = False
    """Whether the user's data or settings are to blame."""


Outcomes = Generator[tuple[int, Any]]
"""The position of each job, with what it returned or with a `Failure`."""


@dataclass(frozen=True)
class Workload:
    perform: Callable[[Any], Any]
    """Does one job. It holds the data set, so it is sent to a worker once, not with each job."""
    jobs: Sequence[Any]
    threads: int
    """How many threads a job computes with on the CPU."""
    device: str
    folder: Path
    """On a disk that the workers share, for an executor's own files."""

    @property
    def local_gpus(self) -> int:
        """How many of this machine's GPUs the jobs may share out."""
        # Only PyTorch computes on a GPU, and a command that needs it has imported it by now.
        torch = sys.modules.get("torch")
        return torch.cuda.device_count() if torch and self.device in ("auto", "cuda") else 0

    def packed(self) -> bytes:
        """`perform`, with the classes that the user's program defines, for `unpack`."""
        try:
            perform = cloudpickle.dumps(self.perform)
        except Exception as error:
            raise UserError(
                f"The data set or a method of yours cannot be sent to other processes ({error}). "
                "Define the method in an importable module and give the data as files or arrays, "
                "or use one local worker."
            ) from error
        return pickle.dumps((perform, sys.path, Path.cwd(), os.environ.get("UNSEEN_CACHE")))


def unpack(packed: bytes) -> Callable[[Any], Any]:
    """In a worker: find modules, relative paths and the cache as the command does."""
    perform, search_path, working_folder, cache = pickle.loads(packed)
    sys.path += [entry for entry in search_path if entry not in sys.path]
    with suppress(OSError):  # another machine need not have it
        os.chdir(working_folder)
    if cache:
        os.environ.setdefault("UNSEEN_CACHE", cache)
    return pickle.loads(perform)


unpack_once = lru_cache(maxsize=1)(unpack)
"""For a worker that does one job after another."""


class Executor(ABC):
    def __init__(self, workers: int | None, options: Mapping[str, str]) -> None:
        """Refuse bad options or a missing extra here, so that it happens before any work."""
        self.workers, self.options = workers, dict(options)

    @property
    def is_cluster(self) -> bool:
        """Whether jobs run on other machines, whose cores and disks are not this one's."""
        return False

    @property
    def has_own_gpus(self) -> bool:
        """Whether runs get GPUs elsewhere, so that this machine should not compute for them."""
        return False

    @abstractmethod
    def outcomes(self, workload: Workload) -> Outcomes:
        """Do every job, and yield its position and its outcome as it ends.

        Closing the generator stops the workers.
        """
