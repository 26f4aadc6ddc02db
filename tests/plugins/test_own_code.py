from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn
from toys import TOY, make_trainer, toy_data

import unseen
from unseen.deep.code_hash import code_hash
from unseen.deep.core import Network
from unseen.support.errors import UserError


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(3 * 16 * 16, 8)

    def forward(self, images):
        return self.linear(images.flatten(1)).tanh()


@pytest.mark.parametrize("preset", ["finetune", "quick"])
def test_a_module_trains_from_its_own_weights_and_is_asked_for_at_loading(preset, tmp_path, forget):
    net, data = Net(), toy_data(per_class=4)
    before = net.linear.weight.clone()
    given = {"method": "erm", "preset": preset, "settings": TOY, "out": tmp_path}
    model = unseen.load_model(unseen.train(data, backbone=net, **given))
    module = model.encoder.backbone.encoder if model.encoder else model
    (weight,) = (value for value in module.state_dict().values() if value.shape == before.shape)
    assert torch.equal(net.linear.weight, before) and torch.allclose(weight, before, atol=1e-2)
    assert torch.equal(weight, before) == (preset == "quick")
    with pytest.raises(UserError, match="other code for the backbone own-Net"):
        unseen.train(data, backbone=Net(), **given)

    forget()
    with pytest.raises(UserError, match=r'register_backbone\("own-Net"\)'):
        unseen.load_model(tmp_path)
    unseen.register_backbone("own-Net")(Net)
    images = [data.images[0]]
    assert np.array_equal(
        unseen.load_model(tmp_path).probabilities(images), model.probabilities(images)
    )


def test_a_sequence_of_layers_has_a_stage_for_each_resolution():
    layers = [nn.Conv2d(3, 4, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(196, 5)]
    unseen.register_backbone("mine")(lambda: nn.Sequential(*layers))
    encoder, images = make_trainer("erm", backbone="mine").network.encoder, torch.rand(2, 3, 16, 16)
    assert [len(stage) for stage in encoder.stages.values()] == [2, 1]
    torch.testing.assert_close(encoder(images), nn.Sequential(*layers)(images))


def test_a_module_that_gives_no_features_is_refused():
    unseen.register_backbone("mine")(lambda: nn.Flatten(2))
    with pytest.raises(UserError, match=r"gave \(2, 3, 256\)"):
        make_trainer("erm", backbone="mine")


def test_an_augmentation_draws_for_each_image_from_the_seed_alone():
    unseen.register_augmentation("flat")(lambda image: torch.rand(()).expand_as(image))
    examples = make_trainer("erm", augment="flat").loader
    first = examples.batch(0, 0).inputs[:, 0, 0, 0]
    assert len(first.unique()) == len(first)
    assert torch.equal(first, examples.batch(0, 0).inputs[:, 0, 0, 0])
    assert not torch.equal(first, examples.batch(0, 1).inputs[:, 0, 0, 0])


def test_an_augmentation_must_keep_the_shape(tmp_path):
    settings = TOY | {"augment": lambda image: image[:, :8]}
    with pytest.raises(UserError, match=r"own-lambda must return .* \(3, 16, 16\)"):
        unseen.train(toy_data(), method="erm", preset="scratch", settings=settings, out=tmp_path)


def test_a_model_whose_network_a_method_changed_asks_for_that_method(tmp_path, forget):
    @unseen.register
    class Squashed(unseen.Method):
        name = "sd"

        def adapt_network(self, network, task):
            return Network(network.encoder, nn.Sequential(nn.Tanh(), network.head))

    unseen.train(toy_data(), method="sd", preset="scratch", settings=TOY, out=tmp_path)
    forget()
    with pytest.raises(UserError, match="needs your own method, sd"):
        unseen.load_model(tmp_path)


@pytest.mark.parametrize(
    ("change", "declared", "refused"),
    [
        (lambda inputs: inputs.flip(-1), False, True),
        (lambda inputs: inputs.mul_(2), False, True),
        (lambda inputs: inputs.flip(0), False, False),
        (lambda inputs: inputs.flip(-1), True, False),
    ],
)
def test_altering_cached_features_must_be_meant(change, declared, refused):
    @unseen.register
    class Alter(unseen.Method):
        name = "alter"
        alters_any_inputs = declared

        def alter_batch(self, batch):
            return replace(batch, inputs=change(batch.inputs))

    trainer = make_trainer("alter", preset="quick")
    if refused:
        with pytest.raises(UserError, match="cached features"):
            trainer.make_step(0)
    else:
        assert not torch.equal(trainer.make_step(0).batch.inputs, trainer.loader.batch(0, 0).inputs)


def test_a_method_that_fails_on_cached_features_is_told_what_they_are():
    @unseen.register
    class Crop(unseen.Method):
        name = "crop"

        def alter_batch(self, batch):
            return replace(batch, inputs=batch.inputs[:, :, ::2])

    with pytest.raises(UserError, match="cached features"):
        make_trainer("crop", preset="quick").make_step(0)


SOURCE = """
SIZES, calls, count = {"a": 1}, [], 0
def helper(x, scale=2): return x * scale * SIZES["a"] if x in {"p", "q"} else helper
class Base:
    limit = 3
class Mine(Base):
    @staticmethod
    def run(x):
        global count
        count += 1
        calls.append(x)
        return [helper(y) for y in x]
"""


def defined(source):
    exec(source, scope := {"__name__": "notebook"})
    return scope["Mine"]


@pytest.mark.parametrize(
    "edit",
    [("scale=2", "scale=3"), (": 1}", ": 2}"), ("= 3", "= 4"), ("x * s", "x + s"), ('"q"', '"r"')],
)
def test_the_hash_follows_what_the_code_uses(edit):
    assert code_hash(defined(SOURCE)) != code_hash(defined(SOURCE.replace(*edit)))


def test_the_hash_ignores_layout_and_what_running_the_code_collects():
    mine = defined(SOURCE)
    before = code_hash(mine)
    mine.run([1])
    assert code_hash(mine) == before == code_hash(defined("\n\n# moved" + SOURCE))
