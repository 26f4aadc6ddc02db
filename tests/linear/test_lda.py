import numpy as np
from sklearn.covariance import ShrunkCovariance
from toys import toy_arrays, toy_data, toy_plan

from unseen import load_data
from unseen.deep.training.copies import copies_of
from unseen.learners.registry import make_learner
from unseen.linear.head import FrozenSources
from unseen.runs.labelled import known
from unseen.study.train_head import head_model


def test_the_head_is_the_discriminant_of_the_shrunk_within_class_covariance():
    labels = np.repeat(np.arange(3), 30)
    features = np.random.default_rng(0).normal(size=(90, 5)) + np.eye(3, 5)[labels]
    features = (features - features.mean(0)) / features.std(0)
    means = np.stack([features[labels == label].mean(0) for label in range(3)])
    expected = means @ ShrunkCovariance(shrinkage=0.4).fit(features - means[labels]).precision_
    sources = FrozenSources(np.arange(90), labels, 0 * labels, features.__getitem__, [slice(5)])
    head = make_learner("lda", {"shrinkage": 0.4}).solve(sources)
    np.testing.assert_allclose(head.weight, expected, atol=1e-4)
    np.testing.assert_allclose(head.bias, -(expected * means).sum(1) / 2, atol=1e-4)


def test_restyled_copies_carry_one_source_to_a_site_of_other_colours():
    images, labels, domains = toy_arrays(domains=2, per_class=30)
    held_out = np.array(domains) == "d1"
    # The source's tint gives the class away, and the other site's suggests the wrong one.
    classes = np.unique(labels, return_inverse=True)[1]
    tints = 0.7 + 0.3 * np.eye(3)[(classes + held_out) % 3]
    faint_bars = 150 + images.mean(3, keepdims=True) / 2
    images = (faint_bars * tints[:, None, None]).clip(max=255).astype(np.uint8)
    data = load_data(images, labels=labels, domains=domains)

    def accuracy(copies):
        plan = toy_plan("lda", data, holdout=["d1"], preset="quick", copies=copies)
        logits = head_model(data, plan)[0].outputs(np.flatnonzero(held_out))[1]
        return (logits.argmax(1) == data.label.codes[held_out]).mean()

    assert accuracy(600) > accuracy(0) + 0.1


def copies_for(data, count, seed=0):
    plan = toy_plan("lda", data, preset="quick", seed=seed)
    task = plan.task(data, plan.split(data))
    train = known(data, task, np.arange(len(data)))
    positions, copies = copies_of(data, task, train, count)
    return train.labels[positions], train.domains[positions], copies.pixel_keys.tolist()


def test_copies_are_spread_evenly_and_the_same_for_every_seed():
    labels, domains, keys = copies_for(toy_data(), 90)
    assert set(np.bincount(labels * 3 + domains)) == {10}
    assert len(set(keys)) == 90 and keys == copies_for(toy_data(), 90, seed=1)[2]


def test_with_more_classes_than_a_domain_has_copies_every_class_gets_some():
    assert np.bincount(copies_for(toy_data(classes=6, per_class=2), 12)[0]).tolist() == [2] * 6
