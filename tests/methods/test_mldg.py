import copy

import pytest
import torch
import torch.nn.functional as F
from mechanisms import assert_near, gradient, moved_by, started, weights_of
from toys import make_trainer, take_all_steps, toy_data


@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
@pytest.mark.parametrize(("episodes", "share"), [("joint", 1), ("pairs", 1 / 3)])
def test_the_meta_test_gradient_is_taken_after_an_inner_step(optimizer, episodes, share):
    settings = {"preset": "quick", "lr": 0.05, "optimizer": optimizer}
    trainer, mldg = started("mldg", settings, beta=2, episodes=episodes)
    network, batch = trainer.network, trainer.make_step(0).batch

    def risk(model, domains):
        part = batch.only(domains)
        return F.cross_entropy(model(part.inputs), part.labels)

    torch.manual_seed(1)
    expected = 0
    for meta_train, meta_test in mldg.episodes([0, 1, 2]):
        inner = copy.deepcopy(network)
        risk(inner, meta_train).backward()
        {"adam": torch.optim.Adam, "sgd": torch.optim.SGD}[optimizer](
            inner.parameters(), 0.05
        ).step()
        expected += share * gradient(risk(network, meta_train), network)
        expected += share * 2 * gradient(risk(inner, meta_test), inner)

    step, before = trainer.make_step(0), weights_of(network)
    torch.manual_seed(1)
    mldg.gradients(step, trainer.updater.objective)
    assert_near(torch.cat([p.grad.reshape(-1) for p in network.parameters()]), expected)
    assert torch.equal(weights_of(network), before)


def test_two_sources_train_even_when_both_are_asked_to_test():
    trainer, mldg = started("mldg", {"data": toy_data(2)}, meta_test=2, episodes="pairs")
    assert mldg.episodes([0, 1]) in ([([0], [1])], [([1], [0])])
    assert moved_by(lambda: trainer.update(0), trainer.network) == [True]


def test_it_trains_with_dir():
    trainer = make_trainer("dir-warp+mldg", steps=30)
    take_all_steps(trainer)
    assert trainer.validate(0)[0].accuracy > 0.8
