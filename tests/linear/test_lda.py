import numpy as np
import torch
from sklearn.covariance import ShrunkCovariance
from toys import fitted, toy_arrays, toy_data, toy_plan

from unseen import load_data
from unseen.deep.training.build import build
from unseen.deep.training.copies import restyled


def test_the_head_is_the_discriminant_of_the_shrunk_within_class_covariance():
    built = fitted("lda", toy_data(per_class=10), preset="quick", **{"lda.shrinkage": 0.4})
    train = built.examples.train
    features = built.network.encoder(built.examples.feed.plain(train.rows)).double().numpy()
    means = np.stack([features[train.labels == label].mean(0) for label in range(3)])
    within = ShrunkCovariance(shrinkage=0.4).fit(features - means[train.labels])
    expected = means @ within.precision_
    np.testing.assert_allclose(built.network.head.weight.detach(), expected, rtol=0.01, atol=0.02)
    bias = -(expected * means).sum(1) / 2
    np.testing.assert_allclose(built.network.head.bias.detach(), bias, rtol=0.01)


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
        built = fitted("lda", data, holdout=["d1"], preset="quick", **{"lda.copies": copies})
        logits = built.network(built.examples.feed.plain(np.flatnonzero(held_out)))
        return (logits.argmax(1).numpy() == data.label.codes[held_out]).mean()

    assert accuracy(600) > accuracy(0) + 0.1


def test_copies_are_spread_evenly_and_the_same_for_every_seed():
    data, made = toy_data(), []
    for seed in (0, 1):
        built = build(data, toy_plan("lda", data, preset="quick", seed=seed, split="all"))
        train = built.examples.train
        positions, inputs = restyled(data, built.task, train, 90, built.examples.feed)
        made.append(inputs)
    assert set(np.bincount(train.labels[positions] * 3 + train.domains[positions])) == {10}
    assert len(inputs.unique(dim=0)) == 90
    assert torch.equal(*made)


def test_with_more_classes_than_a_domain_has_copies_every_class_gets_some():
    data = toy_data(classes=6, per_class=2)
    built = build(data, toy_plan("lda", data, preset="quick", split="all"))
    train = built.examples.train
    positions, _ = restyled(data, built.task, train, 12, built.examples.feed)
    assert np.bincount(train.labels[positions]).tolist() == [2] * 6


def test_a_gradient_method_is_shown_its_share_of_copies_with_their_own_labels():
    built = fitted("erm", preset="quick", copies=90, copies_share=0.75, batch_size=200, steps=1)
    train, batch = built.examples.train, built.examples.batch(0)
    rows, copies = restyled(built.data, built.task, train, 90, built.examples.feed)
    is_copy, which = (batch.inputs[:, None] == copies).all(2).max(1)
    assert 0.7 < is_copy.float().mean() < 0.8
    assert batch.labels[is_copy].tolist() == train.labels[rows[which[is_copy]]].tolist()
