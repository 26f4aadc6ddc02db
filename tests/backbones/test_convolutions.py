"""The cheaper convolutions against PyTorch's own."""

import copy

import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from toys import make_trainer, take_all_steps

from unseen.deep.backbones.convolutions import ConvolutionTrace, FoldedNorm, TrainingConv
from unseen.deep.backbones.matmul_convolutions import as_one_product, by_winograd, winograd_tile
from unseen.deep.training import arithmetic
from unseen.support import plugins

sides = st.integers(5, 11)


def assert_same_convolution(convolve, conv, shape):
    torch.manual_seed(0)
    conv, maps = conv.double(), torch.randn(shape, dtype=torch.float64, requires_grad=True)
    results = []
    for output in (convolve(conv, maps, conv.weight, conv.bias), conv(maps)):
        loss = output.sin().sum()
        results.append([output, *torch.autograd.grad(loss, [maps, *conv.parameters()])])
    torch.testing.assert_close(*results)


@given(sides, sides, st.sampled_from([(3, 3), (3, 4), (3, 6), (5, 3), (5, 4)]), st.integers(0, 2))
def test_winograd_is_a_convolution(height, width, sizes, padding):
    kernel, tile = sizes
    conv = nn.Conv2d(3, 4, kernel, padding=padding, bias=bool(padding))
    assert_same_convolution(lambda *given: by_winograd(*given, tile), conv, (3, 3, height, width))


@given(sides, sides, st.sampled_from([1, 3, (1, 3)]), st.integers(1, 2), st.integers(0, 2))
def test_one_product_is_a_convolution(height, width, kernel, stride, padding):
    conv = nn.Conv2d(3, 4, kernel, stride, padding, dilation=3 - stride)
    assert_same_convolution(as_one_product, conv, (2, 3, height, width))


def test_winograd_is_as_exact_as_float32_in_pieces_too():
    conv, maps = nn.Conv2d(128, 128, 3, padding=1), torch.randn(12, 128, 28, 28)
    ours = by_winograd(conv, maps, conv.weight, conv.bias, winograd_tile(conv, maps))
    assert (ours - conv(maps)).norm() < 2e-5 * ours.norm()
    assert winograd_tile(nn.Conv2d(128, 128, 3, stride=2), maps) is None


def streamlined(network, images, bf16=False):
    network = copy.deepcopy(network)
    ConvolutionTrace([network], lambda: [network(images)]).streamline(
        bf16=bf16, winograd=True, frozen_norms=True
    )
    return network


@pytest.mark.parametrize("name", ["test_resnet", "test_efficientnet", "resnet10t"])
def test_a_network_keeps_its_weights_outputs_and_gradients(name):
    torch.manual_seed(0)
    plain, images = timm.create_model(name).double(), torch.rand(4, 3, 48, 48).double()
    images = images.contiguous(memory_format=torch.channels_last)
    for module in plain.modules():
        if isinstance(module, nn.BatchNorm2d):
            nn.init.uniform_(module.weight, 0.5, 2)
    plain(images)  # gives BatchNorm statistics of its own
    cheap = streamlined(plain.eval(), images)
    assert any(isinstance(module, FoldedNorm) for module in cheap.modules()) == ("resnet" in name)
    assert list(cheap.state_dict()) == list(plain.state_dict())
    with torch.no_grad():
        assert torch.equal(cheap(images), plain(images))
    for training in (False, True):
        losses = [network.train(training)(images).sin().sum() for network in (cheap, plain)]
        gradients = map(torch.autograd.grad, losses, (list(n.parameters()) for n in (cheap, plain)))
        torch.testing.assert_close(*gradients)


class AlsoReadsTheConvolution(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4)
        nn.init.constant_(self.norm.weight, 3)

    def forward(self, images):
        maps = self.conv(images)
        return self.norm(maps) + maps


def test_a_norm_is_not_folded_into_a_convolution_that_something_else_reads():
    plain, images = AlsoReadsTheConvolution().eval(), torch.rand(2, 3, 8, 8)
    torch.testing.assert_close(streamlined(plain, images)(images), plain(images))


@pytest.mark.parametrize(("has_bf16", "side"), [(True, 32), (True, 16), (False, 32)])
def test_a_cpu_trains_in_bf16_where_that_is_faster(monkeypatch, has_bf16, side):
    monkeypatch.setattr(arithmetic, "cpu_has_bf16", lambda: has_bf16)
    expected = torch.bfloat16 if has_bf16 and side == 32 else None
    assert make_trainer("erm", image_size=side).low_precision == expected


@pytest.mark.parametrize(("side", "expected"), [(16, None), (32, torch.bfloat16)])
def test_bf16_is_refused_for_a_stride_over_one_position(monkeypatch, side, expected):
    monkeypatch.setattr(arithmetic, "warn_once", (warned := []).append)
    resnet = {"backbone": "timm/test_resnet", "weights": "random", "image_size": side}
    assert make_trainer("erm", precision="bf16", **resnet).low_precision == expected
    assert len(warned) == (expected is None)


def test_a_trained_network_is_plain_again():
    trainer = make_trainer("erm", freeze_bn=True, steps=1)
    assert FoldedNorm in set(map(type, trainer.network.modules()))
    take_all_steps(trainer)
    assert not {FoldedNorm, TrainingConv} & set(map(type, trainer.network.modules()))


def test_a_users_network_runs_as_it_was_written(monkeypatch):
    monkeypatch.setattr(plugins, "backbones", {})
    monkeypatch.setattr(arithmetic, "cpu_has_bf16", lambda: True)
    own = nn.Sequential(nn.Conv2d(3, 4, 3), nn.Dropout2d(), nn.BatchNorm2d(4))
    plugins.register_backbone("own")(lambda: copy.deepcopy(own))
    trainer = make_trainer("erm", backbone="own", freeze_bn=True, image_size=32)
    assert trainer.low_precision is None
    assert not {FoldedNorm, TrainingConv} & set(map(type, trainer.network.modules()))
