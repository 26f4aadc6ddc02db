"""What every registered method owes its users."""

import numpy as np
import pytest
import torch
from toys import fitted, make_trainer, toy_arrays, toy_data, toy_plan

import unseen
from unseen.core import Need
from unseen.core.registry import head_names, method_class, method_names
from unseen.support.errors import UserError
from unseen.support.tensor_files import load_state, save_state
from unseen.training.build import build
from unseen.training.run import run

BUILT_IN = [name for name in method_names() if method_class(name).__module__.startswith("unseen.")]
SHORT = {"steps": 6, "eval_every": 2, "bn_batches": 2, "dir-gan.steps": 4}

every_learner = pytest.mark.parametrize("name", BUILT_IN)
every_method = pytest.mark.parametrize("name", sorted(set(BUILT_IN) - head_names()))


@pytest.fixture
def settings(name, monkeypatch):
    """Plan arguments under which the method can run, with dropout to expose stray randomness."""
    needs = method_class(name).needs
    if Need.PRETRAINED in needs:
        monkeypatch.setattr("unseen.training.plan.starts_pretrained", lambda *_: True)
    if Need.FEATURES in needs:
        return {**SHORT, "preset": "quick", "dropout": 0.1}
    return {**SHORT, "augment": "shift", "dropout": 0.1}


def assert_same_weights(one, other):
    torch.testing.assert_close(one.network.state_dict(), other.network.state_dict(), rtol=0, atol=0)


@every_learner
def test_the_held_out_domain_cannot_change_the_weights(name, settings, monkeypatch, tmp_path):
    images, labels, domains = toy_arrays()
    original = unseen.load_data(images, labels=labels, domains=domains)
    # Fewer images, other pixels and other labels, one of them a class that no source has.
    kept = np.array(domains) != "d0"
    noise = np.random.default_rng(1).integers(0, 256, (9, *images.shape[1:]), dtype=np.uint8)
    replaced = unseen.load_data(
        np.concatenate([noise, images[kept]]),
        labels=["a-new-class", "c2", "c0"] * 3 + np.array(labels)[kept].tolist(),
        domains=["d0"] * 9 + np.array(domains)[kept].tolist(),
    )
    first = fitted(name, original, holdout=["d0"], **settings)
    monkeypatch.setenv("UNSEEN_CACHE", str(tmp_path))  # a shared cache could hide a leak
    assert_same_weights(first, fitted(name, replaced, holdout=["d0"], **settings))


@every_method
def test_a_resumed_run_equals_an_uninterrupted_one(name, settings, tmp_path):
    data = toy_data()
    whole = make_trainer(name, data, **settings)
    for index in whole.steps():
        if index == 3:
            save_state(tmp_path / "checkpoint", whole.state())
    whole.finish()

    resumed = build(data, toy_plan(name, data, **settings)).learner
    resumed.restore(load_state(tmp_path / "checkpoint"))
    resumed.fit()

    assert_same_weights(whole, resumed)
    for one, other in zip(whole.position.records, resumed.position.records, strict=True):
        assert {**one, "step_seconds": 0} == {**other, "step_seconds": 0}


@every_learner
def test_with_swad_and_two_sources_it_trains_saves_and_loads(name, settings, tmp_path):
    data, recipe = toy_data(), "+".join({name: None, "swad": None})
    if name in {*head_names(), "sma"}:
        with pytest.raises(UserError, match=f"{name} and swad cannot be combined"):
            toy_plan(recipe, data, **settings)
        recipe = name
    plan = toy_plan(recipe, data, holdout=["d0"], **settings)
    stored = run(data, plan, tmp_path)

    model, heldout = unseen.load_model(stored), stored.heldout()
    untrained = build(data, plan).network.state_dict()
    learned = dict(model.network.named_parameters())
    assert any(not torch.equal(value, untrained[key]) for key, value in learned.items())
    predicted = model.predict([data.images[row] for row in heldout.row])
    assert predicted == heldout.classes[heldout.predicted].tolist()


@every_learner
def test_under_quick_it_trains_or_names_a_preset_that_suits_it(name, monkeypatch):
    monkeypatch.setattr("unseen.training.plan.starts_pretrained", lambda *_: True)
    if method_class(name).needs & {Need.PIXELS, Need.STAGES}:
        with pytest.raises(UserError, match=f"{name} .*--preset finetune"):
            make_trainer(name, preset="quick")
    else:
        built = fitted(name, toy_data(), preset="quick", steps=40, lr=0.01)
        assert built.validate(0)[0].accuracy > 0.9


@every_method
def test_it_copes_with_steps_that_hold_only_some_domains(name, settings):
    trainer = fitted(name, toy_data(domains=4, per_class=5), domains_per_step=2, **settings).learner
    assert sorted(trainer.make_step(0).batch.sizes)[:2] == [0, 0]
    assert all(weights.isfinite().all() for weights in trainer.network.parameters())


@pytest.mark.parametrize(
    "recipe", ["dir-warp+mldg", "dir-warp+dmg", "poem+dir-gan+swad", "poem+swad+groupdro"]
)
def test_combinations_train_and_log_each_parts_terms(recipe):
    def terms(name):
        return {
            key for record in fitted(name, None, **SHORT).learner.position.records for key in record
        }

    assert terms(recipe) >= set().union(*map(terms, recipe.split("+")))
