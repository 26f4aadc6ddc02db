import json
from pathlib import Path

import pytest
from methods.shared_inputs import Problem

RESULTS = json.loads(Path(__file__).with_name("domainbed_results.json").read_text())["algorithms"]


@pytest.mark.parametrize("algorithm", RESULTS)
def test_six_updates_end_where_domainbeds_do(algorithm):
    logits = Problem(algorithm, RESULTS[algorithm]["hparams"]).trained_logits().flatten().tolist()
    assert logits == pytest.approx(RESULTS[algorithm]["logits"], abs=1e-5)
    assert algorithm == "ERM" or logits != pytest.approx(RESULTS["ERM"]["logits"], abs=1e-2)
