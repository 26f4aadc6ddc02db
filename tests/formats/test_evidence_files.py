"""A comparison with an operating point and subgroups, less its weights. Never replace it."""

from pathlib import Path

import numpy as np
import pytest
from toys import toy_data

from unseen.api.reporting import read_findings
from unseen.model.folder import stored_rule
from unseen.model.readout import short_hashes
from unseen.support.array_files import load_arrays

SAMPLE = Path(__file__).parent / "evidence"
RUN = SAMPLE / "runs" / "erm.d0.seed0"


def test_it_is_reported_with_its_options_and_probabilities():
    comparison = read_findings([SAMPLE]).comparison
    (run,) = comparison.runs
    assert comparison.leading.metric.name == "auroc" and "erm by class" in str(comparison)
    heldout = run.heldout()
    labelled = stored_rule(RUN).calibration.decide(heldout.probabilities)
    assert labelled.tolist() == heldout.predicted.tolist() and len(heldout.paths) == 24
    assert run.outcome.validation.images == {"c0": 3, "c1": 2}


def test_its_model_keeps_its_shares_its_operating_point_and_its_images():
    calibration = stored_rule(RUN).calibration
    assert calibration.shares == pytest.approx([2 / 3, 1 / 3])
    assert str(calibration.point) == "specificity 80%"
    assert calibration.at(calibration.point).threshold == pytest.approx(calibration.threshold)
    hashes = load_arrays(RUN / "trained_on.safetensors")[0]["hashes"]
    known = np.isin(short_hashes(toy_data(2, 2, 16, side=8).digests), hashes)
    assert known.sum() == 24 and not known[:32].any()
