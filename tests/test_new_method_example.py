import runpy
from pathlib import Path

from toys import toy_data

from unseen.learners import registry

EXAMPLE = Path(__file__).parents[1] / "examples" / "new_method.py"


def test_a_method_from_outside_trains_alone_and_with_swad(tmp_path, monkeypatch):
    assert len(EXAMPLE.read_text().splitlines()) < 40
    registry.method_class("erm"), registry.method_class("swad")
    monkeypatch.setattr(registry, "_registered", dict(registry._registered))
    comparison = runpy.run_path(str(EXAMPLE))["main"](toy_data(domains=2), tmp_path, steps=2)
    assert not comparison.failures
    assert set(comparison.table.method) == {"erm", "sd", "sd+swad"}
    assert sum("sd" in run.metrics()[-1] for run in comparison.runs) == 4
