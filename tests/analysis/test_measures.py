import math

import numpy as np
import pytest

from unseen.deep.analysis import measures

RANDOM = np.random.default_rng(0)


def test_cosines_tell_orthogonal_features_from_ones_that_only_cancel():
    left, right = RANDOM.random((2, 400, 4))
    left[:, :2] = right[:, 2:] = 0
    assert set(measures.cosines(left, right).values()) == {0}
    signed = RANDOM.choice([-1.0, 1.0], (400, 1)) * [3, 4]
    found = measures.cosines(signed, signed)
    assert abs(found["random_pairs"]) < 0.05
    assert found["random_pairs_absolute"] == found["same_image"] == pytest.approx(1)


def test_centroid_entropy_uses_the_plain_distance():
    train, domains = np.array([[-1.0, 0], [1, 0], [3, 4]]), np.array([0, 0, 1])
    found = measures.centroid_entropy(train, domains, np.zeros((1, 2)), np.array([0]))
    assert found == pytest.approx(math.log(1 + math.exp(-5)))


def test_the_probe_sees_a_domain_that_a_small_scale_hides_from_the_centroids():
    domains = np.arange(400) % 2
    noise = RANDOM.normal(size=(400, 3))
    tiny = (noise + 8 * domains[:, None]) * 1e-4

    def halves(features):
        return features[:200], domains[:200], features[200:], domains[200:]

    assert measures.centroid_entropy(*halves(tiny)) == pytest.approx(math.log(2), abs=0.01)
    assert measures.domain_probe(*halves(tiny)) == 1
    assert measures.domain_probe(*halves(noise)) < 0.62


def test_the_projection_sums_to_the_mean_squared_cosine():
    first, second = (z / np.linalg.norm(z, axis=1)[:, None] for z in RANDOM.normal(size=(2, 9, 5)))
    energy = measures.projection_energy(7 * first, second)
    assert energy.sum() == pytest.approx(np.mean((first @ second.T) ** 2))
