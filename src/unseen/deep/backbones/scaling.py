"""How a model's images were normalised when it was trained. That is never guessed."""

import json
import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from PIL import Image

from unseen.deep.backbones.hub import Repository
from unseen.deep.backbones.layers import IMAGENET
from unseen.support.errors import UserError

_PLAIN_PROCESSOR = re.compile(r"(ViT|Bit|CLIP|Siglip2?)(ImageProcessor|FeatureExtractor)\w*")
_COLOURS = np.array([(10, 60, 110), (240, 200, 160), (120, 30, 250)])
_SIDE = 256


def scaling_of(repository: Repository, only: dict[str, Any] | None = None) -> dict[str, Any]:
    """The `mean` and `std` of RGB values in 0-1, and `bgr` if the channels are then reversed.

    `only` is the one normalisation that an architecture is always trained with, if it has one.
    """
    processor = _processor_settings(repository)
    if not processor:
        return only or without_scaling(repository, "preprocessor_config.json")
    kind = processor.get("image_processor_type") or processor.get("feature_extractor_type")
    is_plain = not kind or _PLAIN_PROCESSOR.fullmatch(kind)
    if is_plain and processor.get("image_mean") and processor.get("image_std"):
        return _as_stated(processor)  # which spares importing transformers
    return _as_measured(repository, processor)


def without_scaling(repository: Repository, lacking: str) -> dict[str, Any]:
    """Any normalisation suits random weights. Trained ones are refused."""
    if repository.with_random_weights:
        return IMAGENET
    raise UserError(
        f"{repository.name} has no {lacking}, which says how its images must be normalised. Add "
        "that from the model that it was trained from, or choose another backbone."
    )


def _processor_settings(repository: Repository) -> dict[str, Any]:
    """transformers 5 saves them within the whole processor's file, which then counts."""
    alone = repository.settings("preprocessor_config.json")
    if alone and not repository.is_folder:
        return alone  # spares a cached model a question to the hub
    return repository.settings("processor_config.json").get("image_processor") or alone


def _as_stated(processor: dict[str, Any]) -> dict[str, Any]:
    factor = processor.get("rescale_factor", 1 / 255) if processor.get("do_rescale", True) else 1
    given = {"mean": processor["image_mean"], "std": processor["image_std"]}
    values = given if processor.get("do_normalize", True) else {"mean": 0, "std": 1}
    white = round(255 * factor, 9)
    return {name: (np.broadcast_to(v, 3) / white).tolist() for name, v in values.items()}


def _as_measured(repository: Repository, processor: dict[str, Any]) -> dict[str, Any]:
    """Processors have steps of their own, so the line is drawn through what two colours become."""
    cause = "it does more than scale each channel"
    try:
        found = _processed_colours(repository.config, processor)
    except Exception as error:  # each processor fails in its own way
        cause = str(error).strip().partition("\n")[0]
    else:
        given = _COLOURS / 255
        for order, outputs in (({}, found), ({"bgr": True}, found[:, ::-1])):
            std = (given[1] - given[0]) / (outputs[1] - outputs[0])
            mean = given[0] - outputs[0] * std
            if np.allclose((given[2] - mean) / std, outputs[2], atol=1e-3):
                return {"mean": mean.round(5).tolist(), "std": std.round(5).tolist(), **order}
    raise UserError(
        f"Cannot reproduce the image processor of {repository.name} ({cause}). Upgrade "
        "transformers, or choose another backbone."
    )


def _processed_colours(config: dict[str, Any], processor: dict[str, Any]) -> np.ndarray:
    from transformers import AutoImageProcessor

    with TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps(config))
        Path(folder, "preprocessor_config.json").write_text(json.dumps(processor))
        process = AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
    pictures = [Image.new("RGB", (_SIDE, _SIDE), tuple(colour)) for colour in _COLOURS.tolist()]
    pixels = process(pictures, return_tensors="pt")["pixel_values"].double().numpy()
    return np.median(pixels.reshape(len(pictures), 3, -1), axis=2)
