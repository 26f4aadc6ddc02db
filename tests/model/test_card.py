import re

import numpy as np
import pytest
from browser import A4, DESKTOP, PHONE, chromium, cut_off, visit  # noqa: F401
from hypothesis import given
from hypothesis import strategies as st

from unseen.linear.calibration import Calibration
from unseen.linear.decision import DecisionRule
from unseen.linear.layers import Linear
from unseen.linear.operating_point import OperatingPoint
from unseen.model.about import About, Performance
from unseen.model.card import predictive_values, write_card
from unseen.model.model import Model
from unseen.stats.verdict import WITH_EXCEPTIONS, Verdict

MARKUP = "<script>alert(1)</script>[a](b)|*"
VERDICT = Verdict(
    WITH_EXCEPTIONS,
    "Works with exceptions: at north it finds only 41.0% of sick. At 3 sites that it had not seen, "
    "balanced accuracy was 85.0% (95% interval 80 to 89), where guessing gives 50.0%.",
    ["The worst site is north: 70.0% balanced accuracy on 100 images."] * 4,
)


def card_in(folder, classes=("sick", "well"), positive=None, **about):
    recalls = dict.fromkeys(classes, (0.8, 0.7, 0.9)) | {classes[0]: (0.9, 0.8, 0.95)}
    images = dict.fromkeys(classes, 225) | {classes[0]: 75}
    scores = {"accuracy": (0.82, 0.78, 0.86), "balanced_accuracy": (0.85, 0.8, 0.89)}
    precisions = {classes[0]: (0.6, 0.5, 0.7)}
    tests = [
        Performance(title, sum(images.values()), scores, images, recalls, 0.3, 0.05, precisions)
        for title in ("Held-out sites", "Cross-validation")
    ]
    about = {"verdict": VERDICT, "performance": tests, "patients": 120} | about
    about = About(
        **{"sources": {"north": 100, "south": 100, "east": 100}} | about,
        classes=list(classes),
        image_size=224,
        method="anchored",
        backbone="tiny",
        version="0.2.0",
        date="2026-03-04",
    )
    rule = DecisionRule(Calibration(300, point=OperatingPoint(positive)))
    head = Linear(np.zeros((len(classes), 1)), np.zeros(len(classes)))
    write_card(folder, Model(about, None, head, rule, trained_on=np.zeros(3)))
    return (folder / "README.md").read_text()


def test_the_card_has_what_a_committee_files(tmp_path):
    card = card_in(tmp_path, positive=0, intended_use="Triage of adults")
    assert card.startswith("# Model card: images of sick or well\n")
    for words in (
        *("on 2026-03-04, with unseen 0.2.0", "Triage of adults", "120 patients", "3 sites"),
        *(VERDICT.headline, r"sick (sensitivity) | 90.0 \[80, 95\]", "A short hash of each"),
    ):
        assert words in card
    # Of 1,000 images 100 are sick: 90 are found, with 180 false alarms; 720 pass, with 10 misses.
    assert re.search(r"\| 10\.0% \| 33\.3 \S+ \S+ \| 98\.6 ", card)


def test_without_a_positive_class_recalls_go_by_name(tmp_path):
    card = card_in(tmp_path)
    assert "| sick | 90.0" in card and "| well | 80.0" in card
    assert "ensitivity" not in card and "pecificity" not in card


def test_more_classes_have_predictive_values_at_their_shares(tmp_path):
    card = card_in(tmp_path, ("ant", "bee", "fly"))
    assert re.search(r"\| ant \| 90\.0 .* \| 14\.3 \| 60\.0 ", card)


def test_a_model_without_scores_says_so(tmp_path):
    untested = Verdict.untested("all its images come from one site")
    card = card_in(tmp_path, performance=[], verdict=untested, sources={"north": None})
    assert "holds no scores" in card and "Not shown to work" in card
    assert "## What to try" in card and "them with `unseen evaluate`" in card


@given(*[st.integers(1, 50)] * 4)
def test_predictive_values_are_those_of_the_counts(hits, misses, passes, alarms):
    rates = hits / (hits + misses), passes / (passes + alarms)
    prevalence = (hits + misses) / (hits + misses + passes + alarms)
    expected = [hits / (hits + alarms), passes / (passes + misses)]
    assert predictive_values(*rates, prevalence) == pytest.approx(expected)


def test_an_answer_that_is_never_given_has_no_predictive_value():
    assert predictive_values(0, 1, 0.1) == [None, pytest.approx(0.9)]


@pytest.mark.parametrize("classes", [("sick", MARKUP), tuple(f"kind {n}" for n in range(300))])
def test_it_fits_every_screen_and_one_sheet(tmp_path, visit, classes):
    card = card_in(tmp_path, classes, intended_use=MARKUP)
    assert "<script>" not in card and "[a](b)" not in card
    for size in (DESKTOP, PHONE, A4):
        page = visit(tmp_path / "card.html", size)
        assert not cut_off(page) and MARKUP in page.inner_text("dl")
    assert len(re.findall(rb"/Type /Page\b", page.pdf(prefer_css_page_size=True))) == 1
