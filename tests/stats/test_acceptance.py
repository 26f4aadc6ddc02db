import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import betaln

from unseen.stats.acceptance import Tally


def tally_of(right, wrong, group_size=1):
    correct = np.repeat([True] * right + [False] * wrong, group_size)
    return Tally.of(correct, np.arange(len(correct)) // group_size)


@given(st.integers(8, 300), st.integers(0, 40))
def test_the_bound_is_where_the_beta_binomial_likelihood_ratio_is_twenty(right, wrong):
    low = tally_of(right, wrong).lower_bound()
    better = betaln(right + 1, wrong + 1) + stats.beta.logsf(low, right + 1, wrong + 1)
    at_the_bound = right * np.log(low) + (wrong + 1) * np.log1p(-low)
    assert np.exp(better - at_the_bound) == pytest.approx(20, rel=0.01)
    assert low < stats.beta.ppf(0.05, right, wrong + 1)  # Clopper and Pearson's, for a single test
    assert tally_of(wrong, right).upper_bound() == pytest.approx(1 - low)


@pytest.mark.parametrize("target", [0.7, 0.95])
def test_testing_after_every_label_passes_a_borderline_model_under_one_time_in_twenty(target):
    unpassed, wrong_allowed = np.ones(1), -1  # the exact chance of each number of mistakes
    for labels in range(1, 1001):
        unpassed = np.convolve(unpassed, [target, 1 - target])
        if Tally.expected(1 - (wrong_allowed + 1) / labels, labels).surplus(target) >= 0:
            wrong_allowed += 1
        unpassed[: wrong_allowed + 1] = 0
    assert 0.02 < 1 - unpassed.sum() <= 0.05


def test_images_of_one_patient_that_agree_count_as_one():
    assert tally_of(45, 5, 6).lower_bound() == pytest.approx(tally_of(45, 5).lower_bound())
    assert tally_of(1, 0, 500).lower_bound() < 0.05


def test_rates_count_images_and_not_groups():
    correct, groups = np.array([0, 0, 0, 1], bool), np.array([7, 7, 7, 9])
    assert Tally.of(correct, groups).rate == pytest.approx(1 / 4)
    assert Tally.of(correct, groups, np.array([0, 0, 2, 2])).rate == pytest.approx((0 + 1 / 2) / 2)
    assert Tally.of(correct, groups, np.array([0, 0, 0, 1])).rate == pytest.approx(1 / 2)


@pytest.mark.parametrize(("right", "wrong"), [(10, 0), (39, 1), (8, 2)])
def test_the_growth_needed_is_just_enough_for_a_decision(right, wrong):
    times = tally_of(right, wrong).growth_needed(0.9)
    for share, is_enough in [(1, True), (0.95, False)]:
        later = Tally.expected(right / (right + wrong), share * times * (right + wrong))
        assert (later.lower_bound() >= 0.9 or later.upper_bound() < 0.9) == is_enough


def test_a_rate_on_the_target_still_gets_a_finite_estimate():
    assert 5 < tally_of(45, 5).growth_needed(0.9) < 60
