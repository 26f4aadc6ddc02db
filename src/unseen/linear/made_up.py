"""Made-up pictures that belong to no data set, and show what "far" means for an encoder."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

BLANK_AND_NOISE = 13
"""How many of the pictures, the first ones, show nothing."""
_SCENES = 12
_BLANK_COLOURS = [(0, 0, 0), (255, 255, 255), (128, 128, 128), (200, 60, 50), (50, 90, 190)]


def unrelated_pictures(side: int) -> np.ndarray:
    """Blank pictures, noise, and then scenes of random shapes, as uint8 N×3×S×S."""
    random = np.random.default_rng(0)
    blanks = [Image.new("RGB", (side, side), colour) for colour in _BLANK_COLOURS]
    noises = [
        _noise(random, side, grain, channels, contrast)
        for grain, channels, contrast in [
            (1, 3, 1),
            (1, 1, 1),
            (1, 3, 0.2),
            (1, 1, 0.2),
            (3, 3, 1),
            (3, 1, 1),
            (7, 3, 1),
            (7, 1, 1),
        ]
    ]
    scenes = [_scene(random, side, 2 ** (2 + index % 6)) for index in range(_SCENES)]
    return np.array([*blanks, *noises, *scenes]).transpose(0, 3, 1, 2)


def _noise(
    random: np.random.Generator, side: int, grain: int, channels: int, contrast: float
) -> Image.Image:
    """`grain` is the size of a speck in pixels, as when a small image is enlarged."""
    small = max(side // grain, 1)
    specks = 127.5 + contrast * random.uniform(-127.5, 127.5, (small, small, channels))
    picture = Image.fromarray(np.broadcast_to(specks, (small, small, 3)).astype(np.uint8))
    return picture.resize((side, side), Image.Resampling.BILINEAR)


def _scene(random: np.random.Generator, side: int, shapes: int) -> Image.Image:
    """Overlapping shapes, the largest first, as objects overlap in a photograph."""

    def colour() -> tuple[int, ...]:
        return tuple(random.integers(0, 128) + random.integers(0, 128, 3))

    picture = Image.new("RGB", (side, side), colour())
    draw = ImageDraw.Draw(picture)
    for rank in range(shapes):
        centre, radius = random.uniform(0, side, 2), 0.6 * side / np.sqrt(rank + 1)
        corners = centre + random.uniform(-radius, radius, (random.integers(3, 7), 2))
        if rank % 2:
            draw.ellipse([*corners.min(0), *corners.max(0)], colour())
        else:
            draw.polygon(corners.ravel().tolist(), colour())
    return picture.filter(ImageFilter.SMOOTH)
