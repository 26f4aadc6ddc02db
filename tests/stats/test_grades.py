"""The verdict's grade and words, for answers whose truth is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unseen.stats.cautions import leaks
from unseen.stats.intervals import LUCK_OF_A_HEAD
from unseen.stats.metrics import Answers
from unseen.stats.site_scores import SiteScores
from unseen.stats.verdict import Verdict, judge

CLASSES = ["cat", "dog", "fox"]


def verdict(*sites, each=100, **more):
    """Each site gives the recall of each class, or None for a class that it lacks."""
    answers = {}
    for number, recalls in enumerate(sites):
        labels = np.repeat([code for code, r in enumerate(recalls) if r is not None], each)
        right = np.concatenate(
            [np.arange(each) < round(r * each) for r in recalls if r is not None]
        )
        predicted = np.where(right, labels, (labels + 1) % len(recalls))
        groups = 10_000 * number + np.arange(len(labels))
        answers[["north", "south", "east", "west"][number]] = {
            0: Answers(labels, predicted, groups)
        }
    return judge(SiteScores(answers, CLASSES[: len(sites[0])], LUCK_OF_A_HEAD), **more)


@pytest.mark.parametrize(
    ("sites", "grade", "words"),
    [
        ([(0.9, 0.9)] * 3, "works", "balanced accuracy was 90.0%"),
        ([(0.7, 0.7)] * 3, "works with exceptions", "makes many mistakes"),
        ([(0.9, 0.9)], "works with exceptions", "one site only"),
        ([(1, 1, 0)] * 3, "works with exceptions", "never finds fox"),
        ([(1, 1, 0), (1, 1, None), (1, 1, None)], "works with exceptions", "not be tested on fox"),
        ([(1, 1), (1, 1), (0.5, 0.55)], "works with exceptions", "at east it is little or no"),
        ([(1, 1, 1), (1, 1, 1), (1, 1, 0.3)], "works with exceptions", "east it finds only 30.0%"),
        ([(1, 1), (0.5, 0.5)], "not shown to work", "at south it is little or no better"),
        ([(0.6, 0.6)] * 3, "not shown to work", "cannot rule out"),
        ([(0.58, 0.58, 0.58)] * 3, "not shown to work", "too many mistakes"),
        ([(0.5, 0.5, 0.5)] * 3, "does not work", "far too many mistakes"),
        ([(1, None), (None, 1)] * 2, "not shown to work", "only one class"),
        ([(0.9, None)] * 2, "not shown to work", "only one class"),
        ([(1, 0, None), (1, None, 0)], "not shown to work", "no training site had images of dog"),
        ([(0, None), (None, 0)], "not shown to work", "no training site had images of cat, dog"),
        ([(0.2, 0, None), (0.2, None, 0)], "does not work", "no better than guessing"),
        ([(1, 0)] * 3, "does not work", "guessing gives 50.0%"),
        ([(1, 0), (1, None), (1, None), (1, 0)], "does not work", "was 50.0%"),
    ],
)
def test_grades(sites, grade, words):
    found = verdict(*sites)
    assert found.grade == grade and words in found.headline
    assert str(found).startswith(found.title) and bool(found.advice) == found.is_weak


def test_a_perfect_score_on_a_few_images_shows_nothing():
    assert verdict((1, 1), (1, 1), each=1).grade == "not shown to work"


def test_an_operating_point_states_the_rates_and_where_it_missed_them():
    sites = [(0.8, 0.95), (0.8, 0.95), (0.8, 0.8)]
    assert "ensitivity" not in verdict(*sites).headline
    found = verdict(*sites, positive=1, sensitivity=0.95)
    assert "Sensitivity for dog was 90.0%" in found.headline
    assert "Specificity was 80.0%" in found.headline
    assert "sensitivity is below the 95% asked for at east (80.0%)." in found.headline


@pytest.mark.parametrize(("copied", "grade"), [(5, "works"), (60, "not shown to work")])
def test_a_serious_leak_voids_the_scores(copied, grade):
    found = verdict(*[(0.9, 0.9)] * 3, more=leaks(600, copied, 0))
    assert found.grade == grade
    assert f"{copied} of the 600 test images" in " ".join([found.headline, *found.details])


def test_a_weak_verdict_still_names_a_leak_and_a_missed_rate():
    found = verdict(*[(0.5, 0.5)] * 3, positive=1, sensitivity=0.9, more=leaks(600, 60, 0))
    assert found.grade == "does not work"
    assert "60 of the 600" in found.details[-1] and "below the 90% asked" in found.details[-1]


@given(st.lists(st.tuples(st.floats(0, 1), st.floats(0, 1)), min_size=1, max_size=4))
def test_no_model_near_guessing_is_said_to_work(sites):
    assert verdict(*sites).is_weak or np.mean(sites) > 0.6


def test_an_untested_model_is_not_shown_to_work():
    found = Verdict.untested("all its images come from one site")
    assert found.is_weak and found.reason == "All its images come from one site."
