"""Training and predicting on a second device, against the CPU."""

import numpy as np
import pytest
import simulated_device
import torch
from toys import make_trainer, take_all_steps, toy_data, toy_plan

import unseen
from unseen.deep.core import Need
from unseen.deep.tensor_files import load_state, save_state
from unseen.deep.training.build import build
from unseen.deep.training.fit import fit
from unseen.learners.registry import method_class, method_names
from unseen.study.run import run

DATA = toy_data()
BUILT_IN = [name for name in method_names() if "unseen.deep." in method_class(name).__module__]
VARIANTS = [
    ("poem", {"poem.decorrelation": 1}),
    ("dir-color", {"dir-color.extrapolate": 1, "dir-color.classify": True, "augment": "strong"}),
    ("erm", {"augment": "standard", "freeze_bn": True}),
]
# Adam would turn the rounding of a gradient near zero into a whole step.
FEW_STEPS = {"steps": 2, "eval_every": 2, "optimizer": "sgd", "bn_batches": 2, "dir-gan.steps": 2}


def weights_of(network):
    return torch.cat([weight.detach().cpu().flatten() for weight in network.parameters()])


def change_in_training(name, **settings):
    training = build(DATA, toy_plan(name, DATA, **settings))
    before = weights_of(training.network)
    fit(training, name)
    assert {weight.device.type for weight in training.network.parameters()} == {settings["device"]}
    return weights_of(training.network) - before


def assert_alike(one, other, within):
    assert other.norm() > 0
    assert (one - other).norm() <= within * other.norm()


@pytest.mark.parametrize(("name", "more"), [*((name, {}) for name in BUILT_IN), *VARIANTS])
def test_a_method_learns_what_it_does_on_the_cpu(
    name, more, device, cpus_draws, monkeypatch, tmp_path
):
    needs, changes = method_class(name).needs, []
    if Need.PRETRAINED in needs:
        monkeypatch.setattr("unseen.runs.plan.starts_pretrained", lambda *_: True)
    settings = {**FEW_STEPS, **more, "precision": "fp32"}
    settings |= {"preset": "quick"} if Need.FEATURES in needs else {}
    for where in (device, "cpu"):
        monkeypatch.setenv("UNSEEN_CACHE", str(tmp_path / where))  # or they share a generator
        changes.append(change_in_training(name, device=where, **settings))
    assert_alike(*changes, within=0.02)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_low_precision_is_used_and_learns(precision, device):
    trainer = make_trainer("poem", device=device, precision=precision, steps=16, eval_every=16)
    maps = trainer.make_step(0).encoded().maps
    assert {value.dtype for value in maps.values()} == {trainer.low_precision}
    take_all_steps(trainer)
    first, last = trainer.position.records
    assert last["task"] < first["task"] / 2


@pytest.mark.parametrize(
    ("recipe", "precision"), [("poem+swad", "fp32"), ("dann", "fp16"), ("dir-gan", "fp32")]
)
def test_a_run_resumes_on_the_device_and_on_the_cpu(recipe, precision, device, tmp_path):
    settings = {**FEW_STEPS, "steps": 6, "optimizer": "adam", "dropout": 0.1, "deterministic": True}
    whole = make_trainer(recipe, DATA, device=device, precision=precision, **settings)
    for index in whole.steps():
        if index == 2:
            save_state(tmp_path / "checkpoint", whole.state())
            halfway = weights_of(whole.network)

    def continued(where, precision):
        plan = toy_plan(recipe, DATA, device=where, precision=precision, **settings)
        trainer = build(DATA, plan).trainer
        trainer.restore(load_state(tmp_path / "checkpoint"))
        assert list(trainer.steps()) == [3, 4, 5]
        return weights_of(trainer.network) - halfway

    rest = weights_of(whole.network) - halfway
    assert_alike(continued(device, precision), rest, within=0.02)
    assert torch.cosine_similarity(continued("cpu", "fp32"), rest, dim=0) > 0.5  # other draws


@pytest.mark.parametrize(("recipe", "preset"), [("erm", "scratch"), ("anchored", "quick")])
def test_a_saved_model_predicts_alike_on_both(recipe, preset, device, tmp_path):
    stored = run(
        DATA, toy_plan(recipe, DATA, preset=preset, holdout=["d0"], device=device), tmp_path
    )
    heldout = stored.heldout()
    images = [DATA.images[row] for row in heldout.row]
    on_cpu, on_device = unseen.load_model(stored), unseen.load_model(stored).to(device)
    assert on_device.predict(images) == heldout.classes[heldout.predicted].tolist()
    np.testing.assert_allclose(
        on_device.probabilities(images), on_cpu.probabilities(images), atol=1e-3
    )
    features = [unseen.embed(model, images).features for model in (on_device, on_cpu)]
    np.testing.assert_allclose(*features, atol=1e-3)
    assert len(unseen.explain(on_device, images[:1])) == 1


@pytest.mark.parametrize("name", ["poem", "crossgrad"])
def test_compiling_changes_no_result(name, device):
    if device == simulated_device.NAME:
        pytest.skip("the compiler has no backend for the simulated device")
    settings = {**FEW_STEPS, "device": device, "precision": "fp32"}
    compiled, plain = (change_in_training(name, compile=on, **settings) for on in (True, False))
    assert_alike(compiled, plain, within=0.02)
