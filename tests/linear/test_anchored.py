from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from sklearn.covariance import EmpiricalCovariance
from toys import fitted, toy_data

from unseen.deep.core import Anchors, FrozenSources, Task
from unseen.deep.training.fit import refit
from unseen.deep.training.sources import frozen_sources
from unseen.learners.registry import make_learner
from unseen.learners.settings import Settings

PARTS = {"own": slice(0, 6), "centre": slice(6, 10)}


def sources_of(features, labels, directions=None):
    classes = tuple(map(str, np.unique(labels)))
    anchors = [] if directions is None else [Anchors(PARTS["own"], F.normalize(directions))]
    scale = features.std(0) + 0.1
    return FrozenSources(
        task=Task(Settings(), classes, ("site",), {}, "features", True),
        labels=labels,
        domains=np.zeros_like(labels),
        features=lambda rows: features[rows] / scale,
        scale=scale,
        parts=PARTS,
        anchors=lambda: anchors,
        restyled=None,
    )


def logits(sources, features, **options):
    weight, bias = make_learner("anchored", options).solve(sources)
    scores = (features / sources.scale).double() @ weight.T + bias
    return scores - scores.mean(1, keepdim=True)


def site(seed, shortcut):
    """Columns 0-2 tell the class faintly at every site. Columns 3-5 tell it loudly, or lie."""
    labels = np.repeat(np.arange(3), 60)
    features = torch.randn(180, 10, generator=torch.Generator().manual_seed(seed)) / 4
    features[:, :3] += torch.eye(3)[labels]
    features[:, 3:6] += 1.3 * torch.eye(3)[(labels + shortcut) % 3]
    return features, labels


@given(st.integers(0, 99), st.floats(1e-3, 1))
def test_its_logits_are_the_sum_of_each_parts_gaussian_log_likelihoods(seed, ridge):
    features, labels = site(seed, 0)
    expected = np.zeros((180, 3))
    for part in PARTS.values():
        rows = features[:, part].double().numpy()
        means = np.stack([rows[labels == label].mean(0) for label in range(3)])
        within = EmpiricalCovariance().fit(rows - means[labels]).covariance_
        precision = np.linalg.inv(within + ridge * np.trace(within) * np.eye(len(within)))
        gaps = rows[:, None] - means
        expected -= np.einsum("nci,ij,ncj->nc", gaps, precision, gaps) / 2
    found = logits(sources_of(features, labels), features, ridge=ridge)
    np.testing.assert_allclose(found, expected - expected.mean(1, keepdims=True), atol=2e-3)


def test_true_names_carry_the_head_past_a_shortcut_of_the_sources():
    sources = sources_of(*site(0, 0), torch.eye(3, 6))
    features, labels = site(1, 1)

    def accuracy(names):
        return (logits(sources, features, names=names).argmax(1).numpy() == labels).mean()

    assert accuracy(0) < 0.3 and accuracy(1.5) > 0.7


def test_names_that_the_sources_contradict_get_no_weight():
    features, labels = site(0, 0)
    misnamed = sources_of(features, labels, torch.eye(3, 6).roll(1, 0))
    assert torch.equal(logits(misnamed, features), logits(misnamed, features, names=0))


@pytest.mark.parametrize("directions", [None, torch.ones(3, 6)])
def test_one_image_of_each_class_and_names_that_read_alike_give_a_working_head(directions):
    features, labels = (values[::60] for values in site(0, 0))
    found = logits(sources_of(features, labels, directions), features)
    assert found.argmax(1).tolist() == [0, 1, 2]


def test_refitting_gives_the_head_of_all_source_images():
    data = toy_data()
    built = fitted("anchored", data, preset="quick", holdout=["d0"])
    whole = fitted("anchored", data, preset="quick", holdout=["d0"], split="all")
    inputs = built.examples.feed.plain(built.split.test)

    def gap():
        one, other = (each.network(inputs).log_softmax(1) for each in (built, whole))
        return ((one - other).abs().max() / other.abs().max()).item()

    assert gap() > 0.01
    refit(built)
    assert gap() < 1e-3


def test_descriptions_take_the_place_of_names(monkeypatch):
    asked = []
    monkeypatch.setattr(
        "unseen.deep.training.sources.embed_texts", lambda _, texts: asked.extend(texts) or []
    )
    built = fitted("erm", toy_data(rename={"c0": "leaf_rust"}), preset="quick")
    built = replace(built, data=replace(built.data, descriptions={"c1": "a yellowed leaf"}))
    frozen_sources(built, built.examples.train).anchors()
    assert {"leaf rust", "a yellowed leaf", "c2"} <= set(asked) and "c1" not in asked
