"""The fits, on Gaussian classes whose shift and mix are known."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from unseen.model.adaptation.refit import Labels
from unseen.model.adaptation.rule import Points
from unseen.model.adaptation.statistics import Statistics
from unseen.model.adaptation.with_labels import fit_with_labels
from unseen.model.adaptation.without_labels import fit_without_labels

WIDTH, CLASSES = 40, 3
MEANS = 4 * torch.eye(WIDTH)[: CLASSES + 1]
SHIFT = torch.cat([torch.tensor([4.0, 0, 0, 0]), torch.ones(WIDTH - 4)])
PARTS = [slice(0, 20), slice(20, WIDTH)]


def draw(counts, shift=0.0, seed=0):
    labels = torch.repeat_interleave(torch.tensor(counts))
    noise = torch.randn(len(labels), WIDTH, generator=torch.Generator().manual_seed(seed))
    return MEANS[labels] + shift + noise, labels


def first_logits(features):
    return features @ MEANS[:CLASSES].T


@pytest.fixture(scope="module")
def statistics():
    features, labels = draw([300] * CLASSES)
    return Statistics.fit(features, first_logits(features), F.one_hot(labels), PARTS)


def site(statistics, counts, shift=SHIFT, seed=1):
    features, labels = draw(counts, shift, seed)
    return Points(statistics.whiten(features), first_logits(features)), labels


def recalls(statistics, rule, shift=SHIFT, classes=CLASSES):
    points, labels = site(statistics, [300] * classes, shift, seed=2)
    right = (rule(points) if rule else points.logits).argmax(1) == labels
    return right.view(classes, -1).double().mean(1)


def with_labels(statistics, counts, unlabelled=(0,)):
    others, _ = site(statistics, list(unlabelled), seed=3)
    return fit_with_labels(statistics, *site(statistics, counts), len(counts), others)


def test_whitening_inverts_the_ridged_covariance_of_each_part():
    features, labels = draw([50] * CLASSES)
    features = features * torch.linspace(0.2, 3, WIDTH)
    found = Statistics.fit(features, first_logits(features), F.one_hot(labels), PARTS)
    residuals = features.view(CLASSES, 50, WIDTH).numpy()
    within = np.mean([np.cov(rows.T, bias=True) for rows in residuals], axis=0)
    twice = found.whitener(found.whitener(torch.eye(WIDTH))).numpy()
    for part in PARTS:
        ridged = within[part, part] + 0.01 * np.trace(within[part, part]) * np.eye(20)
        np.testing.assert_allclose(twice[part, part] @ ridged, np.eye(20), atol=0.02)


@pytest.mark.parametrize("counts", [[5, 5, 5], [14, 2, 1], [8, 8, 0]])
def test_a_few_labels_undo_a_shift_even_for_a_class_that_they_lack(statistics, counts):
    assert recalls(statistics, None).mean() < 0.75
    assert recalls(statistics, with_labels(statistics, counts)).min() > 0.85


def test_labels_add_a_class(statistics):
    assert recalls(statistics, with_labels(statistics, [6] * 4), classes=4).min() > 0.75


def test_many_labels_overrule_the_sources(statistics):
    points, labels = site(statistics, [150] * CLASSES)
    rule = fit_with_labels(statistics, points, (labels + 1) % CLASSES, CLASSES, points[:0])
    points, labels = site(statistics, [100] * CLASSES, seed=2)
    assert (rule(points).argmax(1) == (labels + 1) % CLASSES).double().mean() > 0.9


def test_unlabelled_images_add_to_very_few_labels(statistics):
    alone, both = (with_labels(statistics, [1, 1, 1], more) for more in ([0], [40, 40, 40]))
    assert recalls(statistics, both).mean() > recalls(statistics, alone).mean()


@pytest.mark.parametrize("counts", [[30, 30, 30], [8, 64, 8], [0, 0, 60]])
def test_without_labels_the_shift_is_told_from_the_mix(statistics, counts):
    rule, belief = fit_without_labels(statistics, site(statistics, counts)[0])
    assert belief.is_even == (len(set(counts)) == 1)
    assert recalls(statistics, rule).mean() > recalls(statistics, None).mean() + 0.1


@given(st.lists(st.integers(0, 60), min_size=3, max_size=3).filter(lambda c: sum(c) >= 10))
def test_no_mix_of_classes_does_harm_where_nothing_has_shifted(statistics, counts):
    rule, _ = fit_without_labels(statistics, site(statistics, counts, 0.0)[0])
    assert recalls(statistics, rule, 0.0).mean() > recalls(statistics, None, 0.0).mean() - 0.01


def test_the_stored_correction_is_the_rule_that_was_scored(statistics):
    rule, (features, _) = with_labels(statistics, [4] * 4), draw([5] * 4, SHIFT)
    logits = first_logits(features)
    torch.testing.assert_close(
        rule.correction(statistics)(features, logits),
        rule(Points(statistics.whiten(features), logits)),
        atol=1e-3,
        rtol=1e-3,
    )


def test_cross_validation_gains_nothing_from_a_group_of_copies(statistics):
    points, _ = site(statistics, [60], seed=4)
    groups = torch.arange(60).repeat(5)
    labels = torch.randint(CLASSES, (60,), generator=torch.Generator().manual_seed(0))[groups]

    def accuracy(groups_told):
        given = Labels(statistics, points[groups], labels, groups_told, CLASSES, points[:0])
        return (given.cross_validated().argmax(1) == labels).double().mean()

    assert accuracy(groups) < 0.5 < accuracy(torch.arange(300))
