import numpy as np
import pytest
import torch
from toys import toy_data, toy_plan

from unseen import load_model
from unseen.study.ensemble import score_ensembles
from unseen.study.run import run
from unseen.support.errors import UserError


def test_an_ensemble_averages_the_logits_of_runs_with_different_splits(tmp_path):
    data = toy_data(classes=5, per_class=12)
    slow = {"holdout": ["d1"], "split": "domainbed", "steps": 2, "lr": 1e-4}
    runs = [run(data, toy_plan("sma", data, seed=s, **slow), tmp_path / str(s)) for s in range(3)]
    rows = np.flatnonzero(data.domain.codes == 1)
    pixels = torch.tensor(np.stack([data.images[row] for row in rows])).permute(0, 3, 1, 2) / 255
    with torch.no_grad():
        logits = torch.stack([load_model(stored.folder).head(pixels)[1] for stored in runs]).numpy()
    labels = data.label.codes[rows]

    (score,) = score_ensembles([tmp_path], data)
    assert (score.holdout, score.members) == ("d1", 3)
    assert score.accuracy == np.mean(logits.mean(0).argmax(1) == labels)
    assert score.member_accuracy == pytest.approx(np.mean(logits.argmax(2) == labels))
    assert score.accuracy != score.member_accuracy
    with pytest.raises(UserError, match="No two finished runs"):
        score_ensembles([runs[0].folder], data)
