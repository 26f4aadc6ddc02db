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
    "small-cnn": "unseen.deep.backbones.families.small_cnn",
    "own": "unseen.deep.backbones.families.own",
    "torchvision": "unseen.deep.backbones.families.from_torchvision",
    "timm": "unseen.deep.backbones.families.from_timm",
    "vit": "unseen.deep.backbones.families.vit",
    "image-text": "unseen.deep.backbones.families.image_text",
    "transformers": "unseen.deep.backbones.families.from_transformers",
}
OWN_TRANSFORMERS = ("vit", "image-text")
"""The families that are made of `transformer.py`'s layers."""
