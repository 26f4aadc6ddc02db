"""One file for each family of backbone, with two functions.

`recognize(repository, image_size)` gives a `Found` if the name is of that family, or else None.
`build(architecture, weights)` gives the `Encoder`, with random weights if there is no file.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

Found = tuple[dict[str, Any], Callable[[], Path | None]]
"""JSON values for `build` (`mean` and `std` normalise images), and what fetches the weights."""

# Asked in this order, by the names that models store. Those before the last import their
# libraries only once they know the name, because each takes seconds.
FAMILIES = {
    "small-cnn": "unseen.backbones.families.small_cnn",
    "own": "unseen.backbones.families.own",
    "torchvision": "unseen.backbones.families.from_torchvision",
    "timm": "unseen.backbones.families.from_timm",
    "vit": "unseen.backbones.families.vit",
    "image-text": "unseen.backbones.families.image_text",
    "transformers": "unseen.backbones.families.from_transformers",
}
OWN_TRANSFORMERS = ("vit", "image-text")
"""The families that are made of `transformer.py`'s layers."""
