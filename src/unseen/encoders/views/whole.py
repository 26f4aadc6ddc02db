"""The picture in its own shape, in the middle of a grey square."""

from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from unseen.encoders.pictures import resized
from unseen.encoders.views.view import View

if TYPE_CHECKING:
    import onnx

_GREY = 128


class Whole(View):
    name = "whole"

    def pixels_of(self, picture: Image.Image) -> np.ndarray:
        square = np.full((3, self.image_size, self.image_size), _GREY, np.uint8)
        rows, columns = _place(picture.size, self.image_size)
        size = (columns.stop - columns.start, rows.stop - rows.start)
        square[:, rows, columns] = resized(picture, size)
        return square

    def over_picture(self, evidence: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        return evidence[_place(size, len(evidence))]

    def encode(self, pixels: np.ndarray) -> np.ndarray:
        return self.backbone.encode(pixels)

    def evidence(self, pixels: np.ndarray, slope: np.ndarray) -> np.ndarray:
        return self.backbone.evidence(pixels, slope)

    def onnx(self) -> "onnx.ModelProto":
        return self.backbone.onnx()


def _place(size: tuple[int, int], side: int) -> tuple[slice, slice]:
    """The rows and columns of the square that a picture of this size fills."""
    width, height = (max(1, round(length * side / max(size))) for length in size)
    top, left = (side - height) // 2, (side - width) // 2
    return slice(top, top + height), slice(left, left + width)
