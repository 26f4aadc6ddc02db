"""Methods that reach into the backbone, on the layouts that real backbones have."""

import pytest
import torch
from mechanisms import moved_by, started
from tiny_models import save_transformers
from toys import make_trainer


@pytest.fixture(scope="module", params=["dinov2", "resnet"])
def backbone(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    save_transformers(request.param, folder)
    return str(folder)


@pytest.mark.parametrize("name", ["arm", "dmg", "dsam", "mixstyle", "sagnet"])
def test_they_train_on_tokens_and_maps_in_low_precision(name, backbone):
    # At 16 px a ResNet strides over a 1x1 map, whose bf16 gradient PyTorch gets wrong on some CPUs.
    settings = {"backbone": backbone, "precision": "bf16", "image_size": 32, "steps": 2}
    trainer = make_trainer(name, preset="finetune", **settings)
    assert moved_by(lambda: trainer.update(0), trainer.network.encoder) == [True]
    logits = trainer.network.eval()(torch.rand(1, 3, 32, 32))
    assert logits.shape == (1, 3)
    assert logits.isfinite().all()


def test_a_resnet_is_changed_where_the_papers_change_it():
    resnet = {"backbone": "torchvision/resnet18", "weights": "random"}
    assert started("mixstyle", resnet)[1].stages == ["layer1", "layer2", "layer3"]
    assert started("sagnet", resnet)[1].stage == "layer2"
    assert set(started("dmg", resnet)[0].network.masks) == {"layer2", "layer3", "features"}
