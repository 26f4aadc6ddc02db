import pytest
import torch
from toys import make_trainer, method_of, take_all_steps, toy_data, toy_plan

from unseen.support.errors import Unsuitable


def test_the_mean_of_the_iterates_from_the_start_on_is_validated_and_shipped():
    plain = make_trainer("erm", steps=8, eval_every=7)
    iterates = [plain.network.head[1].weight.detach().clone() for _ in plain.steps()]
    averaged = make_trainer("sma", steps=8, eval_every=7, **{"sma.start": 3})
    validated = []
    averaged.monitor = lambda _: validated.append(averaged.network.head[1].weight.detach().clone())
    take_all_steps(averaged)
    mean = torch.stack(iterates[3:]).mean(0)
    torch.testing.assert_close(validated, [iterates[0], mean])
    torch.testing.assert_close(averaged.network.head[1].weight, mean)


def test_the_start_scales_to_the_run():
    starts = [method_of(make_trainer("sma", steps=steps), "sma").start for steps in (1, 40, 2000)]
    assert starts == [0, 10, 500]


def test_a_start_beyond_the_run_is_refused():
    with pytest.raises(Unsuitable, match="train longer"):
        toy_plan("sma", toy_data(), steps=50, **{"sma.start": 100})
