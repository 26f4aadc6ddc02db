import pytest
import torch
from mechanisms import assert_near, moved_by, started
from toys import make_trainer

from unseen.support.errors import Unsuitable


def test_each_image_is_shown_with_its_domains_mean_context():
    trainer, _ = started("arm")
    network, batch = trainer.network, trainer.make_step(0).batch
    shown = network.present(batch.inputs, batch)
    means = network.context(batch.inputs).unflatten(0, (3, 4)).mean(1)
    assert_near(shown, torch.cat([batch.inputs, means[batch.domains]], dim=1))


def test_the_context_network_is_trained_and_predictions_depend_on_it():
    trainer, _ = started("arm")
    network, images = trainer.network, trainer.make_step(0).batch.inputs
    assert moved_by(lambda: trainer.update(0) or trainer.update(1), network.context) == [True]
    assert network.uses_other_images
    assert not torch.allclose(network(images[:4]), network(images)[:4], atol=1e-5)


def test_the_wider_stem_starts_as_the_backbone_did():
    arm, erm = make_trainer("arm"), make_trainer("erm")
    assert_near(arm.make_step(0).features, erm.make_step(0).features)


def test_a_frozen_stem_is_refused():
    with pytest.raises(Unsuitable, match="train_from"):
        make_trainer("arm", train_from="conv2")
