import pytest
from mechanisms import moved_by, started
from methods.shared_inputs import Problem


def test_the_encoder_waits_until_the_head_has_been_probed():
    problem = Problem("ERMPlusPlus", {"linear_steps": 1})
    parts = (problem.network.encoder, problem.network.head)
    moved = [
        moved_by(lambda i=i: problem.updater.update(problem.step(i)), *parts) for i in range(3)
    ]
    assert moved == [[False, True], [False, True], [True, True]]


@pytest.mark.parametrize(
    ("pretrained", "last_probe", "start"), [(True, 100, 120), (False, -1, 250)]
)
def test_only_pretrained_weights_are_probed_first(pretrained, last_probe, start, monkeypatch):
    monkeypatch.setattr("unseen.runs.plan.starts_pretrained", lambda *_: pretrained)
    _, method = started("erm-plus-plus", {"steps": 1000})
    assert (method.last_probe, method.start) == (last_probe, start)
