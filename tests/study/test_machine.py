"""How many workers a comparison takes when it is not told."""

import threading
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from commands import Trouble
from toys import TOY, toy_data, toy_plan

import unseen
from unseen.learners import registry
from unseen.study import machine, time_estimate
from unseen.study.executors import executor_for, on_local

DATA, LOCAL, GB = toy_data(), executor_for("local", None), 1 << 30
SMALL = toy_plan("erm", DATA)
HEAD = replace(SMALL, recipe="lda")
LARGE = replace(SMALL, settings=replace(SMALL.settings, backbone="timm/resnet18"))


@pytest.fixture
def pretend(monkeypatch, tmp_path):
    def pretend(cores=8, free=64, quota=99, container="max"):
        monkeypatch.setattr(torch, "get_num_threads", lambda: cores)
        monkeypatch.setattr(machine.threads, "machine_cores", lambda: quota)
        memory = SimpleNamespace(available=free * GB, rss=2 * GB)
        monkeypatch.setattr(machine.psutil, "virtual_memory", lambda: memory)
        monkeypatch.setattr(machine.psutil.Process, "memory_info", lambda self: memory)
        monkeypatch.setattr(machine, "_CONTAINER", tmp_path)
        (tmp_path / "memory.max").write_text(f"{container}\n")

    return pretend


@pytest.mark.parametrize(
    ("found", "plans", "seconds", "workers"),
    [
        ({}, [SMALL] * 20, 3600, 8),
        ({}, [SMALL] * 3, 3600, 3),
        ({}, [SMALL] * 20, 30, 1),
        ({"quota": 2}, [SMALL] * 20, 3600, 2),
        ({"free": 10}, [SMALL] * 20, 3600, 3),
        ({"free": 1}, [SMALL] * 20, 3600, 1),
        ({"container": 8 * GB}, [SMALL] * 20, 3600, 2),
        ({}, [LARGE] * 20, 3600, 1),
        ({"cores": 64}, [LARGE] * 20, 3600, 4),
        ({}, [HEAD] * 20, 3600, 1),
        ({}, [HEAD] * 20 + [SMALL] * 2, 3600, 2),
    ],
)
def test_workers_fit_the_cores_the_memory_and_the_work(pretend, found, plans, seconds, workers):
    pretend(**found)
    assert machine.default_workers(DATA, plans, seconds, LOCAL) == workers


def test_own_code_and_data_that_cannot_be_sent_stay_in_this_process(pretend, monkeypatch):
    monkeypatch.setitem(registry._registered, "trouble", Trouble)
    pretend()
    assert machine.default_workers(DATA, [SMALL, toy_plan("trouble", DATA)], 3600, LOCAL) == 1
    locked = replace(DATA, images=threading.Lock())
    assert machine.default_workers(locked, [SMALL] * 2, 3600, LOCAL) == 1


@pytest.mark.parametrize("plan", [SMALL, LARGE])
def test_threads_do_not_depend_on_workers(pretend, plan):
    pretend()
    engines = (executor_for("local", workers) for workers in (None, 1, 8))
    assert len({machine.threads_of_a_run(plan.settings, engine) for engine in engines}) == 1


@pytest.mark.parametrize(("seconds", "workers"), [(5, 1), (500, 2)])
def test_only_a_long_comparison_takes_workers(pretend, monkeypatch, tmp_path, seconds, workers):
    def outcomes(executor, workload):
        raise SystemExit(executor.workers)

    pretend(cores=2)
    monkeypatch.setattr(on_local.LocalExecutor, "outcomes", outcomes)
    monkeypatch.setattr(time_estimate, "seconds_of_runs", lambda *_: seconds)
    with pytest.raises(SystemExit, match=str(workers)):
        unseen.compare(DATA, out=tmp_path / "out", methods="erm", preset="scratch", settings=TOY)
