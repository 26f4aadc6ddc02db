import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unseen.stats.shortcut import classes_follow_sites, shortcut_of

NAMES = (["north", "south"], ["healthy", "sick"])


def measured(counts, of_class, of_site, seed=0):
    """For a model whose score is a known mix of the class, the site and noise of variance 1."""
    counts = np.array(counts)
    sites, labels = np.divmod(np.repeat(np.arange(4), counts.ravel()), 2)
    noise = np.random.default_rng(seed).standard_normal(len(sites))
    score = of_class * (2 * labels - 1) + of_site * (2 * sites - 1) + noise
    logits = np.stack([0 * score, score], 1)
    return shortcut_of(counts, NAMES, (sites, labels), logits, (score > 0) == labels)


@pytest.mark.parametrize(
    ("counts", "follows"),
    [
        ([[90, 10], [10, 90]], True),
        ([[500, 0], [500, 30]], True),  # the rare class has one site
        (np.kron(np.eye(2, dtype=int), [20] * 5), True),  # five classes at each site
        ([[90, 10], [180, 20]], False),
        ([[3, 0], [0, 3]], False),  # within chance
        (np.tile(20 * np.eye(2, dtype=int), (15, 1)), False),  # patients as sites
        ([[50, 50], [0, 0]], False),
    ],
)
def test_classes_follow_sites_only_markedly_and_beyond_chance(counts, follows):
    assert classes_follow_sites(np.array(counts)) == follows


@given(st.floats(0, 3), st.floats(0, 3), st.integers(0, 99))
def test_with_every_cell_the_share_is_the_sites_true_part_of_the_variance(of_class, of_site, seed):
    found = measured([[5000, 500], [500, 5000]], of_class, of_site, seed)
    true = of_site**2 / (of_site**2 + of_class**2 + 1)
    assert (found.least, found.most) == pytest.approx((true, true), abs=0.05)
    assert "between" not in found.findings()[0]


def test_a_model_of_the_site_fails_away_from_a_classs_main_site():
    found = measured([[200, 20], [20, 200]], of_class=0, of_site=3)
    assert found.at_main_site > 0.95 and found.elsewhere < 0.1 and found.images_elsewhere == 40


def test_where_class_and_site_cannot_be_told_apart_it_gives_a_range_and_the_empty_cells():
    found = measured([[200, 0], [0, 30]], of_class=3, of_site=0)
    assert found.least == 0 and found.most == pytest.approx(0.9, abs=0.03)
    assert found.elsewhere is None and "between 0% and" in found.findings()[0]
    assert found.advice() == [
        "Collect these images next: healthy at south (40), sick at north (10)."
    ]


def test_the_class_that_is_most_confined_to_a_site_comes_first():
    wanted = measured([[200, 2], [30, 200]], 1, 1).wanted
    assert [(c.label, c.site, c.images, c.more) for c in wanted] == [
        ("sick", "north", 2, 38),
        ("healthy", "south", 30, 10),
    ]


def test_a_constant_model_and_even_data_are_no_shortcut():
    assert measured([[50, 50], [50, 50]], 1, 1) is None
    cells, counts = (np.arange(40) % 2,) * 2, 20 * np.eye(2, dtype=int)
    assert shortcut_of(counts, NAMES, cells, np.zeros((40, 2)), cells[0] == 0).most == 0
