"""What every registered method owes its users."""

from functools import cache

import numpy as np
import pytest
import torch
from mechanisms import moved_by
from toys import fitted, make_trainer, take_all_steps, toy_arrays, toy_data, toy_plan

import unseen
from unseen.deep.core import Method, Need
from unseen.deep.tensor_files import load_state, save_state
from unseen.deep.training.build import build
from unseen.learners.registry import head_names, method_class, method_names
from unseen.study.run import run
from unseen.study.train_head import head_model
from unseen.support.errors import UserError

BUILT_IN = [name for name in method_names() if method_class(name).__module__.startswith("unseen.")]
SHORT = {"steps": 6, "eval_every": 3, "bn_batches": 2, "dir-gan.steps": 4}

every_method = pytest.mark.parametrize("name", sorted(set(BUILT_IN) - head_names()))


def changes_the_network(name):
    return getattr(method_class(name), "adapt_network", None) not in (None, Method.adapt_network)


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
def test_it_trains_with_swad_on_two_sources(name, settings):
    data, recipe = toy_data(per_class=5), "+".join({name: None, "swad": None})
    if name in {"sma", "erm-plus-plus"}:
        with pytest.raises(UserError, match=f"{name} and swad cannot be combined"):
            toy_plan(recipe, data, **settings)
        recipe = name
    trainer = make_trainer(recipe, data, holdout=["d0"], **settings | {"steps": 4})
    assert moved_by(lambda: take_all_steps(trainer), trainer.network) == [True]


# Other methods leave no trace in the stored network.
@pytest.mark.parametrize("name", ["erm", "poem", *filter(changes_the_network, BUILT_IN)])
def test_the_stored_model_predicts_what_was_scored(name, settings, tmp_path):
    data = toy_data()
    stored = run(data, toy_plan(name, data, holdout=["d0"], **settings), tmp_path)
    model, heldout = unseen.load_model(stored), stored.heldout()
    answers = model.classify([data.images[row] for row in heldout.row])
    assert answers.label.tolist() == heldout.classes[heldout.predicted].tolist()
    if not model.uses_other_images:
        np.testing.assert_allclose(answers.confidence, heldout.confidence, atol=1e-3)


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
