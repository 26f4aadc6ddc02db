import runpy
from pathlib import Path

import numpy as np
import pytest

from unseen.deep.analysis.alignment import alignment

EXAMPLE = Path(__file__).parents[2] / "examples" / "two_circles.py"
LABELS = np.tile([0, 1], 100)
DOMAINS = np.repeat([0, 1], 100)
CLUSTERS = np.random.default_rng(0).normal(size=(200, 3)) + 10 * np.outer(LABELS, [1, 0, 0])


def test_the_two_circles_are_aligned_marginally_and_still_score_nothing(tmp_path, capsys):
    runpy.run_path(str(EXAMPLE))["main"](tmp_path)
    assert capsys.readouterr().out.splitlines() == [
        "direction: marginal gap 0.00, conditional gap 1.00, 0% on the outer circle",
        "invariant: marginal gap 0.00, conditional gap 0.00, 100% on the outer circle",
    ]
    assert (tmp_path / "direction.png").exists()


def test_a_shift_that_spares_the_classes_is_a_marginal_gap_alone(tmp_path):
    features = np.column_stack([CLUSTERS, 30 * DOMAINS])
    gaps = alignment(features, LABELS, DOMAINS, ["$a", "$\\b$"], tmp_path)
    assert gaps["marginal_gap"] > 0.7
    assert gaps["conditional_gap"] == pytest.approx(0, abs=0.02)


def test_one_domain_gets_a_figure_and_no_gaps(tmp_path):
    gaps = alignment(np.zeros((200, 3)), LABELS, DOMAINS * 0, ["only"], tmp_path)
    assert set(gaps.values()) == {None}
    assert (tmp_path / "pca.png").exists()
