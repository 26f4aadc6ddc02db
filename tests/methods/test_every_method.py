"""What every registered method owes its users."""

from functools import cache

import numpy as np
import pytest
import torch
from toys import fitted, make_trainer, take_all_steps, toy_arrays, toy_data, toy_plan

import unseen
from unseen.deep.core import Need
from unseen.deep.tensor_files import load_state, load_tensors, save_state
from unseen.deep.training.build import build
from unseen.learners.registry import head_names, method_class, method_names
from unseen.runs.stored import NETWORK
from unseen.study.run import run
from unseen.study.train_head import head_model
from unseen.support.errors import UserError

BUILT_IN = [name for name in method_names() if method_class(name).__module__.startswith("unseen.")]
SHORT = {"steps": 6, "eval_every": 3, "bn_batches": 2, "dir-gan.steps": 4}

every_method = pytest.mark.parametrize("name", sorted(set(BUILT_IN) - head_names()))


@pytest.fixture
def settings(name, monkeypatch):
    """Plan arguments under which the method can run, with dropout to expose stray randomness."""
    needs = method_class(name).needs
    if Need.PRETRAINED in needs:
        monkeypatch.setattr("unseen.runs.plan.starts_pretrained", lambda *_: True)
    if Need.FEATURES in needs:
        return {**SHORT, "preset": "quick", "dropout": 0.1}
    return {**SHORT, "augment": "shift", "dropout": 0.1}


def assert_same_weights(one, other):
    torch.testing.assert_close(one.network.state_dict(), other.network.state_dict(), rtol=0, atol=0)


@pytest.fixture(scope="module")
def originals_and_replaced():
    """Four domains; and the same with other images, labels and classes in d0."""
    images, labels, domains = toy_arrays(domains=4, per_class=5)
    kept = np.array(domains) != "d0"
    noise = np.random.default_rng(1).integers(0, 256, (9, *images.shape[1:]), dtype=np.uint8)
    return unseen.load_data(images, labels=labels, domains=domains), unseen.load_data(
        np.concatenate([noise, images[kept]]),
        labels=["a-new-class", "c2", "c0"] * 3 + np.array(labels)[kept].tolist(),
        domains=["d0"] * 9 + np.array(domains)[kept].tolist(),
    )


@pytest.mark.parametrize("name", sorted(set(BUILT_IN) & head_names()))
def test_the_held_out_domain_cannot_change_a_head(
    name, settings, originals_and_replaced, monkeypatch, tmp_path
):
    def solved(data):
        _, model = head_model(data, toy_plan(name, data, holdout=["d0"], copies=6, **settings))
        return vars(model.head), model.rule.calibration.temperature

    first = solved(originals_and_replaced[0])
    monkeypatch.setenv("UNSEEN_CACHE", str(tmp_path))  # a shared cache could hide a leak
    np.testing.assert_equal(solved(originals_and_replaced[1]), first)


@every_method
def test_neither_resuming_nor_the_held_out_domain_changes_the_weights(
    name, settings, originals_and_replaced, monkeypatch, tmp_path
):
    """One run serves both comparisons, and its steps hold only some of the sources."""
    original, replaced = originals_and_replaced
    settings = {**settings, "holdout": ["d0"], "domains_per_step": 2}
    whole = make_trainer(name, original, **settings)
    for index in whole.steps():
        if index == 3:
            save_state(tmp_path / "checkpoint", whole.state())
    whole.finish()
    assert 0 in whole.make_step(0).batch.sizes
    assert all(weights.isfinite().all() for weights in whole.network.parameters())

    resumed = build(original, toy_plan(name, original, **settings)).trainer
    resumed.restore(load_state(tmp_path / "checkpoint"))
    take_all_steps(resumed)
    assert_same_weights(whole, resumed)
    for one, other in zip(whole.position.records, resumed.position.records, strict=True):
        assert {**one, "step_seconds": 0} == {**other, "step_seconds": 0}

    monkeypatch.setenv("UNSEEN_CACHE", str(tmp_path))  # a shared cache could hide a leak
    assert_same_weights(whole, fitted(name, replaced, **settings))


@every_method
def test_with_swad_and_two_sources_it_trains_saves_and_loads(name, settings, tmp_path):
    data, recipe = toy_data(), "+".join({name: None, "swad": None})
    if name in {"sma", "erm-plus-plus"}:
        with pytest.raises(UserError, match=f"{name} and swad cannot be combined"):
            toy_plan(recipe, data, **settings)
        recipe = name
    plan = toy_plan(recipe, data, holdout=["d0"], **settings)
    stored = run(data, plan, tmp_path)

    model, heldout = unseen.load_model(stored), stored.heldout()
    untrained = build(data, plan).network
    learned = load_tensors(tmp_path / NETWORK)[0]
    assert any(not learned[f"network.{k}"].equal(v) for k, v in untrained.named_parameters())
    predicted = model.predict([data.images[row] for row in heldout.row])
    assert predicted == heldout.classes[heldout.predicted].tolist()


@every_method
def test_under_quick_it_trains_or_names_a_preset_that_suits_it(name, monkeypatch):
    monkeypatch.setattr("unseen.runs.plan.starts_pretrained", lambda *_: True)
    if method_class(name).needs & {Need.PIXELS, Need.STAGES}:
        with pytest.raises(UserError, match=f"{name} .*--preset finetune"):
            make_trainer(name, preset="quick")
    else:
        training = fitted(name, toy_data(), preset="quick", steps=40, eval_every=40, lr=0.01)
        assert training.trainer.validate(0)[0].accuracy > 0.9


@cache
def terms(recipe):
    records = fitted(recipe, None, **SHORT | {"steps": 2}).trainer.position.records
    return {key for record in records for key in record}


@pytest.mark.parametrize(
    "recipe",
    ["dir-warp+mldg", "dir-warp+dmg", "poem+dir-gan+swad", "poem+swad+groupdro", "fish+andmask+sd"],
)
def test_combinations_train_and_log_each_parts_terms(recipe):
    assert terms(recipe) >= set().union(*map(terms, recipe.split("+")))
