"""The executor's decisions, against a stand-in that starts nothing."""

import sys
from operator import attrgetter
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest

from unseen.study.executors.base import Workload
from unseen.study.executors.on_ray import RayExecutor
from unseen.support.errors import UserError


@pytest.fixture
def ray(monkeypatch):
    ray = MagicMock(__version__="2.61.0")
    ray.is_initialized.return_value = False
    ray.nodes.return_value = [{"Alive": True, "Resources": {"CPU": 4, "GPU": 2}}]
    for name in ("ray", "ray._private", "ray._private.services", "ray._private.ray_constants"):
        monkeypatch.setitem(sys.modules, name, attrgetter(name)(SimpleNamespace(ray=ray)))
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    return ray


def sweep(folder, device="auto"):
    return list(RayExecutor(None, {}).outcomes(Workload(print, [], 1, device, folder)))


@pytest.mark.parametrize(("device", "calls"), [("auto", 1), ("cpu", 0)])
def test_a_worker_is_reused_only_if_it_had_no_gpu(ray, tmp_path, device, calls):
    sweep(tmp_path, device)
    assert ray.remote.call_args.kwargs["max_calls"] == calls


def test_a_private_ray_starts_without_its_api_server(ray, tmp_path):
    services, real = ray._private.services, ray._private.services.start_api_server
    ray.init.side_effect = lambda *args, **options: services.start_api_server()
    sweep(tmp_path)
    assert ray.init.called and not real.called
    assert services.start_api_server is real


@pytest.mark.parametrize("change", ["2.62.0", "3.0.0.dev0", "renamed"])
def test_a_ray_that_cannot_be_confined_is_not_started_but_may_be_joined(ray, tmp_path, change):
    if change == "renamed":
        del ray._private.services.start_api_server
    else:
        ray.__version__ = change
    with pytest.raises(UserError, match="will not start it"):
        sweep(tmp_path)
    assert not ray.init.called
    ray.is_initialized.return_value = True
    sweep(tmp_path)
    assert ray.remote.called
