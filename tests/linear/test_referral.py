from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unseen.linear.calibration import Calibration
from unseen.linear.decision import DecisionRule
from unseen.linear.operating_point import OperatingPoint
from unseen.linear.referral import Referral
from unseen.support.errors import UserError


def scores(count, shares=(0.5, 0.5), apart=1.0, seed=0):
    """Overconfident logits, and their labels."""
    random = np.random.default_rng(seed)
    labels = random.choice(len(shares), count, p=shares)
    evidence = random.normal(size=(count, len(shares))) + apart * np.eye(len(shares))[labels]
    return 5 * evidence, labels


def fitted(logits, labels, point=None, **more):
    calibration = Calibration.fit(logits, labels, point)
    return DecisionRule(calibration, None, Referral.fit(calibration, logits, labels), **more)


def decided(rule, logits):
    return rule.apply(logits, logits)


@pytest.mark.parametrize("shares", [(0.5, 0.5), (0.85, 0.15), (0.5, 0.3, 0.2)])
@pytest.mark.parametrize("max_error", [0.05, 0.1])
def test_each_called_class_keeps_to_the_limit_on_new_images(shares, max_error):
    rule = fitted(*scores(20_000, shares, 2), max_error=max_error)
    logits, labels = scores(40_000, shares, 2, seed=1)
    found = decided(rule, logits)
    for code in range(len(shares)):
        answered = ~found.refer & (found.labels == code)
        assert answered.sum() > 0.15 * np.sum(labels == code)
        assert np.mean(labels[answered] != code) < max_error + 0.02


@given(st.integers(0, 50), st.floats(0.001, 1), st.floats(0.001, 1))
def test_a_looser_limit_refers_no_further_image(seed, one, other):
    logits, labels = scores(200, (0.6, 0.3, 0.1), 2, seed)
    rule = fitted(logits, labels)
    strict, loose = (
        decided(replace(rule, max_error=limit), logits).refer for limit in sorted([one, other])
    )
    assert not np.any(loose & ~strict)


@pytest.mark.parametrize("point", [None, OperatingPoint(1, sensitivity=0.95)])
def test_a_label_that_is_not_the_most_probable_is_always_referred(point):
    logits, labels = scores(2000, (0.9, 0.1))
    found = decided(fitted(logits, labels, point, max_error=1), logits)
    assert found.refer.any()
    np.testing.assert_array_equal(found.refer, found.labels != found.probabilities.argmax(1))


def test_an_unreadable_image_is_referred():
    rule = fitted(*scores(500, apart=4), max_error=1)
    assert decided(rule, np.array([[np.nan, np.nan], [20, 0]])).refer.tolist() == [True, False]


def test_a_model_that_guesses_answers_nothing():
    assert decided(fitted(*scores(400, apart=0)), scores(2000, apart=0, seed=1)[0]).refer.all()


def test_a_few_right_calls_support_a_loose_limit_but_not_a_strict_one():
    logits, labels = scores(20, apart=9)
    assert not decided(fitted(logits, labels), logits).refer.any()
    assert decided(fitted(logits, labels, max_error=0.001), logits).refer.all()


def test_a_class_that_is_wrongly_called_at_new_sites_is_referred():
    home, (logits, labels) = fitted(*scores(3000, apart=4)), scores(3000, apart=4, seed=1)
    away = logits.copy()
    away[::3] = logits[::3, ::-1] * (labels[::3, None] == 0)  # a third of class 0 looks like 1
    away[(np.arange(3000) % 3 == 0) & (labels == 1)] = [0, 20]
    referral = Referral.fit(home.calibration, away, labels, np.arange(3000) % 4)
    found = decided(replace(home, referral=referral), logits)
    assert referral.sites == 4
    assert found.refer[found.labels == 1].mean() > 0.95 > 0.2 > found.refer[labels == 0].mean()


def test_a_class_that_only_one_site_has_does_not_count_against_the_others():
    logits, labels = scores(3000, (0.4, 0.3, 0.3), apart=5)
    calibration, sites = Calibration.fit(logits, labels), np.where(labels == 2, 0, labels + 1)
    away = np.where((sites[:, None] == 0) & (np.arange(3) == 2), -np.inf, logits)
    rule = DecisionRule(calibration, None, Referral.fit(calibration, away, labels, sites))
    assert decided(rule, logits).refer.mean() < 0.05


def test_a_new_operating_point_gets_its_own_margins():
    logits, labels = scores(2000, (0.7, 0.3), apart=2)
    point = OperatingPoint(1, sensitivity=0.97)
    moved, at_once = fitted(logits, labels).at(point), fitted(logits, labels, point)
    np.testing.assert_allclose(moved.referral.errors, at_once.referral.errors, atol=0.01)
    assert np.abs(moved.referral.errors - fitted(logits, labels).referral.errors).max() > 0.05


def test_without_a_record_of_errors_the_models_own_odds_decide():
    logits = np.log([[0.89, 0.11], [0.91, 0.09]])
    assert decided(DecisionRule(Calibration()), logits).refer.tolist() == [True, False]


@pytest.mark.parametrize("max_error", [0, -0.1, 10, float("nan")])
def test_a_limit_that_is_no_share_is_refused(max_error):
    with pytest.raises(UserError, match="--max-error"):
        DecisionRule(Calibration(), max_error=max_error)
