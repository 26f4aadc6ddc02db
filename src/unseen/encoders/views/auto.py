"""Which view suits some images, from their sizes alone."""

import numpy as np

_LARGE_SIDE, _USUAL_SIDE = 600, 224
"""Squashing such a picture to the usual square keeps under a seventh of its pixels."""
_LONG = 1.5
"""A thin picture with few pixels is large too, if it is this much longer than a large one."""
_LEAST_SHARE = 1 / 3


def suitable_view(sizes: np.ndarray, sites: np.ndarray, side: int) -> str:
    """Tiles, if a third of the images come from sites whose pictures are mostly large."""
    large_side = _LARGE_SIDE * max(1, side / _USUAL_SIDE)
    is_large = (sizes.prod(1, float) >= large_side**2) | (sizes.max(1) >= _LONG * large_side)
    has_large = 2 * np.bincount(sites, is_large) > np.bincount(sites)
    return "tiles" if len(sites) and has_large[sites].mean() >= _LEAST_SHARE else "square"
