import json
import math
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file
from tiny_models import save_tiny_vit
from toys import SIDE, make_trainer, method_of, take_all_steps, toy_data, toy_plan

from unseen.deep.backbones.families import vit
from unseen.deep.backbones.load import load_backbone
from unseen.deep.core import Network, Setup
from unseen.deep.losses.variational import miro
from unseen.deep.methods.miro import Miro, Variances
from unseen.support.errors import Unsuitable, UserError

CASES = json.loads((Path(__file__).parents[1] / "reference_values.json").read_text())["miro"]


@pytest.fixture(scope="module")
def pretrained(tmp_path_factory):
    path = tmp_path_factory.mktemp("weights") / "cnn.safetensors"
    save_file(load_backbone("small-cnn", image_size=SIDE).encoder.state_dict(), path)
    return {"weights": str(path), "freeze_bn": True}


@pytest.mark.parametrize("case", CASES["cases"], ids=lambda case: case["name"])
def test_matches_the_authors_code(case):
    trained = [torch.tensor(stage, requires_grad=True) for stage in case["features"]]
    frozen = [torch.tensor(stage) for stage in case["frozen_features"]]
    axis, expected = case["layout"].index("C"), case["expected"]
    variances = Variances({str(i): stage.shape[axis] for i, stage in enumerate(trained)})
    value = miro(trained, frozen, variances(), axis)
    value.backward()
    assert value.item() == pytest.approx(expected["regulariser"], rel=1e-5)
    torch.testing.assert_close(trained[-1].grad, torch.tensor(expected["grad_last_stage"]))
    for raw, gradient in zip(variances.raw, expected["grad_b"], strict=True):
        torch.testing.assert_close(raw.grad, torch.tensor(gradient))


def test_it_holds_the_encoder_near_an_oracle_that_never_moves(pretrained):
    def drift(weight):
        trainer = make_trainer("miro", steps=12, **pretrained, **{"miro.weight": weight})
        oracle = method_of(trainer, "miro").oracle
        before = {name: value.clone() for name, value in oracle.state_dict().items()}
        take_all_steps(trainer)
        torch.testing.assert_close(dict(oracle.state_dict()), before, rtol=0, atol=0)
        inputs = trainer.make_step(0).batch.inputs
        moved = trainer.network.encoder.trace(inputs).maps["conv2"]
        return (moved - oracle.trace(inputs).maps["conv2"]).square().mean()

    assert drift(100.0) < drift(0.0) / 3


def test_each_of_poems_encoders_has_its_own_weight_and_they_share_one_oracle_pass(pretrained):
    data = toy_data(factors={"a": ["x", "y"] * 36, "b": ["x", "x", "y"] * 24})
    weights = {"miro.weight": 0.5, "miro.domain_weight": 0.2, "miro.factor_weights": "0,0.3"}
    trainer = make_trainer("poem+miro+swad", data, **pretrained, **weights)
    method, passes = method_of(trainer, "miro"), []
    method.oracle.stages["conv1"].register_forward_hook(lambda *_: passes.append(1))
    terms = method.terms(trainer.make_step(0))
    assert {name: term.weight for name, term in terms.items()} == {
        "miro": 0.5,
        "domain_miro": 0.2,
        "factor:b_miro": 0.3,
    }
    assert len(passes) == 1
    assert method.parameter_groups()[0].lr_scale == 10
    with pytest.raises(UserError, match="one for each"):
        make_trainer("poem+miro", data, **pretrained, **{"miro.factor_weights": "1,1,1"})


@pytest.mark.parametrize("augment", ["none", "shift"])
def test_frozen_stages_are_left_out(pretrained, augment):
    trainer = make_trainer("miro", train_from="conv2", augment=augment, **pretrained)
    trainer.network.train()
    term = trainer.recipe.terms(trainer.make_step(0))["miro"]
    assert term.value.item() == pytest.approx(math.log(0.1) / 2, rel=1e-4)


def test_a_transformer_is_regularised_at_five_depths_by_channel():
    sizes = {"hidden_size": 8, "num_attention_heads": 2, "patch_size": 8, "model_type": "dinov2"}
    encoder = vit.build(vit.describe(sizes) | {"image_size": SIDE, "pooling": "own"}, None)
    method = Miro()
    method.build(Setup(None, Network(encoder, None), (3, SIDE, SIDE), lambda: encoder, None))
    (variances,) = method.variances
    assert variances.stages == ["embed", "block3", "block6", "block9", "block12"]
    assert [len(variance) for variance in variances()] == [8] * 5


def test_random_weights_are_refused():
    with pytest.raises(Unsuitable, match="pretrained"):
        toy_plan("miro", toy_data())


def test_caching_the_lower_stages_does_not_change_which_are_regularised(tmp_path):
    backbone = str(save_tiny_vit(tmp_path, depth=8))
    for augment, inputs in (("none", "maps"), ("shift", "pixels")):
        trainer = make_trainer("miro", backbone=backbone, train_from="block4", augment=augment)
        assert trainer.setup.task.inputs == inputs
        assert method_of(trainer, "miro").variances[0].stages == ["block4", "block6", "block8"]
