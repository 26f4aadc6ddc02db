"""These tests run on the device that `pytest --device` names: cuda, mps or simulated."""

from functools import partial

import pytest
import simulated_device
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only


@pytest.fixture(autouse=True)
def device(request, monkeypatch):
    name = request.config.getoption("device")
    if name is None:
        pytest.skip("needs a process of its own: pytest tests/devices --device simulated")
    if name == simulated_device.NAME and not simulated_device.is_possible():
        pytest.skip(f"torch {torch.__version__} has no hook for a device written in Python")
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    return name


class _DrawnOnTheCpu(TorchDispatchMode):
    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if torch.Tag.nondeterministic_seeded not in operator.tags:
            return operator(*args, **kwargs)
        given = [leaf.device for leaf in tree_leaves(args) if isinstance(leaf, torch.Tensor)]
        home = kwargs.get("device") or next(iter(given), "cpu")
        kwargs = {**kwargs, "device": torch.device("cpu")} if "device" in kwargs else kwargs
        drawn = operator(*_copied(args, "cpu"), **kwargs)
        return args[0].copy_(drawn) if operator._schema.is_mutable else _copied(drawn, home)


def _copied(tensors, where):
    """`Tensor.to` does not work this deep in the dispatcher."""
    copy = partial(torch.ops.aten._to_copy, device=torch.device(where))
    return tree_map_only(torch.Tensor, copy, tensors)


@pytest.fixture
def cpus_draws(device):
    """A GPU has a generator of its own, and two runs can only be compared on the same draws."""
    with _DrawnOnTheCpu():
        yield
