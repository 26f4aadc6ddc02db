"""Runs as Ray tasks: on the cluster at an address, or else on a private Ray on this machine."""

import logging
import math
import os
import pickle
import signal
import sys
import threading
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stdout
from typing import Any
from unittest.mock import patch

from unseen.study.executors.base import (
    ATTEMPTS,
    SECONDS_TO_SAVE,
    WORKER_ENVIRONMENT,
    Executor,
    Failure,
    Outcomes,
    Workload,
    unpack_once,
)
from unseen.support.errors import Interrupted, UserError, import_extra, unknown_name
from unseen.support.progress import waiting

_OPTIONS = ("address", "gpus")
_FIRST_UNCHECKED_RAY = (2, 62)
"""`loopback_only` relies on Ray's private names. Read its start-up before raising this."""


class RayExecutor(Executor):
    def __init__(self, workers: int | None, options: Mapping[str, str]) -> None:
        super().__init__(workers, options)
        for name in options.keys() - _OPTIONS:
            raise unknown_name("option of the ray executor", name, _OPTIONS)
        self._gpus = _gpu_share(options["gpus"]) if "gpus" in options else None
        address = options.get("address") or os.environ.get("RAY_ADDRESS")
        self._address = None if address == "local" else address
        self._ray = import_extra("ray", "ray", "--executor ray")

    @property
    def is_cluster(self) -> bool:
        return bool(self._address) or self._ray.is_initialized()

    @property
    def has_own_gpus(self) -> bool:
        return bool(self._address and self._gpus)

    def outcomes(self, workload: Workload) -> Outcomes:
        ray, packed = self._ray, workload.packed()
        # Ray prints its notices to standard output, which is for results.
        with redirect_stdout(sys.stderr), self._connected(workload) as is_private:
            resources = self._resources(workload, is_private)
            # A worker is kept for its imports, unless it has used a GPU: CUDA would stay on that
            # one, whichever Ray gave to the next run.
            calls = 1 if resources["num_gpus"] else 0
            task = ray.remote(max_retries=ATTEMPTS - 1, max_calls=calls, **resources)(_perform)
            shared = ray.put(packed)
            waiting, running = deque(enumerate(workload.jobs)), dict[Any, int]()
            try:
                while waiting or running:
                    while waiting and len(running) < (self.workers or len(workload.jobs)):
                        position, job = waiting.popleft()
                        running[task.remote(shared, pickle.dumps(job))] = position
                    for ended in ray.wait(list(running), timeout=1)[0]:
                        yield running.pop(ended), self._outcome(ended)
            finally:
                for reference in running:
                    ray.cancel(reference)  # it arrives as Ctrl-C, on which a run saves itself
                ray.wait(list(running), num_returns=len(running) or 1, timeout=SECONDS_TO_SAVE)

    def _outcome(self, reference: Any) -> Any:
        try:
            return self._ray.get(reference)
        except self._ray.exceptions.RayTaskError as error:
            return Failure(f"A Ray worker could not start the job: {error.cause!r}")
        except self._ray.exceptions.RayError as error:
            first_line = str(error).strip().partition("\n")[0]
            return Failure(f"Ray lost the worker {ATTEMPTS} times: {first_line}")

    def _resources(self, workload: Workload, is_private: bool) -> dict[str, float]:
        """What one run reserves. Ray would wait for ever for more than a node has."""
        nodes = [node["Resources"] for node in self._ray.nodes() if node["Alive"]]
        cores, gpus = (max(node.get(kind, 0) for node in nodes) for kind in ("CPU", "GPU"))
        share = self._gpus
        if share is None:
            share = 1 if gpus and workload.device in ("auto", "cuda") else 0
            if share and is_private:
                share = 1 / math.ceil((self.workers or 1) / gpus)
        elif is_private and share > gpus:
            raise UserError("Ray finds no GPU on this machine. Drop gpus=, or give an address.")
        return {"num_cpus": min(workload.threads, cores or workload.threads), "num_gpus": share}

    @contextmanager
    def _connected(self, workload: Workload) -> Iterator[bool]:
        """Yields whether Ray was started here. One that the program has joined is used as it is."""
        if self._ray.is_initialized():
            yield False
            return
        with ExitStack() as stack:
            stack.callback(self._ray.shutdown)
            with _own_sigterm_handler_kept(), waiting("Connecting to Ray"):
                if self._address:
                    self._join()
                else:
                    stack.enter_context(loopback_only())
                    self._start(workload)
            yield not self._address

    def _join(self) -> None:
        try:
            self._ray.init(self._address, logging_level=logging.ERROR)
        except (OSError, ValueError) as error:
            raise UserError(
                f"Cannot join Ray at {self._address}: {error} Check the address with "
                "`ray status`, or give none to start Ray here."
            ) from error

    def _start(self, workload: Workload) -> None:
        workers = self.workers or max(1, workload.local_gpus)
        self._ray.init(
            "local",
            num_cpus=workers * workload.threads,
            include_dashboard=False,
            logging_level=logging.ERROR,
        )


@contextmanager
def loopback_only() -> Iterator[None]:
    """Keep a Ray that is started inside from listening to, or calling, any other machine.

    Even with the dashboard and usage statistics off, Ray starts a server that asks the cloud
    providers' metadata addresses where it is. Tasks do not need it, and no option leaves it out.
    """
    environment = {
        **WORKER_ENVIRONMENT,
        "RAY_worker_niceness": "0",  # or any other program starves the runs
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, this means 127.0.0.1
    }
    version = import_extra("ray", "ray", "--executor ray").__version__
    refusal = UserError(
        f"unseen cannot keep Ray {version} from calling other machines, so it will not start it. "
        "Install unseen's 'ray' extra, give the address of a running Ray, or use --executor local."
    )
    if tuple(map(int, version.split(".")[:2])) >= _FIRST_UNCHECKED_RAY:
        raise refusal
    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, environment))
        try:
            stack.enter_context(patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False))
            stack.enter_context(
                patch("ray._private.services.start_api_server", return_value=(None, None))
            )
        except (AttributeError, ImportError) as error:
            raise refusal from error
        yield


@contextmanager
def _own_sigterm_handler_kept() -> Iterator[None]:
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if handler is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)


def _gpu_share(text: str) -> float:
    try:
        if 0 <= (share := float(text)) <= 1:
            return share
    except ValueError:
        pass
    raise UserError(f"gpus is the share of a GPU for each run, from 0 to 1, not {text!r}.")


def _perform(packed: bytes, job: bytes) -> Any:
    try:
        return unpack_once(packed)(pickle.loads(job))
    except Interrupted as stop:
        if stop.exit_status != 128 + signal.SIGINT:
            # The node is going down. Ray retries the task of a dead worker, not a cancelled one.
            os._exit(stop.exit_status)
        raise
