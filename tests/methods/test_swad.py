import json
from pathlib import Path
from statistics import fmean
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from toys import make_trainer, method_of, toy_data, toy_plan

from unseen.deep.core import Evaluation
from unseen.deep.methods.swad import Swad
from unseen.deep.tensor_files import load_state, save_state
from unseen.support.errors import Unsuitable

CASES = json.loads((Path(__file__).parents[1] / "reference_values.json").read_text())["swad"]


def follow(losses, options, every=10, checkpoint=None):
    """Run SWAD over one weight that equals the step's number."""
    network = torch.nn.Linear(1, 1, bias=False).double()

    def built():
        swad = Swad(options)
        swad.build(SimpleNamespace(network=network))
        return swad

    swad = built()
    for step in range((len(losses) - 1) * every + 1):
        network.weight.data.fill_(step)
        swad.after_step(None)
        if step % every == 0:
            swad.after_evaluation(Evaluation(step, losses[step // every], 0.0))
        if checkpoint and step % 7 == 0:
            save_state(checkpoint, swad.state_dict())
            swad = built()
            swad.load_state_dict(load_state(checkpoint))
        if swad.stops_training():
            break
    return swad


def segment_mean(index, every=10):
    return max(0, index * every - (every - 1) / 2)


@pytest.mark.parametrize("repeats", [True, False])
@pytest.mark.parametrize("case", CASES["cases"], ids=lambda case: case["name"])
def test_matches_the_authors_code(case, repeats):
    sizes, expected = (case["n_converge"], case["n_tolerance"]), case["expected"]
    swad = follow(case["val_losses"], Swad.Options(*sizes, 1 + case["tolerance_ratio"], repeats))
    valley = swad.valley
    assert (valley.start, valley.stop) == (expected["converge_index"], expected["stop_index"])
    assert valley.threshold == pytest.approx(expected["threshold"])
    window = list(range(expected["first_segment"], expected["last_segment"] + 1))
    segments = expected["averaged_segments"] if repeats else window
    weight = expected["averaged_weight"] if repeats else fmean(map(segment_mean, window))
    assert sorted(valley.settled + valley.closing) == segments
    assert swad.final_weights()["weight"].item() == pytest.approx(weight)


@given(
    st.lists(st.sampled_from([0.5, 0.6, 0.7, 1.0, 2.0]), min_size=1, max_size=25),
    st.builds(Swad.Options, st.integers(1, 5), st.integers(1, 7), st.just(1.3), st.booleans()),
)
def test_any_losses_give_the_windows_mean_from_a_few_copies(losses, options):
    swad = follow(losses, options, every=2)
    chosen = swad.valley.settled + swad.valley.closing
    expected = fmean(segment_mean(index, 2) for index in chosen)
    assert swad.final_weights()["weight"].item() == pytest.approx(expected)
    assert len(swad.recent) <= max(options.converge, options.tolerance) + 1


def test_checkpoints_change_no_bit(tmp_path):
    losses = CASES["cases"][0]["val_losses"]
    straight = follow(losses, Swad.Options(), every=3).final_weights()
    resumed = follow(losses, Swad.Options(), every=3, checkpoint=tmp_path / "s").final_weights()
    assert torch.equal(straight["weight"], resumed["weight"])


def test_the_average_is_shipped_and_never_trained_on():
    plain, averaged = (make_trainer(name, steps=9, eval_every=4) for name in ("erm", "swad"))
    for trainer in (plain, averaged):
        list(trainer.steps())
    torch.testing.assert_close(averaged.network.state_dict(), plain.network.state_dict())
    mean = method_of(averaged, "swad").final_weights()
    averaged.finish()
    for name, live in plain.network.head.named_parameters("head"):
        assert torch.equal(averaged.network.get_parameter(name), mean[name])
        assert not torch.equal(live, mean[name])


def test_it_is_refused_without_validation_data():
    with pytest.raises(Unsuitable, match="validat"):
        toy_plan("swad", toy_data(), split="all")
