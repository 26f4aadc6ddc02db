"""The Ray executor, on a real Ray that is confined to this machine."""

import ipaddress
import os
from contextlib import suppress
from functools import partial

import psutil
import pytest
from mortal_encoder import assert_shared_out

from unseen.study.executors import executor_for
from unseen.study.executors.base import Workload
from unseen.support.errors import UserError

ray = pytest.importorskip("ray")


def test_a_confined_ray_shares_out_features_and_reuses_only_cpu_workers(tmp_path, monkeypatch):
    """One test, because Ray takes seconds to start."""
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))  # where Ray keeps its token
    monkeypatch.setenv("UNSEEN_CACHE", str(tmp_path / "cache"))

    def processes_of(device):
        workload = Workload(lambda job: os.getpid(), [0, 1], 1, device, tmp_path)
        return {process for _, process in executor_for("ray", 1).outcomes(workload)}

    before = set(psutil.Process().children(recursive=True))
    monkeypatch.setattr(ray, "init", partial(ray.init, num_gpus=1))  # a nominal one
    with executor_for("ray", 1)._connected(Workload(print, [], 1, "cpu", tmp_path)):
        started = set(psutil.Process().children(recursive=True)) - before
        assert started and not any("dashboard.py" in command_of(each) for each in started)
        assert_shared_out(executor_for("ray", 1), tmp_path)
        assert len(processes_of("cpu")) == 1
        assert len(processes_of("auto")) == 2
        assert all(map(is_loopback, addresses_called_by(started)))
    assert not ray.is_initialized()


def command_of(process):
    with suppress(psutil.Error):
        return " ".join(process.cmdline())
    return ""


def addresses_called_by(processes):
    for process in processes:
        with suppress(psutil.Error):
            yield from (each.raddr.ip for each in process.net_connections() if each.raddr)


def is_loopback(address):
    return ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback


@pytest.mark.parametrize("change", ["2.62.0", "3.0.0.dev0", "renamed"])
def test_a_ray_that_cannot_be_confined_is_not_started(tmp_path, monkeypatch, change):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    monkeypatch.setattr(ray, "init", lambda *_, **__: pytest.fail("Ray was started"))
    if change == "renamed":
        monkeypatch.delattr("ray._private.services.start_api_server")
    else:
        monkeypatch.setattr(ray, "__version__", change)
    with pytest.raises(UserError, match="will not start it"):
        list(executor_for("ray", 1).outcomes(Workload(print, [0], 1, "cpu", tmp_path)))
