from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from toys import toy_arrays, toy_data, toy_plan

from unseen import load_data, load_model
from unseen.deep.training.run import run
from unseen.linear.calibration import (
    CALIBRATION_FILE,
    Calibration,
    Familiarity,
    fit_temperature,
)
from unseen.linear.operating_point import OperatingPoint, fit_threshold
from unseen.support.errors import UserError


def test_the_temperature_undoes_overconfidence():
    torch.manual_seed(0)
    logits = 2 * torch.randn(4000, 4)
    labels = torch.multinomial(logits.softmax(1), 1)[:, 0]
    assert fit_temperature(3 * logits, labels) == pytest.approx(3, rel=0.07)


def test_a_few_images_without_a_mistake_do_not_give_certainty():
    logits = torch.tensor([[5.0, 0], [0, 5]]).repeat(5, 1)
    temperature = fit_temperature(logits, logits.argmax(1))
    assert 0.9 < (logits / temperature).softmax(1).max() < 0.98


@given(st.lists(st.tuples(st.integers(1, 9), st.booleans()), max_size=20))
def test_no_threshold_beats_the_chosen_one(cases):
    tenths, positive = map(np.array, zip(*cases, (2, False), (7, True), strict=True))
    scores = tenths / 10

    def youden(cut):
        return np.mean(scores[positive] >= cut) + np.mean(scores[~positive] < cut)

    best = max(map(youden, np.unique(scores)[1:]))
    assert youden(fit_threshold(scores, positive)) >= best - 1e-9


def test_few_familiar_features_are_flagged_and_most_others():
    torch.manual_seed(0)
    sites = 5 * torch.randn(4, 16)
    train, validation, fresh = sites[torch.arange(1000) % 3] + torch.randn(3, 1000, 16)
    familiarity = Familiarity.fit(train, validation)
    assert 0.005 < familiarity.flags(fresh).float().mean() < 0.05
    assert familiarity.flags(sites[3] + torch.randn(100, 16)).all()
    assert Familiarity.fit(train, validation[:5]) is None


def test_the_held_out_domain_plays_no_part(tmp_path):
    images, labels, domains = toy_arrays(per_class=20)
    stored = []
    for name in ("plain", "inverted"):
        data = load_data(images.copy(), labels=labels, domains=domains)
        run(data, toy_plan("erm", data, steps=2, holdout=["d2"]), tmp_path / name)
        found = load_model(tmp_path / name).calibration
        near = found.familiarity
        stored.append([found.temperature, near.limit, near.references.tolist()])
        images[120:] = 255 - images[120:]
    assert stored[0] == stored[1]


def test_without_validation_nothing_is_claimed_and_the_card_says_so(tmp_path):
    data = replace(toy_data(), name="<b>[x](y)|\n# z")
    run(data, toy_plan("erm", data, steps=1, split="all"), tmp_path)
    calibration = load_model(tmp_path).calibration
    assert (calibration.temperature, calibration.familiarity) == (1, None)
    card = (tmp_path / "README.md").read_text(encoding="utf-8")
    assert "not calibrated" in card and "No domain was held out" in card
    assert card.splitlines()[0].endswith(r"&lt;b>\[x\](y)\| \# z")
    (tmp_path / CALIBRATION_FILE).unlink()
    assert load_model(tmp_path).calibration == calibration


def test_the_temperature_tames_a_discriminants_vast_logits():
    torch.manual_seed(0)
    logits = 2 * torch.randn(4000, 4)
    labels = torch.multinomial(logits.softmax(1), 1)[:, 0]
    assert fit_temperature(2000 * logits, labels) == pytest.approx(2000, rel=0.07)


def test_the_report_has_the_confidence_that_predict_gives(tmp_path):
    data = toy_data()
    heldout = run(data, toy_plan("lda", data, preset="quick", holdout=["d0"]), tmp_path).heldout()
    predicted = load_model(tmp_path).probabilities(data.images[row] for row in heldout.row)
    np.testing.assert_allclose(heldout.confidence, predicted.max(1), atol=1e-3)


def rare_class(count, share=0.05, offset=0.0):
    """Overconfident logits of a model that trained on equal classes, unless there is an offset."""
    labels = (torch.rand(count) < share).long()
    evidence = 1.5 * (torch.randn(count) + 1.5 * (labels - 0.5)) + offset
    return 4 * torch.stack([0 * evidence, evidence], 1), labels


@pytest.mark.parametrize("offset", [0, np.log(0.05 / 0.95)])
def test_the_calls_of_a_rare_class_are_right_as_often_as_their_confidence_says(offset):
    torch.manual_seed(0)
    calibration = Calibration.fit(*rare_class(4000, offset=offset), None)
    logits, labels = rare_class(40_000, offset=offset)
    probabilities = calibration.probabilities(logits)
    called = calibration.decide(probabilities) == 1
    assert called.tolist() == (logits.argmax(1) == 1).tolist()
    assert probabilities[called, 1].mean() == pytest.approx(labels.numpy()[called].mean(), abs=0.05)
    assert calibration.shares == pytest.approx([0.95, 0.05], abs=0.01)


@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize("rate", ["sensitivity", "specificity"])
def test_an_operating_point_holds_on_new_images_and_is_stored(tmp_path, positive, rate):
    torch.manual_seed(0)
    point = OperatingPoint(positive, **{rate: 0.9})
    Calibration.fit(*rare_class(4000, 0.3), None, point).save(tmp_path)
    calibration = Calibration.load(tmp_path)
    logits, labels = rare_class(20_000, 0.3)
    right = calibration.decide(calibration.probabilities(logits)) == labels.numpy()
    kept = positive if rate == "sensitivity" else 1 - positive
    assert right[labels == kept].mean() == pytest.approx(0.9, abs=0.02)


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
