"""The fits, on Gaussian classes whose shift and mix are known."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from unseen.linear.adapting.decision import calibration_at_site, rule_at_site
from unseen.linear.adapting.labelled import cross_validated, fit_with_labels
from unseen.linear.adapting.site import SiteImages, on_raw_features
from unseen.linear.adapting.unlabelled import fit_without_labels
from unseen.linear.calibration import Calibration
from unseen.linear.decision import DecisionRule
from unseen.linear.operating_point import OperatingPoint
from unseen.linear.referral import Referral
from unseen.linear.statistics import SourceStatistics

WIDTH, CLASSES = 40, 3
MEANS = 4 * np.eye(WIDTH)[: CLASSES + 1]
SHIFT = np.concatenate([[4.0, 0, 0, 0], np.ones(WIDTH - 4)])
PARTS = [slice(0, 20), slice(20, WIDTH)]


def draw(counts, shift=0.0, seed=0):
    labels = np.repeat(np.arange(len(counts)), counts)
    noise = np.random.default_rng(seed).normal(size=(len(labels), WIDTH))
    return (MEANS[labels] + shift + noise).astype(np.float32), labels


def first_logits(features):
    return features @ MEANS[:CLASSES].T


def statistics_of(features, labels):
    return SourceStatistics.fit(features, first_logits(features), labels, 0 * labels, PARTS)


@pytest.fixture(scope="module")
def statistics():
    return statistics_of(*draw([300] * CLASSES))


def site(statistics, counts, shift=SHIFT, seed=1):
    features, labels = draw(counts, shift, seed)
    return SiteImages(statistics.whiten(features), first_logits(features)), labels


def recalls(statistics, correction, shift=SHIFT, classes=CLASSES):
    images, labels = site(statistics, [300] * classes, shift, seed=2)
    right = (images.corrected(correction) if correction else images.logits).argmax(1) == labels
    return right.reshape(classes, -1).mean(1)


def with_labels(statistics, counts, shift=SHIFT, seed=1):
    return fit_with_labels(statistics, *site(statistics, counts, shift, seed), len(counts))


def test_whitening_inverts_the_ridged_covariance_of_each_part():
    features, labels = draw([50] * CLASSES)
    features *= np.linspace(0.2, 3, WIDTH)
    found = statistics_of(features, labels)
    within = np.mean([np.cov(rows.T, bias=True) for rows in np.split(features, CLASSES)], axis=0)
    twice = found.whitener(found.whitener(np.eye(WIDTH)))
    for part in PARTS:
        ridged = within[part, part] + 0.01 * np.trace(within[part, part]) * np.eye(20)
        np.testing.assert_allclose(twice[part, part] @ ridged, np.eye(20), atol=0.02)


def test_the_statistics_withhold_the_features_of_a_rare_class():
    features, labels = draw([40, 40, 1])
    moved = features.copy()
    moved[-1] += 3
    one, other = statistics_of(features, labels), statistics_of(moved, labels)
    np.testing.assert_array_equal(one.centre, other.centre)
    np.testing.assert_allclose(one.means, other.means, atol=1e-4)
    assert recalls(one, with_labels(one, [6] * 3).correction).min() > 0.85


@pytest.mark.parametrize("counts", [[5, 5, 5], [14, 2, 1], [8, 8, 0]])
def test_a_few_labels_undo_a_shift_even_for_a_class_that_they_lack(statistics, counts):
    assert recalls(statistics, None).mean() < 0.75
    assert recalls(statistics, with_labels(statistics, counts).correction).min() > 0.85


def test_a_model_that_fits_the_site_stays_nearly_as_it_is(statistics):
    fits = [with_labels(statistics, [7] * 3, 0.0, seed) for seed in range(20)]
    assert np.mean([fit.strength for fit in fits]) < 0.4
    assert with_labels(statistics, [7] * 3).strength > 0.95
    after = np.mean([recalls(statistics, fit.correction, 0.0) for fit in fits])
    assert after > recalls(statistics, None, 0.0).mean() - 0.002


def test_labels_add_a_class(statistics):
    assert recalls(statistics, with_labels(statistics, [6] * 4).correction, classes=4).min() > 0.75


def test_many_labels_overrule_the_sources(statistics):
    images, labels = site(statistics, [150] * CLASSES)
    fit = fit_with_labels(statistics, images, (labels + 1) % CLASSES, CLASSES)
    images, labels = site(statistics, [100] * CLASSES, seed=2)
    assert np.mean(images.corrected(fit.correction).argmax(1) == (labels + 1) % CLASSES) > 0.9


@pytest.mark.parametrize("counts", [[30, 30, 30], [8, 64, 8], [0, 0, 60]])
def test_without_labels_a_shift_that_no_mix_explains_is_reduced(statistics, counts):
    shift = SHIFT + MEANS[0]
    correction = fit_without_labels(statistics, site(statistics, counts, shift)[0])
    assert recalls(statistics, correction, shift).mean() > recalls(statistics, None, shift).mean()


@given(
    st.lists(st.integers(0, 60), min_size=3, max_size=3).filter(lambda c: sum(c) >= 10),
    st.sampled_from([0, 0.5]),
)
def test_no_mix_does_harm_where_the_first_model_is_still_right(statistics, counts, distance):
    shift = distance * (SHIFT - MEANS[0])
    correction = fit_without_labels(statistics, site(statistics, counts, shift)[0])
    before, after = (recalls(statistics, each, shift).mean() for each in (None, correction))
    assert after > before - 0.01


def test_the_stored_correction_is_the_one_that_was_scored(statistics):
    correction, (features, _) = with_labels(statistics, [4] * 4).correction, draw([5] * 4, SHIFT)
    logits = first_logits(features)
    np.testing.assert_allclose(
        on_raw_features(correction, statistics)(features, logits),
        correction(statistics.whiten(features), logits),
        atol=1e-3,
        rtol=1e-3,
    )


def test_cross_validation_never_sees_the_label_of_an_image_or_of_its_group(statistics):
    images, labels = site(statistics, [8] * CLASSES)
    units = np.arange(24) // 3
    changed = np.where(units == 0, [0, 1, 2] * 8, labels)
    one, other = (cross_validated(statistics, images, y, units, CLASSES) for y in (labels, changed))
    np.testing.assert_array_equal(one[:3], other[:3])
    assert not np.allclose(one[3:], other[3:])


def two_classes(each, offset=0.0, seed=0):
    """The difference of the logits is normal with unit variance, at -1 or 1 plus `offset`."""
    labels = np.repeat([0, 1], each)
    scores = 2 * labels - 1 + offset + np.random.default_rng(seed).normal(size=2 * each)
    return np.stack([0 * scores, scores], axis=1), labels


def boundary(calibration):
    grid = np.linspace(-6, 6, 12001)
    called = calibration.decide(calibration.probabilities(np.stack([0 * grid, grid], axis=1)))
    return grid[called.argmax()]


@pytest.mark.parametrize("positive", [0, 1])
def test_a_threshold_moves_as_far_as_the_labels_justify(positive):
    first = Calibration.fit(*two_classes(3000), OperatingPoint(positive, sensitivity=0.9))
    at_sources = (2 * positive - 1) * (1 - norm.ppf(0.9))
    assert boundary(first) == pytest.approx(at_sources, abs=0.1)

    def mean_move(each):
        fits = (calibration_at_site(first, *two_classes(each, -2, seed)) for seed in range(20))
        return np.mean([boundary(fit) for fit in fits]) - boundary(first)

    assert -0.9 < mean_move(2) < 0
    assert mean_move(9) == pytest.approx(-1, abs=0.3)
    assert mean_move(500) == pytest.approx(-2, abs=0.15)
    logits, labels = two_classes(10, -2)
    unmoved = calibration_at_site(first, logits[labels != positive], labels[labels != positive])
    assert boundary(unmoved) == pytest.approx(boundary(first), abs=0.002)


def test_referral_is_set_anew_only_on_enough_labels():
    sources = two_classes(1000)
    first = DecisionRule(Calibration.fit(*sources))
    first = replace(first, referral=Referral.fit(first.calibration, *sources))
    assert rule_at_site(first, *two_classes(10), np.arange(20)).referral is first.referral

    (logits, labels), (fresh, truth) = two_classes(500, 1, seed=1), two_classes(2000, 1, seed=2)
    errors = []
    for rule in (first, rule_at_site(first, logits, labels, np.arange(1000))):
        found = rule.apply(fresh, fresh)
        errors.append(np.mean((found.labels != truth)[~found.refer]))
    assert errors[1] < 0.13 < errors[0]
