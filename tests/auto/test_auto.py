from dataclasses import replace

import numpy as np
import pytest
import torch
from toys import FROZEN, SIDE, TOY, toy_arrays, toy_data

import unseen
from unseen.deep.training import run as running
from unseen.presets import quick, scratch
from unseen.presets.preset import Candidate
from unseen.study.auto import trials
from unseen.study.auto.shortlist import choose, shortlist
from unseen.support.array_files import load_arrays
from unseen.support.errors import UserError


def train(data, out, **arguments):
    arguments = {"preset": "scratch", "settings": {**TOY, "steps": 30}, **arguments}
    return unseen.train(data, out=out, **arguments)


@pytest.fixture
def offer(monkeypatch):
    def offering(*candidates):
        monkeypatch.setattr(scratch, "PRESET", replace(scratch.PRESET, candidates=candidates))

    return offering


def test_a_later_candidate_is_chosen_only_if_it_does_better_on_source_folds(offer, tmp_path):
    good, twin = Candidate("good", "erm"), Candidate("twin", "erm", {"eval_every": 7})
    offer(Candidate("idle", "erm", {"lr": 0}), good, twin)
    run = train(toy_data(), tmp_path, holdout="d0")
    scores = run.result["choice"]["candidates"]
    assert scores["idle"] < scores["good"] == scores["twin"]
    assert (run.config["method"], run.result["choice"]["chosen"]) == ("auto", "good")


def test_with_one_source_the_first_candidate_that_can_run_is_used(offer, tmp_path):
    offer(Candidate("needs two", "coral"), Candidate("first", "swad"), Candidate("other", "erm"))
    run = train(toy_data(domains=1), tmp_path)
    assert run.result["choice"] == {"chosen": "first", "candidates": {}}
    assert run.config["recipe"] == "swad"


def test_a_finished_run_is_kept_and_other_settings_are_refused(tmp_path):
    data = toy_data(domains=1)
    first = train(data, tmp_path).result
    assert train(data, tmp_path).result == first
    with pytest.raises(UserError, match="other settings: steps was 30, is 31"):
        train(data, tmp_path, steps=31)
    with pytest.raises(UserError, match="other settings: lr was not set"):
        train(data, tmp_path, settings={**TOY, "steps": 30, "lr": 0.1})


def test_the_held_out_domain_changes_neither_the_choice_nor_the_model(tmp_path, monkeypatch):
    contest = [Candidate(name, name, {"copies": 20}) for name in ("anchored", "lda", "erm")]
    monkeypatch.setattr(quick, "PRESET", replace(quick.PRESET, candidates=contest))
    images, labels, domains = toy_arrays(per_class=5)
    runs = []
    for name in ("real", "noise"):
        monkeypatch.setenv("UNSEEN_CACHE", str(tmp_path / f"{name}-cache"))
        data = unseen.load_data(images.copy(), labels=labels, domains=domains)
        settings = {**FROZEN, "image_size": SIDE, "steps": 10}
        runs.append(train(data, tmp_path / name, holdout="d0", preset="quick", settings=settings))
        images[:15] = np.random.default_rng(0).integers(0, 256, images[:15].shape)
        labels[:15] = labels[:15][::-1]
    assert len(runs[0].result["choice"]["candidates"]) > 2
    assert runs[0].result["choice"] == runs[1].result["choice"]
    # The head, and all that decides with it: calibration, input check, referral and statistics.
    np.testing.assert_equal(*(load_arrays(run.folder / "model.safetensors") for run in runs))


def test_a_stopped_run_continues_with_the_recipe_that_it_began(offer, tmp_path, monkeypatch):
    data, settings = toy_data(domains=1), {**TOY, "checkpoint_seconds": 0}
    offer(Candidate("first", "swad", {"lr": 0.01, "swad.ratio": 2}))
    whole = train(data, tmp_path / "whole", settings=settings)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(running, "_store", lambda *_: 1 / 0)
        train(data, tmp_path / "stopped", settings=settings)
    offer(Candidate("second", "erm"))
    continued = train(data, tmp_path / "stopped", settings=settings)
    assert continued.config == whole.config
    torch.testing.assert_close(
        *(unseen.load_model(run).state_dict() for run in (whole, continued)), rtol=0, atol=0
    )


def test_candidates_that_the_users_settings_make_equal_are_not_tried(offer, tmp_path):
    offer(*(Candidate(kind, "erm", {"augment": kind}) for kind in ("shift", "strong")))
    choice = train(toy_data(), tmp_path).result["choice"]
    assert choice == {"chosen": "shift, but augment=none", "candidates": {}}


def test_trials_are_short_when_the_length_is_given_in_epochs(offer, monkeypatch):
    data, lengths = toy_data(), set()
    offer(Candidate("one", "erm"), Candidate("other", "swad"))
    monkeypatch.setattr(trials, "_score", lambda _, t, fold: lengths.add(t.settings.steps) or [1])
    wanted = shortlist(data, "auto", preset="scratch", overrides={"epochs": 3000})
    choose(data, wanted)
    assert lengths == {wanted.asked.settings.steps // 10}


def test_settings_that_the_chosen_recipe_ignores_are_named(tmp_path, caplog):
    settings = {**FROZEN, "image_size": SIDE, "lr": 0.1}
    train(toy_data(domains=1), tmp_path, preset="quick", settings=settings)
    assert "lr had no effect" in caplog.text


@pytest.mark.parametrize(
    ("domains", "allowed"),
    [(2, ["first"]), (3, ["first", "other"]), (4, ["needs two", "first", "other"])],
)
def test_train_chooses_only_among_what_compare_could_choose(offer, domains, allowed):
    offer(Candidate("needs two", "coral"), Candidate("first", "swad"), Candidate("other", "erm"))
    assert list(shortlist(toy_data(domains), "auto", preset="scratch").candidates) == allowed
