"""Commands in processes of their own, and a method that makes trouble for them on cue."""

import multiprocessing
import os
import signal
import sys
import time
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import cloudpickle
import psutil
from toys import TOY

from unseen import Method, register
from unseen.cli import main
from unseen.deep.tensor_files import load_tensors
from unseen.learners.options import option
from unseen.runs.stored import find_runs

PATIENCE = 300
"""Seconds after which a test calls something a hang."""

# Forked from a server that has done the imports, which take far longer than a toy run.
_WARM = multiprocessing.get_context("forkserver")
_WARM.set_forkserver_preload(
    ["unseen.api.runs", "unseen.cli.app", "torch._dynamo", "scipy.optimize"]
)


class Trouble(Method):
    """ERM, until step `at`. With a `marker` file, only the first process to get there acts."""

    name = "trouble"

    @dataclass(frozen=True)
    class Options:
        action: str = option("none", "A signal to send itself, 'raise', 'dawdle' or 'none'")
        at: int = option(2, "Step")
        marker: str | None = option(None, "File")
        rank: int = option(0, "The process that acts")

    def after_step(self, step):
        options = self.options
        if options.action == "none" or step.team.rank != options.rank:
            return
        if options.action == "dawdle":
            Path(options.marker, str(os.getpid())).touch()
            time.sleep(0.05)
        elif step.index == options.at and _is_first(options.marker):
            if options.action == "raise":
                raise ZeroDivisionError("trouble as ordered")
            signal.raise_signal(signal.Signals[options.action])


def _is_first(marker):
    with suppress(FileExistsError):
        return marker is None or Path(marker).touch(exist_ok=False) is None
    return False


def toy_flags(**settings):
    settings = {**TOY, "eval_every": 2, **settings}
    return ["--preset=scratch", *(f"--set={key}={value}" for key, value in settings.items())]


def results_in(folder):
    """Everything that the runs in `folder` hold, timings aside."""
    return {
        run.folder.relative_to(folder): (
            {**run.result, "seconds": None},
            [{**record, "step_seconds": None} for record in run.metrics()],
            {
                path.name: _digest(load_tensors(path)[0])
                for path in run.folder.glob("[!e]*.safetensors")
            },
            sorted(path.name for path in run.folder.iterdir()),
        )
        for run in find_runs([folder])
    }


def _digest(tensors):
    return {name: zlib.crc32(tensor.numpy().tobytes()) for name, tensor in tensors.items()}


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it hangs"
        time.sleep(0.005)


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Command:
    """`unseen ARGUMENTS`, or a function, with both its streams going to the file `log`."""

    def __init__(self, log, what, *, first=None, **environment):
        self._log = log
        work = cloudpickle.dumps((first, what if callable(what) else [str(a) for a in what]))
        self._process = _WARM.Process(
            target=_enter, args=(log, work, {**os.environ, **environment}), daemon=True
        )
        self._process.start()

    def send(self, number):
        with suppress(ProcessLookupError):
            os.kill(self._process.pid, number)

    def wait(self):
        self._process.join(PATIENCE)
        status = self._process.exitcode
        self._process.kill()
        assert status is not None, f"it hangs: {self.output}"
        return status

    @property
    def output(self):
        return self._log.read_text()


def _enter(log, work, environment):
    # Tests started in the background inherit a Ctrl-C that is ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    multiprocessing.current_process().daemon = False  # so that it may start workers
    os.environ.clear()
    os.environ.update(environment)
    with log.open("w") as file:
        os.dup2(file.fileno(), sys.stdout.fileno())
        os.dup2(file.fileno(), sys.stderr.fileno())
    register(Trouble)
    first, what = cloudpickle.loads(work)
    if first:
        first()
    what() if callable(what) else main(what)
