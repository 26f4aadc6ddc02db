"""What is decided for a GPU, checked without one."""

import pytest
import torch

from unseen.support.errors import UserError
from unseen.training import device
from unseen.training.device import pick_device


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
