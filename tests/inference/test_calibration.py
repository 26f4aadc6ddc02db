from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from toys import toy_arrays, toy_data, toy_plan

from unseen import load_data, load_model
from unseen.inference.calibration import (
    CALIBRATION_FILE,
    Familiarity,
    fit_temperature,
    fit_threshold,
)
from unseen.training.run import run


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
