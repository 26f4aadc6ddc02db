"""Backbones from the transformers library, for the families that unseen does not run itself."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor, nn

from unseen.deep.backbones.encoder import Encoder
from unseen.deep.backbones.families import Found
from unseen.deep.backbones.hub import Repository
from unseen.deep.backbones.layers import TokenPool
from unseen.deep.backbones.scaling import scaling_of
from unseen.deep.backbones.stages import chain, staged_or_whole
from unseen.deep.backbones.weights import misfit, read_weights
from unseen.support.errors import UserError


class _Features(nn.Module):
    """A model's class token, or else its own pooled output, or else its mean output."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        self.has_class_token = hasattr(getattr(model, "embeddings", None), "cls_token")
        resizes = "interpolate_pos_encoding" in inspect.signature(model.forward).parameters
        self.arguments = {"interpolate_pos_encoding": True} if resizes else {}

    def forward(self, images: Tensor) -> Tensor:
        output = self.model(pixel_values=images, **self.arguments)
        if (pooled := getattr(output, "pooler_output", None)) is not None:
            return pooled.flatten(1)
        hidden = output.last_hidden_state
        if hidden.ndim == 4:
            return hidden.mean((2, 3))
        return hidden[:, 0] if self.has_class_token else hidden.mean(1)


class _First(nn.Module):
    """Some releases' layers return a tuple that starts with the tokens."""

    def __init__(self, layer: nn.Module, **arguments: Any) -> None:
        super().__init__()
        self.layer = layer
        self.arguments = arguments

    def forward(self, inputs: Tensor) -> Tensor:
        output = self.layer(inputs, **self.arguments)
        return output if isinstance(output, Tensor) else output[0]


def recognize(repository: Repository, image_size: int) -> Found | None:
    config = repository.config
    if "model_type" not in config:
        return None
    # Label names are not needed, and a private path is not ours to store.
    kept = {k: v for k, v in config.items() if k not in ("id2label", "label2id", "_name_or_path")}
    return {"config": kept, **scaling_of(repository)}, repository.weights


def build(architecture: dict[str, Any], weights: Path | None) -> Encoder:
    with _quietly():
        model = _create(architecture["config"], weights)
    whole = _Features(model)

    def cut(width: int) -> Encoder:
        body = getattr(model, "encoder", model)
        if hasattr(body, "stages"):
            stem = model.embedder if hasattr(model, "embedder") else model.embeddings
            norm = getattr(model, "layernorm", nn.Identity())
            pool = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), norm)
            return chain([stem, *body.stages], pool, width)
        stages = {"embed": _First(model.embeddings, **whole.arguments)}
        blocks = body.layer if hasattr(body, "layer") else body.layers
        stages |= {f"block{i + 1}": _First(block) for i, block in enumerate(blocks)}
        prefix = 1 + getattr(model.config, "num_register_tokens", 0)
        return Encoder(stages, TokenPool(model.layernorm, prefix), width, layout="tokens")

    return staged_or_whole(whole, cut, architecture["image_size"], architecture.get("staged"))


def _create(settings: dict[str, Any], weights: Path | None) -> Any:
    kind = settings["model_type"]
    if kind not in transformers.CONFIG_MAPPING:
        raise UserError(
            f"This release of transformers has no {kind!r} model, and code that comes with a "
            "model is never run. Upgrade transformers, or choose another backbone."
        )
    config = transformers.CONFIG_MAPPING[kind].from_dict(dict(settings))
    config = getattr(config, "vision_config", config)  # the image half of CLIP and its like
    if hasattr(config, "mask_ratio"):
        config.mask_ratio = 0.0  # a masked autoencoder would hide most of each image
    model_class = transformers.MODEL_MAPPING.get(type(config), None)
    takes = inspect.signature(model_class.forward).parameters if model_class else {}
    if "pixel_values" not in takes:
        raise UserError(f"A {kind!r} model does not encode images. Choose an image backbone.")
    # A ViT's pooling layer is a head that most checkpoints leave untrained.
    optional = "add_pooling_layer" in inspect.signature(model_class.__init__).parameters
    arguments = {"add_pooling_layer": False} if optional else {}
    if weights is None:
        return model_class(config, **arguments).float()
    model, report = model_class.from_pretrained(
        None,
        config=config,
        state_dict=read_weights(weights),
        output_loading_info=True,
        ignore_mismatched_sizes=True,
        **arguments,
    )
    prefix = f"{model.base_model_prefix}."
    faults = {
        "missing": [n for n in report["missing_keys"] if not n.endswith("num_batches_tracked")],
        "of another shape": [str(entry) for entry in report["mismatched_keys"]],
        "left over": [
            n for n in report["unexpected_keys"] if n.removeprefix(prefix).startswith("encoder.")
        ],
    }
    if any(faults.values()):
        raise misfit(weights, faults)
    return model.to(torch.float32)


@contextmanager
def _quietly() -> Iterator[None]:
    logging = transformers.utils.logging
    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()
