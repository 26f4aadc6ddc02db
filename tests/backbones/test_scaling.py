import json

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from tiny_models import save_timm, save_transformers

from unseen.deep.backbones.hub import Repository
from unseen.deep.backbones.layers import Normalize
from unseen.deep.backbones.load import load_backbone
from unseen.deep.backbones.scaling import scaling_of
from unseen.support.errors import UserError


@pytest.mark.parametrize(
    ("kind", "name", "arguments"),
    [
        ("mobilevit", "MobileViTImageProcessor", {}),
        ("efficientnet", "EfficientNetImageProcessor", {"image_std": [0.48, 0.47, 0.46]}),
        ("efficientnet", "EfficientNetImageProcessor", {"rescale_offset": True}),
        ("vit", "ViTImageProcessor", {"rescale_factor": 1 / 128, "image_mean": [0.1, 0.2, 0.3]}),
        ("vit", "ViTImageProcessor", {"do_rescale": False, "do_normalize": False}),
    ],
)
def test_pixels_are_scaled_as_the_models_own_processor_does(tmp_path, kind, name, arguments):
    processor = getattr(transformers, name)(**arguments)
    processor.save_pretrained(tmp_path)
    (tmp_path / "config.json").write_text(json.dumps({"model_type": kind}))
    colour = (200, 90, 17)
    expected = processor(Image.new("RGB", (40, 40), colour), return_tensors="pt")["pixel_values"]
    normalize = Normalize(**scaling_of(Repository(str(tmp_path))))
    found = normalize(torch.tensor(colour).view(1, 3, 1, 1) / 255)
    np.testing.assert_allclose(found.flatten(), expected[0, :, 112, 112], atol=1e-3, rtol=1e-3)


def test_an_unknown_normalisation_is_refused_unless_the_weights_are_random(tmp_path):
    save_transformers("vit", tmp_path)
    (tmp_path / "preprocessor_config.json").write_text('{"image_processor_type": "Unheard"}')
    with pytest.raises(UserError, match="Cannot reproduce the image processor"):
        load_backbone(str(tmp_path), image_size=16)
    (tmp_path / "preprocessor_config.json").unlink()
    with pytest.raises(UserError, match=r"has no preprocessor_config\.json"):
        load_backbone(str(tmp_path), image_size=16)
    assert not load_backbone(str(tmp_path), weights="random", image_size=16).encoder.pretrained


def test_a_timm_folder_must_state_its_normalisation(tmp_path):
    save_timm("test_resnet", tmp_path)
    (tmp_path / "config.json").write_text('{"architecture": "test_resnet"}')
    with pytest.raises(UserError, match="has no mean and std"):
        load_backbone(str(tmp_path), image_size=32)
