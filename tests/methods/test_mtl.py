import torch
from mechanisms import assert_near, started
from toys import take_all_steps


def test_training_blends_each_domains_mean_with_its_last_summary():
    trainer, _ = started("mtl", batch_share=0.75)
    network, summaries = trainer.network, torch.zeros(3, 64)
    torch.nn.init.normal_(network.summary_head.weight)
    for index in range(2):
        step = trainer.make_step(index)
        summaries = 0.75 * step.features.unflatten(0, (3, 4)).mean(1) + 0.25 * summaries
        expected = network.head(step.features) + network.summary_head(summaries)[step.batch.domains]
        assert_near(step.logits, expected)


def test_prediction_uses_the_batchs_mean_and_no_noise():
    trainer, _ = started("mtl")
    take_all_steps(trainer)
    network, images = trainer.network, trainer.make_step(0).batch.inputs
    assert network.uses_other_images
    assert torch.equal(network(images), network(images))
    assert_near(network(images.flip(0)).flip(0), network(images))
    assert not torch.allclose(network(images[:4]), network(images)[:4], atol=1e-4)
