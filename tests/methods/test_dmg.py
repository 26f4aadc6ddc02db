import pytest
import torch
from mechanisms import added_loss, assert_near, gradient, plain_loss, started
from toys import make_trainer, take_all_steps

from unseen.deep.methods.dmg import soft_overlap


def test_overlap_is_the_mean_intersection_over_union():
    masks = torch.tensor([[1.0, 1, 0, 0], [0, 1, 1, 0], [0, 0, 0, 1]])
    assert soft_overlap(masks).item() == pytest.approx((1 / 3 + 0 + 0) / 3)


def test_training_draws_hard_masks_and_only_the_rows_domain_learns():
    trainer, _ = started("dmg", weight=2)
    network, step = trainer.network, trainer.make_step(0)
    step = step.on(step.batch.only([1]))
    with torch.no_grad():
        network.masks["conv1"][1, :5] = -30
    assert not step.encoded().maps["conv1"][:, :5].any()
    drawn = network.sampled("features", torch.ones(4, 64), step.batch)
    assert drawn.unique().tolist() == [0, 1]
    overlap = sum(soft_overlap(logits.sigmoid()) for logits in network.masks.values())
    assert_near(gradient(added_loss(trainer, step), network), gradient(2 * overlap, network))
    for slopes in torch.autograd.grad(plain_loss(step), list(network.masks.values())):
        assert slopes.any(1).tolist() == [False, True, False]


def test_prediction_averages_the_logits_under_each_soft_mask():
    trainer, _ = started("dmg")
    network, images = trainer.network.eval(), trainer.make_step(0).batch.inputs
    stages, masks = network.encoder.stages, network.masks
    logits = []
    for early, late in zip(masks["conv1"].sigmoid(), masks["features"].sigmoid(), strict=True):
        maps = stages["conv2"](stages["conv1"](images) * early[:, None, None])
        logits.append(network.head(network.encoder.pool(maps) * late))
    assert_near(network(images), torch.stack(logits).mean(0))


def test_it_trains_with_dir():
    trainer = make_trainer("dir-warp+dmg", steps=40)
    take_all_steps(trainer)
    assert trainer.validate(0)[0].accuracy > 0.8
