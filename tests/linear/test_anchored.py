import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.covariance import EmpiricalCovariance
from toys import toy_arrays, toy_plan

import unseen
from unseen.learners.registry import make_learner
from unseen.linear.head import Anchors, FrozenSources
from unseen.study.train_head import head_model

PARTS = {"own": slice(0, 6), "centre": slice(6, 10)}


def sources_of(features, labels, directions=None):
    anchors = [] if directions is None else [Anchors(PARTS["own"], directions)]
    rows, domains = np.arange(len(labels)), np.zeros_like(labels)
    return FrozenSources(rows, labels, domains, features.__getitem__, [*PARTS.values()], anchors)


def logits(sources, features, **options):
    scores = make_learner("anchored", options).solve(sources)(features)
    return scores - scores.mean(1, keepdims=True)


def site(seed, shortcut):
    """Columns 0-2 tell the class faintly at every site. Columns 3-5 tell it loudly, or lie."""
    labels = np.repeat(np.arange(3), 60)
    features = np.random.default_rng(seed).standard_normal((180, 10), np.float32) / 4
    features[:, :3] += np.eye(3)[labels]
    features[:, 3:6] += 1.3 * np.eye(3)[(labels + shortcut) % 3]
    return features, labels


@given(st.integers(0, 99), st.floats(1e-3, 1))
def test_its_logits_are_the_sum_of_each_parts_gaussian_log_likelihoods(seed, ridge):
    features, labels = site(seed, 0)
    expected = np.zeros((180, 3))
    for part in PARTS.values():
        rows = features[:, part].astype(float)
        means = np.stack([rows[labels == label].mean(0) for label in range(3)])
        within = EmpiricalCovariance().fit(rows - means[labels]).covariance_
        precision = np.linalg.inv(within + ridge * np.trace(within) * np.eye(len(within)))
        gaps = rows[:, None] - means
        expected -= np.einsum("nci,ij,ncj->nc", gaps, precision, gaps) / 2
    found = logits(sources_of(features, labels), features, ridge=ridge)
    np.testing.assert_allclose(found, expected - expected.mean(1, keepdims=True), atol=2e-3)


def test_true_names_carry_the_head_past_a_shortcut_of_the_sources():
    sources = sources_of(*site(0, 0), np.eye(3, 6))
    features, labels = site(1, 1)

    def accuracy(names):
        return (logits(sources, features, names=names).argmax(1) == labels).mean()

    assert accuracy(0) < 0.3 and accuracy(1.5) > 0.7


def test_names_that_the_sources_contradict_get_no_weight():
    features, labels = site(0, 0)
    misnamed = sources_of(features, labels, np.roll(np.eye(3, 6), 1, 0))
    assert np.array_equal(logits(misnamed, features), logits(misnamed, features, names=0))


@pytest.mark.parametrize("directions", [None, np.ones((3, 6))])
def test_one_image_of_each_class_and_names_that_read_alike_give_a_working_head(directions):
    features, labels = (values[::60] for values in site(0, 0))
    found = logits(sources_of(features, labels, directions), features)
    assert found.argmax(1).tolist() == [0, 1, 2]


def test_the_head_is_solved_on_all_source_images_and_validated_by_heads_without_each():
    images, labels, domains = toy_arrays(per_class=10)
    data = unseen.load_data(
        images, labels=np.random.default_rng(0).permutation(labels), domains=domains
    )

    def fitted(**settings):
        return head_model(
            data, toy_plan("anchored", data, preset="quick", holdout=["d0"], **settings)
        )[0]

    usual = fitted(**{"anchored.ridge": 1e-6})
    np.testing.assert_allclose(
        usual.head.weight, fitted(split="all", **{"anchored.ridge": 1e-6}).head.weight
    )
    scores = usual.validation
    assert scores.rows.tolist() == list(range(30, 90))
    # The labels are random, so only a head that saw an image can know its label.
    assert np.mean(usual.outputs(scores.rows)[1].argmax(1) == scores.labels) > 0.9
    assert np.mean(scores.logits.argmax(1) == scores.labels) < 0.55
