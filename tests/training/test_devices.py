"""What is decided for a GPU, checked without one."""

import numpy as np
import pytest
import torch
from toys import toy_data, toy_plan

from unseen.deep.methods.parts.rows import beta_draws
from unseen.deep.training import device
from unseen.deep.training.arithmetic import low_precision
from unseen.deep.training.build import _move, build
from unseen.deep.training.device import pick_device
from unseen.runs.plan import make_plan, split_of, task_of
from unseen.support.errors import UserError


def pretend_card(monkeypatch, capability, built):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_arch_list", built.split)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda index: capability)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda index: f"Card {capability}")


@pytest.mark.parametrize(
    ("capability", "built"),
    [
        ((8, 9), "sm_75 sm_86 sm_90"),
        ((9, 0), "sm_90a"),
        ((12, 0), "sm_90 compute_90"),
        ((9, 4), "gfx90a gfx942"),
    ],
)
def test_a_card_that_torch_can_run_on_is_picked(monkeypatch, capability, built):
    pretend_card(monkeypatch, capability, built)
    assert pick_device("auto") == torch.device("cuda:0")


@pytest.mark.parametrize(
    ("capability", "built"),
    [((6, 1), "sm_75 sm_120 compute_120"), ((7, 0), "sm_75 sm_80"), ((12, 0), "sm_86 sm_90")],
)
def test_a_card_without_kernels_is_passed_over_or_refused(monkeypatch, capability, built):
    pretend_card(monkeypatch, capability, built)
    monkeypatch.setattr(device.log, "warning", (warned := []).append)
    assert pick_device("auto") == pick_device("auto") == torch.device("cpu")
    assert len(warned) == 1 and f"no kernels for Card {capability}" in warned[0]
    with pytest.raises(UserError, match=r"no kernels.*--device cpu"):
        pick_device("cuda")


def moved_to(kind, **plan):
    """A run that is set up for this kind of device, though its tensors stay on the CPU."""
    data = toy_data()
    built = build(data, toy_plan("erm", data, **plan))
    built.network.to = built.recipe.to = lambda device: None
    _move(built.setup, built.recipe, torch.device(kind))
    return built


@pytest.mark.parametrize("kind", ["cpu", "mps"])
def test_batchnorm_gets_channels_last_input_except_on_mps(kind):
    built, plain = moved_to(kind), []
    feed = built.examples.feed
    pixels = feed.plain(np.arange(4))
    feed.device = torch.device(kind)
    for module in built.network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.register_forward_pre_hook(lambda _, got: plain.append(got[0].is_contiguous()))
    built.network(feed._laid_out(pixels))
    assert plain and all(plain) == (kind == "mps")


def test_a_copy_of_a_temporary_is_waited_for_on_mps(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "to", lambda self, device, non_blocking: not non_blocking)
    assert beta_draws(0.2, 4, torch.device("mps")) is True
    assert beta_draws(0.2, 4, torch.device("cuda")) is False


@pytest.mark.parametrize("preset", ["domainbed", "poem-paper", "dir-paper"])
@pytest.mark.parametrize(("edition", "precision"), [(None, None), (1, torch.bfloat16)])
def test_paper_presets_use_float32_unless_begun_otherwise(monkeypatch, preset, edition, precision):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: True)
    data = toy_data()
    plan = make_plan(data, "erm", preset=preset, edition=edition)
    task = task_of(data, plan, split_of(data, plan))
    assert low_precision(task, torch.device("cuda")) == precision
    assert plan.settings.deterministic == (edition is None)


@pytest.mark.parametrize("deterministic", [True, False])
def test_cudnn_searches_for_the_fastest_unless_deterministic(monkeypatch, deterministic):
    cudnn = torch.backends.cudnn
    monkeypatch.setattr(cudnn, "benchmark", deterministic)
    monkeypatch.setattr(cudnn, "deterministic", not deterministic)
    moved_to("cuda", deterministic=deterministic)
    assert (cudnn.deterministic, cudnn.benchmark) == (deterministic, not deterministic)
