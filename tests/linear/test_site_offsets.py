from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unseen.learners.registry import make_learner
from unseen.linear.head import Copies, FrozenSources
from unseen.linear.site_offsets import FilledCells

WIDTH, CLASSES = 60, 6


def world(seed, site_size):
    """Draws images of given classes and sites. Site 2 resembles site 0."""
    random = np.random.default_rng(seed)
    classes, sites = random.normal(size=(CLASSES, WIDTH)), random.normal(size=(3, WIDTH))
    sites[2] = 0.8 * sites[0] + 0.2 * sites[2]

    def draw(labels, domains):
        noise = random.normal(size=(len(labels), WIDTH))
        features = (classes[labels] + site_size * sites[domains] + noise).astype(np.float32)
        rows = np.arange(len(labels))
        return FrozenSources(rows, labels, domains, features.__getitem__, [slice(0, WIDTH)])

    return draw


def accuracy(head, sources):
    return np.mean(head(sources.features(sources.rows)).argmax(1) == sources.labels)


def solved(sources, **options):
    return make_learner("anchored", options).solve(sources)


@pytest.mark.parametrize("seed", range(3))
def test_classes_that_each_have_one_site_are_still_found_at_a_new_one(seed):
    draw, labels = world(seed, site_size=2), np.arange(600) % CLASSES
    sources, new = draw(labels, labels % 2), draw(labels, 0 * labels + 2)
    assert accuracy(solved(sources, sites=0), new) < 0.65
    assert accuracy(solved(sources), new) > 0.9
    assert accuracy(solved(sources), draw(labels, labels % 2)) > 0.95


def test_nothing_changes_where_every_site_has_every_class():
    labels = np.arange(600) % CLASSES
    sources = world(0, 2)(labels, (np.arange(600) < 12) * 7 % 5)
    assert np.array_equal(solved(sources).weight, solved(sources, sites=0).weight)


@given(st.integers(0, 999), st.integers(2, 5), st.integers(2, 5), st.floats(0.1, 5))
def test_the_means_are_those_of_the_gaussian_process(seed, classes, sites, strength):
    random = np.random.default_rng(seed)
    filled = random.random((classes, sites)) < 0.5
    filled[:, 0] = filled[0] = True
    labels, places = np.nonzero(filled)
    means = random.normal(size=(len(labels), 9)) + 2 * random.normal(size=(sites, 9))[places]

    same_class, same_site = labels[:, None] == labels, places[:, None] == places
    distances = np.square(means[:, None] - means).sum(2)
    ratio = distances[~same_class & ~same_site].mean() / distances[~same_class & same_site].mean()
    variance, flat = strength * max(2 * ratio - 2, 0), 1e7
    kernel = flat + same_class + variance * same_site + np.eye(len(labels))
    expected = (flat + (np.arange(classes)[:, None] == labels)) @ np.linalg.solve(kernel, means)
    expected += (expected - expected.mean(0)) / sites
    found = FilledCells(labels, places, means).class_means(slice(None), lambda rows: rows, strength)
    np.testing.assert_allclose(found, expected, atol=1e-4)


@given(st.integers(0, 999), st.sampled_from([18, 300]))
def test_the_covariance_is_taken_around_the_corrected_means(seed, images):
    labels = np.arange(images) % CLASSES
    sources = world(seed, 2)(labels, labels % 2)
    features = sources.features(sources.rows).astype(float)
    observed = np.stack([features[labels == label].mean(0) for label in range(CLASSES)])

    def scatter(means):
        return (features - means[labels]).T @ (features - means[labels]) / images

    ridge = 0.01 * np.trace(scatter(observed)) * np.eye(WIDTH)
    plain = np.linalg.inv(scatter(observed) + ridge)
    means = FilledCells.if_incomplete(sources).class_means(slice(None), plain.__rmatmul__, 1)
    expected = (means - means.mean(0)) @ np.linalg.inv(scatter(means) + ridge)
    np.testing.assert_allclose(solved(sources).weight, expected, atol=1e-3)


@pytest.mark.parametrize("alike", [False, True])
def test_one_image_and_one_site_for_each_class_give_a_working_head(alike):
    labels = np.arange(3)
    sources = world(0, 1)(labels, labels)
    sources = replace(sources, copies=Copies(labels[:1], sources.features(labels[:1]), 0.5))
    if alike:
        sources = replace(sources, features=lambda rows: np.ones((len(rows), WIDTH)), copies=None)
    head = solved(sources)
    assert np.isfinite(head.weight).all() and (alike or accuracy(head, sources) == 1)
