import itertools
import runpy
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import roc_auc_score

from unseen.stats import metrics
from unseen.stats.curves import referral_curve, reliability_curve, roc_curve
from unseen.stats.estimates import mean_of
from unseen.stats.intervals import at_a_new_site, at_these_sites, interval_of
from unseen.stats.metrics import METRICS, Answers, best_constant
from unseen.stats.subgroups import subgroups_of

SIMULATION = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "coverage.py"))


def rates(world, repeats):
    return SIMULATION["rates"](SIMULATION["WORLDS"][world], "balanced_accuracy", repeats)


def share(values, groups=None):
    return mean_of(np.asarray(values), np.arange(len(values)) if groups is None else groups)


def width(interval):
    return interval.high - interval.low


@pytest.mark.parametrize("world", ["1 site, 10 of a rare class", "1 site, 3 points by seed"])
def test_intervals_cover_and_false_winners_are_rare(world):
    found = rates(world, 300)
    assert min(found["Score"], found["Gain"]) >= 0.92 and found["False winner"] <= 0.05


def test_a_gain_of_five_points_at_three_sites_is_found():
    assert rates("5-point gain, 1 point by run", 60)["Gain found"] >= 0.8


@pytest.mark.parametrize("images", [1, 3, 10, 60])
def test_a_share_is_covered_whatever_its_true_value(images):
    found = [interval_of(share(np.arange(images) < right)) for right in range(images + 1)]
    for truth in np.linspace(0.005, 0.995, 100):
        covered = [each.low <= truth <= each.high for each in found]
        assert stats.binom.pmf(range(images + 1), images, truth) @ covered >= 0.95


@pytest.mark.parametrize("name", METRICS)
def test_the_variance_is_that_of_resampling_groups(name):
    random = np.random.default_rng(0)
    labels = random.integers(3, size=150).repeat(4)
    logits = random.normal(size=(150, 3)).repeat(4, axis=0) + random.normal(0, 0.3, (600, 3))
    logits += np.eye(3)[labels]
    answers = Answers(labels, logits.argmax(1), np.arange(600) // 4, logits)
    draws = (4 * random.integers(150, size=(150, 150, 1)) + np.arange(4)).reshape(150, -1)
    resampled = np.std([METRICS[name].measure(answers[rows]).value for rows in draws])
    assert METRICS[name].measure(answers).variance ** 0.5 == pytest.approx(resampled, rel=0.15)


def test_the_same_groups_at_every_site_are_not_new_evidence():
    values = np.arange(4000) % 2
    repeated = at_these_sites([{0: share(values)}] * 4)
    apart = at_these_sites([{0: share(values, np.arange(4000) + 4000 * d)} for d in range(4)])
    assert width(repeated) == pytest.approx(2 * width(apart), rel=0.01)


def test_luck_far_beyond_what_is_assumed_gives_students_interval():
    scores = [0.5, 0.6, 0.7]
    site = {seed: share(np.arange(10**5) < 10**5 * score) for seed, score in enumerate(scores)}
    found, expected = at_these_sites([site], 0.01), stats.ttest_1samp(scores, 0)
    assert (found.low, found.high) == pytest.approx(expected.confidence_interval(), abs=0.002)


@given(st.lists(st.lists(st.booleans(), min_size=1, max_size=6), min_size=1, max_size=5))
def test_any_sizes_give_an_ordered_finite_interval(sites):
    sites = [{0: share(values), 1: share(values[::-1])} for values in sites]
    for found in (at_these_sites(sites, 0.03), at_a_new_site(sites, 0.03)):
        assert found is None or -np.inf < found.low <= found.mean <= found.high < np.inf


@given(st.lists(st.lists(st.integers(0, 3), min_size=1, max_size=9), min_size=1, max_size=3))
def test_no_constant_answer_beats_the_best(sites):
    counts = np.array([np.bincount(labels, minlength=4) for labels in sites])
    for metric in (metrics.ACCURACY, metrics.BALANCED_ACCURACY, metrics.MACRO_F1):

        def always(answer, labels, metric=metric):
            answers = Answers(labels, 0 * labels + answer, np.arange(len(labels)))
            return metric.measure(answers).value

        scores = [np.mean([always(c, np.array(labels)) for labels in sites]) for c in range(4)]
        answer, score = best_constant(metric, counts)
        assert score == pytest.approx(max(scores)) == scores[answer]


def test_the_curves_of_true_probabilities():
    random = np.random.default_rng(0)
    second = random.random(5000)
    labels = (random.random(5000) < second).astype(int)
    answers = Answers(
        labels, second.round().astype(int), np.arange(5000), np.c_[1 - second, second]
    )
    roc = [(1 - p.specificity.mean, p.sensitivity.mean) for p in roc_curve(answers, 1)]
    area = sum((b[0] - a[0]) * (a[1] + b[1]) / 2 for a, b in itertools.pairwise(roc))
    assert area == pytest.approx(roc_auc_score(labels, second), abs=0.003)
    for positive in (None, 1):
        curve = reliability_curve(answers, positive)
        assert [p.correct.mean for p in curve] == pytest.approx(
            [p.confidence for p in curve], abs=0.05
        )


@pytest.mark.parametrize(
    ("values", "names"),
    [
        (["M", "", "F", "M"], ["F", "M", "(empty)"]),
        (["10", "2", "2", "1"], ["1", "2", "10"]),
        (
            [*map(str, range(1, 21)), "", "90+"],
            ["1 to 5", "6 to 10", "11 to 15", "16 to 20", "90+", "(empty)"],
        ),
        ([f"{n},5" for n in range(8)], ["0,5 to 1,5", "2,5 to 3,5", "4,5 to 5,5", "6,5 to 7,5"]),
    ],
)
def test_numbers_are_binned_and_text_is_not(values, names):
    assert list(subgroups_of(values)) == names


@given(
    st.lists(st.text("1.,-ae", max_size=3) | st.integers(0, 99).map(str), min_size=1, max_size=60)
)
def test_every_image_is_in_one_subgroup(values):
    assert sorted(np.concatenate(list(subgroups_of(values).values()))) == list(range(len(values)))


def test_the_referral_curve_passes_through_what_the_model_referred():
    random = np.random.default_rng(0)
    margin, unfamiliar = random.random(200), random.random(200) < 0.1
    correct, refer = random.random(200) < 0.5 + margin / 2, unfamiliar | (margin < 0.3)
    curve = referral_curve(correct, margin, refer, unfamiliar)
    assert curve.chosen == pytest.approx((refer.mean(), 1 - correct[~refer].mean()))
    assert curve.chosen in zip(curve.referred, curve.error, strict=True)
    assert (curve.referred[0], curve.error[0]) == pytest.approx((0, 1 - correct.mean()))
    clearest = np.argsort(np.where(refer, 0, margin))[-10:]
    assert curve.error[-1] == pytest.approx(1 - correct[clearest].mean())
