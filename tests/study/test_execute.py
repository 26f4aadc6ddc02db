import os
import random
import signal
import sys
import time

import pytest
import torch
from commands import Command, Trouble, is_gone, results_in, toy_flags, wait_until
from toys import toy_data, toy_folder, toy_plan

import unseen
from unseen.learners import registry
from unseen.study.auto.shortlist import Shortlist
from unseen.study.execute import Job, execute
from unseen.study.executors import on_local
from unseen.study.executors.base import Workload
from unseen.study.executors.on_local import _in_pool, environment_of
from unseen.support.errors import UserError
from unseen.support.progress import log

DATA = toy_data()


@pytest.fixture(autouse=True)
def _trouble(monkeypatch):
    monkeypatch.setitem(registry._registered, "trouble", Trouble)


def job(folder, recipe="trouble", **options):
    options = {f"trouble.{name}": value for name, value in options.items()}
    plan = toy_plan(recipe, DATA, holdout=["d0"], checkpoint_seconds=0, **options)
    return Job(Shortlist(plan), folder)


def test_a_failed_run_is_listed_and_only_it_is_done_again(tmp_path):
    failing = job(tmp_path / "a", action="raise", marker=str(tmp_path / "raised"))
    jobs = [failing, job(tmp_path / "b")]
    assert execute(DATA, jobs) == {failing.folder: "ZeroDivisionError: trouble as ordered"}
    written = (tmp_path / "b" / "result.json").stat().st_mtime_ns
    assert execute(DATA, jobs) == {}
    assert (tmp_path / "b" / "result.json").stat().st_mtime_ns == written
    assert len(results_in(tmp_path)) == 2


def test_a_mistake_that_fails_every_run_is_raised_as_one(tmp_path):
    plan = toy_plan("poem", DATA, **{"poem.trunk": "layer9"})
    with pytest.raises(UserError, match="layer9"):
        execute(DATA, [Job(Shortlist(plan).with_seed(n), tmp_path / str(n)) for n in (0, 1)])


def test_workers_give_the_results_of_one_process_though_one_is_killed(tmp_path, monkeypatch):
    class Homemade(unseen.Method):
        """No worker can import this."""

        name = "homemade"

        def terms(self, step):
            return {"size": step.features.square().mean()}

    def sweep(folder, **how):
        jobs = [job(folder / "killed", action="SIGKILL", marker=str(tmp_path / "sent"))]
        jobs += [job(folder / "own", "homemade"), job(folder / "poem", "poem")]
        assert execute(DATA, jobs, **how) == {}
        return results_in(folder)

    monkeypatch.setitem(registry._registered, "homemade", Homemade)
    spread = sweep(tmp_path / "spread", workers=2)
    assert (tmp_path / "sent").exists()
    assert spread == sweep(tmp_path / "here")


def test_a_sweep_killed_at_random_moments_ends_as_one_left_alone(tmp_path):
    images, moments = toy_folder(tmp_path / "images"), random.Random(0)

    def start(out):
        flags = ["--methods=groupdro,poem+swad", "--holdout=d0", "--seeds=1"]
        flags += toy_flags(steps=24, bn_batches=2, checkpoint_seconds=0)
        return Command(tmp_path / "log", ["compare", images, f"--out={out}", *flags])

    def written():
        return {path: path.stat().st_mtime_ns for path in out.glob("runs/*/config.json")}

    assert start(tmp_path / "alone").wait() == 0
    out, statuses = tmp_path / "killed", []
    while len(statuses) < 3 and len(list(out.glob("runs/*/result.json"))) < 2:
        before, command = written(), start(out)
        wait_until(lambda before=before: written() != before)
        time.sleep(moments.uniform(0, 0.3))
        command.send(signal.SIGKILL)
        statuses.append(command.wait())
    assert -signal.SIGKILL in statuses
    assert (last := start(out)).wait() == 0, last.output
    assert results_in(out) == results_in(tmp_path / "alone")


def test_workers_take_the_visible_gpus_in_turn(monkeypatch, tmp_path):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")

    def gpus(device):
        workload = Workload(print, [], 1, device, tmp_path)
        return [environment_of(seat, workload)["CUDA_VISIBLE_DEVICES"] for seat in range(3)]

    assert gpus("auto") == ["3", "5", "3"]
    assert gpus("cuda:1") == ["3,5"] * 3


def test_a_job_that_kills_every_worker_fails_alone_and_messages_come_home(tmp_path, monkeypatch):
    def perform(job):
        log.warning("at work on %s", job)
        return os.kill(os.getpid(), signal.SIGKILL) if job == "deadly" else job.upper()

    said = []
    monkeypatch.setattr(log, "handle", lambda record: said.append(record.getMessage()))
    monkeypatch.setattr(on_local, "ATTEMPTS", 2)
    ended = dict(_in_pool(Workload(perform, ["deadly", "a", "b"], 1, "cpu", tmp_path), 2))
    assert "died" in ended.pop(0).cause and ended == {1: "A", 2: "B"}
    assert said.count("at work on deadly") == 2


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_workers_get_to_save_when_their_command_is_stopped_or_killed(tmp_path, signal_number):
    def perform(job):
        try:
            (tmp_path / "begun").touch()
            time.sleep(300)
        except KeyboardInterrupt:
            (tmp_path / f"saved-{os.getpid()}").touch()
            raise

    workload = Workload(perform, [0], 1, "cpu", tmp_path)
    command = Command(tmp_path / "log", lambda: list(_in_pool(workload, 1)))
    wait_until((tmp_path / "begun").exists)
    command.send(signal_number)
    assert command.wait() != 0
    wait_until(lambda: any(is_gone(int(path.name[6:])) for path in tmp_path.glob("saved-*")))


def test_what_cannot_be_sent_to_workers_is_refused(tmp_path):
    with open(os.devnull, "w") as stream, pytest.raises(UserError, match="cannot be sent"):  # noqa: PTH123
        Workload(lambda job: stream, [], 1, "cpu", tmp_path).packed()


@pytest.mark.parametrize(
    ("executor", "message"),
    [
        ("slrum", "Did you mean 'slurm'"),
        ("ray", "'ray' extra"),
        ("slurm", "'slurm' extra"),
        ("ray:adress=here", "Did you mean 'address'"),
        ("ray:gpus=2", "from 0 to 1"),
        ("slurm:time=2h", "number of minutes"),
        ("slurm:partition", "key=value"),
        ("local:gpus=1", "no options"),
    ],
)
def test_a_bad_executor_is_refused_before_the_data_is_read(
    tmp_path, monkeypatch, executor, message
):
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.setitem(sys.modules, "submitit", None)
    with pytest.raises(UserError, match=message):
        unseen.compare(tmp_path / "absent", out=tmp_path / "out", executor=executor)
