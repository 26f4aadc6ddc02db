"""The classifiers, protocol and StarGAN of Nguyen et al. (2021).

The paper's text decides, and its released code fills in what the text leaves out.
"""

from collections.abc import Sequence

from unseen.presets.preset import (
    AS_DOMAINBED_COMPUTES,
    Candidate,
    Preset,
    Values,
    is_digits,
)

_COMMON = {
    **AS_DOMAINBED_COMPUTES,
    "sampling": "pooled",
    "batch_size": 64,
    "schedule": "constant",
    "freeze_bn": False,
    "dir-gan.recipe": "paper",
}
_DIGITS = {
    "backbone": "small-cnn",
    "image_size": 28,
    "channels": 1,
    "epochs": 500,
    "optimizer": "adam",
    "lr": 1e-3,
    "split": "all",
    "selection": "last",
}
_PHOTOGRAPHS = {
    "backbone": "torchvision/resnet18",
    "width": 256,
    "image_size": 224,
    "crop_size": 320,
    "augment": "standard",
    "epochs": 100,
    "optimizer": "sgd",
    "lr": 1e-3,
    "betas": (0.9, 0.999),
    "weight_decay": 1e-3,
    "split": "tenth",
    "selection": "best",
}


def defaults(benchmark: str | None, methods: Sequence[str]) -> Values:
    """Data that the paper did not use gets PACS's."""
    digits = is_digits(benchmark)
    equation_13 = {
        "weight": 1.0,
        "reduction": "sum",
        "destinations": "shared" if digits else "permuted",
    }
    penalties = {
        f"{method}.{name}": value
        for method in ("dir-gan", "dir-warp", "dir-color")
        for name, value in equation_13.items()
    }
    return _COMMON | (_DIGITS if digits else _PHOTOGRAPHS) | penalties


PRESET = Preset(
    defaults,
    methods=("erm", "dir-gan"),
    candidates=(Candidate("the paper's method", "dir-gan"),),
    paper="DIR-GAN",
)
