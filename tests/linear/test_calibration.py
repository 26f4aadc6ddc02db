import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unseen.linear.calibration import Calibration, fit_temperature
from unseen.linear.operating_point import OperatingPoint, fit_threshold
from unseen.support.array_files import load_dataclass, save_dataclass
from unseen.support.errors import UserError


def rare_class(count, share=0.05, offset=0.0):
    """Overconfident logits of a model that trained on equal classes, unless there is an offset."""
    random = np.random.default_rng(count)
    labels = (random.random(count) < share).astype(int)
    evidence = 1.5 * (random.normal(size=count) + 1.5 * (labels - 0.5)) + offset
    return 4 * np.stack([0 * evidence, evidence], 1), labels


@pytest.mark.parametrize("overconfidence", [3, 2000])
def test_the_temperature_undoes_overconfidence(overconfidence):
    random = np.random.default_rng(0)
    logits = 2 * random.normal(size=(4000, 4))
    labels = (logits + random.gumbel(size=logits.shape)).argmax(1)  # a draw from the softmax
    assert fit_temperature(overconfidence * logits, labels) == pytest.approx(overconfidence, 0.07)


def test_a_few_images_without_a_mistake_do_not_give_certainty():
    logits = np.tile(5 * np.eye(2), (5, 1))
    assert 0.9 < Calibration.fit(logits, logits.argmax(1)).probabilities(logits).max() < 0.98


def test_a_class_that_a_fold_lacks_does_not_spoil_the_temperature():
    logits, labels = rare_class(2000, 0.5)
    three = np.column_stack([logits, np.full(2000, -30.0)])
    three[:100, 2] = -np.inf
    found = Calibration.fit(three, labels, counts=np.ones(3))
    assert found.temperature == pytest.approx(4, rel=0.2)


@pytest.mark.parametrize("offset", [0, np.log(0.05 / 0.95)])
def test_the_calls_of_a_rare_class_are_right_as_often_as_their_confidence_says(offset):
    calibration = Calibration.fit(*rare_class(8000, offset=offset))
    logits, labels = rare_class(40_000, offset=offset)
    probabilities = calibration.probabilities(logits)
    called = calibration.decide(probabilities) == 1
    assert called.tolist() == (logits.argmax(1) == 1).tolist()
    assert probabilities[called, 1].mean() == pytest.approx(labels[called].mean(), abs=0.05)
    assert calibration.shares == pytest.approx([0.95, 0.05], abs=0.01)


@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize("rate", ["sensitivity", "specificity"])
def test_an_operating_point_holds_on_new_images_and_is_stored(tmp_path, positive, rate):
    point = OperatingPoint(positive, **{rate: 0.9})
    save_dataclass(tmp_path / "stored", Calibration.fit(*rare_class(4000, 0.3), point))
    calibration = load_dataclass(tmp_path / "stored", Calibration)
    logits, labels = rare_class(20_000, 0.3)
    right = calibration.decide(calibration.probabilities(logits)) == labels
    kept = positive if rate == "sensitivity" else 1 - positive
    assert right[labels == kept].mean() == pytest.approx(0.9, abs=0.02)


def test_a_later_operating_point_is_the_one_that_training_would_have_set():
    scores, point = rare_class(500, 0.3), OperatingPoint(0, sensitivity=0.8)
    later, at_once = Calibration.fit(*scores).at(point), Calibration.fit(*scores, point)
    assert later.threshold == at_once.threshold != Calibration.fit(*scores).threshold
    with pytest.raises(UserError, match="no validation scores"):
        Calibration().at(point)


def test_a_rate_is_promised_only_as_far_as_the_patients_support_it():
    labels = np.arange(120) % 2
    logits, point = 3 * np.eye(2)[labels], OperatingPoint(1, sensitivity=0.9)
    # 60 of 60 have a one-sided 95% bound of 0.05 ** (1 / 60), and 90% takes 29 of 29.
    said = Calibration.fit(logits, labels, point).promise(["well", "ill"])
    assert "60 images labelled 'ill' show at least 95%" in said
    said = Calibration.fit(logits, labels, point, groups=np.arange(120) % 20).promise("ab")
    assert "10 groups" in said and "at least 74%" in said and "Label 19 more" in said


@pytest.mark.parametrize(
    "names",
    [("0", "1"), ("-1", "1"), ("False", "TRUE"), ("Negative", "Positive"), ("no", "Yes"), "-+"],
)
def test_names_that_can_mean_one_thing_give_the_positive_class(names):
    assert OperatingPoint.of(list(names), sensitivity=0.9).positive == 1
    assert OperatingPoint.of(list(names)[::-1], sensitivity=0.9).positive == 0
    assert OperatingPoint.of(list(names), positive=names[0]).positive == 0


@pytest.mark.parametrize("names", [("covid", "normal"), ("1", "2"), ("no", "tumour")])
def test_the_alphabet_never_picks_the_positive_class(names):
    assert OperatingPoint.of(names).positive is None
    with pytest.raises(UserError, match=f"--positive {names[0]} or --positive {names[1]}"):
        OperatingPoint.of(names, specificity=0.9)


@given(st.lists(st.tuples(st.integers(1, 9), st.booleans()), max_size=20))
def test_no_threshold_beats_the_chosen_one(cases):
    tenths, positive = map(np.array, zip(*cases, (2, False), (7, True), strict=True))
    scores = tenths / 10

    def youden(cut):
        return np.mean(scores[positive] >= cut) + np.mean(scores[~positive] < cut)

    best = max(map(youden, np.unique(scores)[1:]))
    assert youden(fit_threshold(scores, positive)) >= best - 1e-9


@given(
    st.lists(st.tuples(st.integers(0, 4), st.booleans()), max_size=20),
    st.floats(0.01, 0.99),
    st.integers(0, 1),
)
def test_a_rate_is_reached_on_validation_whatever_the_ties(cases, rate, positive):
    quarters, labels = map(np.array, zip(*cases, (1, False), (3, True), strict=True))
    threshold = OperatingPoint(positive, sensitivity=rate).threshold(quarters / 4, labels)
    assert np.mean((quarters / 4 >= threshold)[labels == positive] == positive) >= rate - 1e-9


@pytest.mark.parametrize(
    ("classes", "asked", "message"),
    [
        ("abc", {"specificity": 0.9}, "for two classes"),
        ("ab", {"specificity": 90}, "between 0 and 1"),
        ("ab", {"specificity": 0.9, "sensitivity": 0.9}, "the one decides the other"),
        ("ab", {"positive": "c"}, "Unknown class"),
    ],
)
def test_an_operating_point_that_means_nothing_is_refused(classes, asked, message):
    with pytest.raises(UserError, match=message):
        OperatingPoint.of(list(classes), **asked)
