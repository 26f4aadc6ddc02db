"""The picture in about 24 tiles, whose rarest patches become features.

A patch is rare if it lies far from its own picture's patches, by the Mahalanobis distance. The
picture is compared with itself, so a site's style cancels and a single patch can stand out.
"""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from unseen.encoders.frozen import FrozenEncoder, Inputs, parts_from
from unseen.encoders.pictures import resized
from unseen.encoders.views.view import View

if TYPE_CHECKING:
    import onnx

MOST_CHANNELS, RIDGE = 96, 0.03
"""The covariance is of this many channels, plus this share of their mean variance."""


class Tiles(View):
    """`backbone` gives a tile's `places` patches. Each part is the mean of the `rarest` few."""

    name = input = "tiles"

    def __init__(
        self,
        backbone: FrozenEncoder,
        places: int,
        count: int = 24,
        rarest: Sequence[int] = (1, 4, 16),
    ) -> None:
        super().__init__(backbone, places=places, count=count, rarest=list(rarest))
        self.places, self.count, self.batch = places, count, 1
        self.channels = backbone.width // places
        self.rarest = [few for few in rarest if 2 * few <= places * count]
        self.parts = parts_from([(f"rarest-{few}", self.channels) for few in self.rarest])

    def pixels_of(self, picture: Image.Image) -> np.ndarray:
        """All tiles as one array. Its shape is the picture's, as nearly as whole tiles allow."""
        ratio = max(picture.size) / min(picture.size)
        across = max(1, round(math.sqrt(self.count / ratio)))
        along = max(across, self.count // across)
        columns, rows = (along, across) if picture.width >= picture.height else (across, along)
        return resized(picture, (columns * self.image_size, rows * self.image_size))

    def features(self, inputs: Sequence[Inputs]) -> np.ndarray:
        return np.concatenate([self.encode(each[self.input][None]) for each in inputs])

    def encode(self, pixels: np.ndarray) -> np.ndarray:
        rows = []
        for patches in map(self._patches, pixels):
            order = _rarest_first(patches)
            rows.append(np.hstack([patches[order[:few]].mean(0) for few in self.rarest]))
        return np.stack(rows)

    def evidence(self, pixels: np.ndarray, slope: np.ndarray) -> np.ndarray:
        patches = self._patches(pixels)
        order, shares, centre = _rarest_first(patches), np.zeros(len(patches)), patches.mean(0)
        for few, columns in zip(self.rarest, self.parts.values(), strict=True):
            shares[order[:few]] += (patches[order[:few]] - centre) @ slope[columns] / few
        rows, grid = pixels.shape[1] // self.image_size, math.isqrt(self.places)
        return shares.clip(0).reshape(rows, -1, grid, grid).swapaxes(1, 2).reshape(rows * grid, -1)

    def onnx(self) -> "onnx.ModelProto":
        from unseen.encoders.views.tiles_graph import tiles_graph

        return tiles_graph(self)

    def _patches(self, pixels: np.ndarray) -> np.ndarray:
        side = self.image_size
        grid = pixels.reshape(3, -1, side, pixels.shape[2] // side, side)
        tiles = grid.transpose(1, 3, 0, 2, 4).reshape(-1, 3, side, side)
        return self.backbone.encode(tiles).reshape(-1, self.channels)


def _rarest_first(patches: np.ndarray) -> np.ndarray:
    """In float64, so that the exported graph, which inverts in another way, agrees on the order."""
    some = patches[:, :MOST_CHANNELS].astype(np.float64)
    some -= some.mean(0)
    scatter = some.T @ some
    scatter = scatter / (np.trace(scatter) + 1e-12) + RIDGE / len(scatter) * np.eye(len(scatter))
    distances = np.einsum("ij,ij->i", some @ np.linalg.inv(scatter), some)
    return np.argsort(-distances, kind="stable")
