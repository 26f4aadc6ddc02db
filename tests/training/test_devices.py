"""What is decided for a GPU, checked without one."""

import numpy as np
import pytest
import torch
from toys import toy_data, toy_plan

from unseen.deep.training import device
from unseen.deep.training.arithmetic import low_precision
from unseen.deep.training.build import _move, build
from unseen.deep.training.device import pick_device
from unseen.study.planning import make_plan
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
    training = build(data, toy_plan("erm", data, **plan))
    training.network.to = training.trainer.recipe.to = lambda device: None
    _move(training.trainer.setup, training.trainer.recipe, torch.device(kind))
    return training


@pytest.mark.parametrize("kind", ["cpu", "mps"])
def test_batchnorm_gets_channels_last_input_except_on_mps(kind):
    training, plain = moved_to(kind), []
    feed = training.feed
    pixels = feed.plain(np.arange(4))
    feed.device = torch.device(kind)
    for module in training.network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.register_forward_pre_hook(lambda _, got: plain.append(got[0].is_contiguous()))
    training.network(feed._laid_out(pixels))
    assert plain and all(plain) == (kind == "mps")


@pytest.mark.parametrize("preset", ["domainbed", "poem-paper", "dir-paper", "finetune"])
def test_only_paper_presets_keep_to_float32_and_deterministic_kernels(monkeypatch, preset):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: True)
    data, is_papers = toy_data(), preset != "finetune"
    plan = make_plan(data, "erm", preset=preset)
    precision = low_precision(plan.task(data, plan.split(data)), torch.device("cuda"))
    assert precision == (None if is_papers else torch.bfloat16)
    assert plan.settings.deterministic == is_papers


@pytest.mark.parametrize("deterministic", [True, False])
def test_cudnn_searches_for_the_fastest_unless_deterministic(monkeypatch, deterministic):
    cudnn = torch.backends.cudnn
    monkeypatch.setattr(cudnn, "benchmark", deterministic)
    monkeypatch.setattr(cudnn, "deterministic", not deterministic)
    moved_to("cuda", deterministic=deterministic)
    assert (cudnn.deterministic, cudnn.benchmark) == (deterministic, not deterministic)
