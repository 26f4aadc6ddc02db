import pytest
import torch
from mechanisms import assert_near, gradient, moved_by, plain_loss, started

from unseen.deep.methods.sagnet import random_content, random_style


def styled_maps():
    torch.manual_seed(0)
    return torch.randn(6, 2, 5, 5) * (1 + torch.rand(6, 2, 1, 1)) + 3 * torch.randn(6, 2, 1, 1)


def content(maps):
    return (maps - maps.mean((2, 3), keepdim=True)) / maps.std((2, 3), keepdim=True)


def test_random_style_keeps_the_content():
    maps = styled_maps()
    changed = random_style(maps)
    assert_near(content(changed), content(maps))
    assert (changed.mean((2, 3)) - maps.mean((2, 3))).abs().max() > 0.5


def test_random_content_keeps_the_style():
    maps = styled_maps()
    changed = random_content(maps)
    assert_near(torch.std_mean(changed, (2, 3)), torch.std_mean(maps, (2, 3)))
    assert (content(changed) - content(maps)).abs().max() > 0.5


def test_three_updates_train_the_network_the_style_branch_and_the_early_norms():
    trainer, sagnet = started("sagnet")
    step, stages = trainer.make_step(0), trainer.network.encoder.stages
    unstyled = trainer.network(step.batch.inputs)
    assert not torch.allclose(step.logits, unstyled, atol=1e-2)
    style, adversarial = sagnet.phases()
    assert not gradient(style.terms(step)["style"], trainer.network).any()
    assert set(adversarial.parameters) == set(stages["conv1"].norm.parameters())
    assert gradient(adversarial.terms(step)["style_confusion"].value, stages["conv1"].norm).any()
    assert all(moved_by(lambda: trainer.update(0), trainer.network, sagnet.style_encoder))


@pytest.mark.parametrize(("weight", "moves"), [(0, False), (1, True)])
def test_the_adversarial_update_moves_the_encoder(weight, moves):
    trainer, sagnet = started("sagnet", weight=weight)
    sagnet.skips_main_update = lambda step: True
    assert moved_by(lambda: trainer.update(0), trainer.network.encoder) == [moves]


def test_frozen_features_get_the_vector_form():
    trainer, sagnet = started("sagnet", {"preset": "quick"})
    step = trainer.make_step(0)
    assert trainer.updater.objective(step) != plain_loss(step)
    assert set(sagnet.phases()[1].parameters) == set(trainer.network.encoder.parameters())
