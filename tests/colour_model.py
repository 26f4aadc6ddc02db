"""A model whose answers can be worked out by hand: it names an image's stronger channel."""

import io

import numpy as np
from PIL import Image

from unseen.encoders.frozen import FrozenEncoder
from unseen.linear.calibration import Calibration
from unseen.linear.decision import DecisionRule
from unseen.linear.layers import Linear
from unseen.model.about import About
from unseen.model.model import Model
from unseen.stats.verdict import Verdict

CLASSES = ["<b>red</b>", "green"]
RED, DOUBTFUL, BLUE = (255, 0, 0), (140, 130, 0), (0, 0, 255)


class MeanColour(FrozenEncoder):
    key, image_size, pretrained = "mean-colour", 8, True
    parts = {"own": slice(0, 3)}  # noqa: RUF012

    def encode(self, pixels):
        return (pixels.mean((2, 3)) / 255).astype(np.float32)

    def evidence(self, pixels, slope):
        return np.tensordot(slope, pixels, 1).clip(0)

    onnx = save = None


class BlueIsForeign:
    def flags(self, features):
        return features[:, 2] > 0.5


def colour_model(encoder=None):
    """The log-odds of red are 8 × (red - green), with channels from 0 to 1."""
    about = About(
        classes=CLASSES,
        image_size=8,
        method="lda",
        backbone="mean-colour",
        version="0.2.0",
        intended_use="Sorting <i>apples</i>",
        sources={"north": 10, "south": 10},
        verdict=Verdict.untested("nobody has tried it elsewhere"),
    )
    head = Linear(8 * np.eye(2, 3, dtype=np.float32), np.zeros(2, np.float32))
    rule = DecisionRule(Calibration(), BlueIsForeign())
    return Model(about, encoder or MeanColour(), head, rule)


def png(colour):
    """Mostly of this colour, with a lighter spot so that it is not a blank."""
    picture = Image.new("RGB", (8, 8), colour)
    picture.putpixel((2, 2), (*colour[:2], 200))
    picture.save(file := io.BytesIO(), "png")
    return file.getvalue()
