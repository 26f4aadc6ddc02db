"""The machine's speed is given to these tests, so none of them depends on a clock."""

import json
from datetime import timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from toys import FROZEN, SIDE, toy_data, toy_plan

import unseen
from unseen.data.splits import sample_of, split
from unseen.encoders.cache import uncached
from unseen.encoders.pace import Pace
from unseen.runs.cost import Cost
from unseen.study import time_estimate
from unseen.study.auto.shortlist import Shortlist
from unseen.study.frozen import encoder_for
from unseen.support.deadline import Deadline, deadline_of
from unseen.support.errors import UserError

DATA = toy_data(domains=2, classes=2, per_class=50)
QUICK = {"methods": "auto", "settings": {**FROZEN, "image_size": SIDE}}


@pytest.fixture(autouse=True)
def machine(monkeypatch, tmp_path):
    """A second for each image's features, for each head, and for ten steps."""
    monkeypatch.setenv("UNSEEN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(time_estimate, "pace", lambda *_: Pace(0, 1))
    monkeypatch.setattr(time_estimate, "_time_a_head", lambda *_: Cost(start=1, finish=0))
    monkeypatch.setattr(time_estimate, "_time_a_run", lambda *_: Cost(0, 0, step=0.1))
    monkeypatch.setattr(Deadline, "seconds_left", property(lambda self: self.seconds))


def computed():
    encoder = encoder_for(toy_plan("anchored", DATA, preset="quick").settings)
    return len(DATA) - uncached(DATA.digests, encoder)


def test_a_tight_limit_gives_up_images_says_so_and_is_kept_by_a_continued_run(tmp_path):
    out = tmp_path / "out"
    first = unseen.compare(DATA, out=out, time_limit="2m", holdout="d0", **QUICK)
    used = computed()
    assert 80 <= used <= 100
    assert f"gave up {200 - used} of the 200 images" in " ".join(str(first).split())
    # The cache is warm now, so deciding afresh would take more images.
    for limit in ("120s", None):
        again = unseen.compare(DATA, out=out, time_limit=limit, **QUICK)
        assert {run.record.settings for run in again.runs} == {first.runs[0].record.settings}
    assert len(again.runs) == 6 and computed() == used
    with pytest.raises(UserError, match="began with --time-limit 120s"):
        unseen.compare(DATA, out=out, time_limit="1h", **QUICK)


def test_an_ample_limit_changes_nothing(tmp_path):
    run = unseen.train(DATA, out=tmp_path / "out", time_limit="1h", settings=QUICK["settings"])
    assert run.record.overrides == QUICK["settings"] and not run.outcome.notes


def test_a_limit_that_nothing_fits_is_said_to_be_missed(tmp_path, caplog):
    unseen.train(DATA, out=tmp_path / "out", time_limit=1, settings=QUICK["settings"])
    assert "the time limit will be missed" in caplog.text and computed() == 32


def test_a_backbone_that_trains_gives_up_seeds_and_then_steps(tmp_path):
    arguments = {"preset": "scratch", "methods": "erm", "image_size": SIDE, "holdout": "d0"}
    (run,) = unseen.compare(DATA, out=tmp_path / "out", time_limit=10, **arguments).runs
    assert 50 <= run.record.settings.steps <= 65
    stored = json.loads((tmp_path / "out/time-limit.json").read_text())
    assert (stored["format"], list(stored["given_up"])) == (1, ["seeds", "steps"])


def test_the_forecast_counts_the_very_images_that_are_then_computed(tmp_path, monkeypatch):
    plan = toy_plan("anchored", DATA, preset="quick", copies=30, most_images=20)
    passes = time_estimate.passes_for(DATA, [Shortlist(plan)])
    assert passes.images > 40 + 15
    unseen.train(DATA, out=tmp_path / "out", method="anchored", settings=plan.overrides)
    assert time_estimate.passes_for(DATA, [Shortlist(plan)]).images == 0
    assert computed() == 40


@given(st.integers(2, 120), st.sampled_from(["stratified", "domainbed", "tenth", "all"]))
def test_a_sample_keeps_every_class_and_is_what_the_split_divides(most, rule):
    used = sample_of(DATA, most)
    assert min(2 * most, 200) <= used.sum() <= max(2 * most + 4, 20)
    assert len(set(zip(DATA.domain.codes[used], DATA.label.codes[used], strict=True))) == 4
    assert sorted(split(DATA, ["d0"], rule, 0, most).rows) == np.flatnonzero(used).tolist()


@pytest.mark.parametrize("limit", ["90s", "1.5m", "1m30s", " 1 MIN 30 sec", 90, timedelta(0, 90)])
def test_times_are_read_as_people_write_them(limit):
    assert deadline_of(limit).seconds == 90


@pytest.mark.parametrize("limit", ["5", "", "0m", "-5m", "5 months", "1:30", float("nan"), -1])
def test_an_unclear_time_is_refused(limit):
    with pytest.raises(UserError, match="such as 90s, 5m"):
        deadline_of(limit)


def test_the_first_format_of_a_stored_limit_is_obeyed(tmp_path):
    stored = {"format": 1, "seconds": 60.0, "settings": {"most_images": 20}, "seeds": 1}
    (tmp_path / "time-limit.json").write_text(json.dumps(stored | {"given_up": {"images": "most"}}))
    (run,) = unseen.compare(DATA, out=tmp_path, time_limit="1m", holdout="d0", **QUICK).runs
    assert run.outcome.domains["d0"].images == 20


def test_a_decision_that_no_run_used_does_not_bind_other_work(tmp_path):
    stored = {"format": 1, "seconds": 3600, "request": "other", "settings": {"most_images": 20}}
    (tmp_path / "time-limit.json").write_text(json.dumps(stored))
    first = unseen.compare(DATA, out=tmp_path, time_limit="1h", holdout="d0", seeds=1, **QUICK)
    assert first.runs[0].outcome.domains["d0"].images == 100


def test_seeds_that_were_given_up_can_be_added_without_the_limit(tmp_path):
    arguments = {"out": tmp_path / "out", "holdout": "d0", "seeds": 2, **QUICK}
    assert len(unseen.compare(DATA, time_limit=5, **arguments).runs) == 1
    extended = unseen.compare(DATA, **arguments)
    assert len(extended.runs) == 2 and "of the 2 seeds" not in str(extended)
