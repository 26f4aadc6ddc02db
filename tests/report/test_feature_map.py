import numpy as np
from sklearn.manifold import trustworthiness

from unseen.report.feature_map import feature_map


def test_neighbours_on_the_map_are_neighbours_among_the_features():
    random = np.random.default_rng(0)
    turn = random.uniform(0, 2 * np.pi, 150)
    features = np.c_[np.cos(turn), np.sin(turn)] @ random.normal(size=(2, 40))
    halves, anything = (turn < np.pi).astype(str), random.integers(0, 3, 150).astype(str)
    found = feature_map(features, halves, anything)
    assert trustworthiness(features, np.array(found.points)) > 0.98
    assert found.colourings["site"].alike > 0.95 and found.colourings["class"].alike < 0.5


def test_repeated_images_still_get_places():
    features, names = np.repeat(np.eye(2), 20, axis=0), np.repeat(["a", "b"], 20)
    assert np.isfinite(feature_map(features, names, names).points).all()
