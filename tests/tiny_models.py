"""Small random checkpoints in the formats of the model libraries."""

import json

import torch
from safetensors.torch import save_file

_TOKENS = {"hidden_size": 32, "num_hidden_layers": 4, "num_attention_heads": 2, "image_size": 16}
_TRANSFORMERS = {
    "dinov2": {**_TOKENS, "patch_size": 4},
    "vit": {**_TOKENS, "patch_size": 4, "intermediate_size": 48},
    "dinov2_with_registers": {**_TOKENS, "patch_size": 4, "num_register_tokens": 2},
    "resnet": {"embedding_size": 8, "hidden_sizes": [8, 16, 16, 32], "depths": [1, 1, 1, 1]},
    "swin": {"embed_dim": 8, "depths": [1], "num_heads": [1], "window_size": 2, "image_size": 16},
}
MEAN, STD = [0.4, 0.5, 0.6], [0.2, 0.3, 0.4]


def normalized(images):
    return (images - torch.tensor(MEAN).view(3, 1, 1)) / torch.tensor(STD).view(3, 1, 1)


def perturbed(model):
    """Move weights off their initial ones and zeros, behind which a wrong mapping could hide."""
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.05 * torch.randn_like(parameter))
    return model.eval()


def save_transformers(kind, folder):
    """Save a classifier, and return its body."""
    import transformers

    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **_TRANSFORMERS[kind])
    model = perturbed(transformers.AutoModelForImageClassification.from_config(config))
    model.save_pretrained(folder)
    scaling = {"image_mean": MEAN, "image_std": STD}
    (folder / "preprocessor_config.json").write_text(json.dumps(scaling))
    return model.base_model


WORDS = ["<pad>", "<unk>", "<s>", "a", "photo", "of", "dog", "cat", "c0", "c1", "c2", "<eos>"]


def save_image_text(kind, folder, image_size=16, depth=4, **saving):
    """Save a "siglip", "siglip2" or "clip" model with a tokenizer of `WORDS`, and return it."""
    import transformers
    from tokenizers import Tokenizer, models, pre_tokenizers, processors

    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 2}
    numbers = {word: number for number, word in enumerate(WORDS)}
    text = {**sizes, "num_hidden_layers": 2, "vocab_size": len(WORDS), "pad_token_id": 0}
    text |= {"max_position_embeddings": 8, "bos_token_id": 2, "eos_token_id": numbers["<eos>"]}
    vision = {**sizes, "num_hidden_layers": depth, "patch_size": 4}
    grid = {"num_patches": (image_size // 4) ** 2} if kind == "siglip2" else {}
    vision |= grid or {"image_size": image_size}
    projection = {"projection_dim": 24} if kind == "clip" else {}
    config = transformers.AutoConfig.for_model(
        kind, text_config=text, vision_config=vision, **projection
    )
    model = perturbed(transformers.AutoModel.from_config(config))
    model.save_pretrained(folder, **saving)
    tokenizer = Tokenizer(models.WordLevel(numbers, "<unk>"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    end = [("<eos>", numbers["<eos>"])]
    tokenizer.post_processor = processors.TemplateProcessing("$A <eos>", special_tokens=end)
    tokenizer.save(str(folder / "tokenizer.json"))
    scaling = {"image_processor": {"image_mean": MEAN, "image_std": STD}}
    (folder / "processor_config.json").write_text(json.dumps(scaling))
    return model


def save_tiny_vit(folder, width=32, depth=2):
    """A DINOv2 for 16 px images, written without transformers, which takes seconds to import."""
    shapes = {
        "embeddings.cls_token": (1, 1, width),
        "embeddings.position_embeddings": (1, 17, width),
    }
    layers = {"embeddings.patch_embeddings.projection": (width, 3, 4, 4), "layernorm": (width,)}
    for block in (f"encoder.layer.{index}" for index in range(depth)):
        squares = [f"attention.attention.{part}" for part in ("query", "key", "value")]
        for name in (*squares, "attention.output.dense", "mlp.fc1", "mlp.fc2"):
            layers[f"{block}.{name}"] = (width, width)
        for number in (1, 2):
            layers[f"{block}.norm{number}"] = (width,)
            shapes[f"{block}.layer_scale{number}.lambda1"] = (width,)
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": (width,)}
    random = torch.Generator().manual_seed(0)
    state = {name: 0.2 * torch.randn(shape, generator=random) for name, shape in shapes.items()}
    for name, value in state.items():
        if value.ndim == 1 and not name.endswith("bias"):
            value += 1
    folder.mkdir(parents=True, exist_ok=True)
    save_file(state, folder / "model.safetensors")
    sizes = {"hidden_size": width, "num_hidden_layers": depth, "patch_size": 4, "mlp_ratio": 1}
    (folder / "config.json").write_text(json.dumps({"model_type": "dinov2", **_TOKENS, **sizes}))
    return folder


def save_timm(name, folder, **arguments):
    """Save a classifier, and return it without its head."""
    import timm

    torch.manual_seed(0)
    model = perturbed(timm.create_model(name, num_classes=5, **arguments))
    save_file(model.state_dict(), folder / "model.safetensors")
    details = {**model.pretrained_cfg, "mean": MEAN, "std": STD}
    config = {"architecture": name, "model_args": arguments, "pretrained_cfg": details}
    (folder / "config.json").write_text(json.dumps(config))
    model.reset_classifier(0)
    return model
