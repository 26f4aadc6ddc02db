"""Hashes of pictures: one that tells images apart, and one that keys caches."""

import hashlib

import numpy as np
from PIL import Image

from unseen.data.images.bit_depth import DeepImage, Levels, deep_image_of, own_window, strips
from unseen.data.images.intensity import IntensityRule

DEEP = np.dtype(
    [
        ("hash", "S32"),
        ("digest", "S32"),
        ("per_image_digest", "S32"),
        ("levels", np.float64, len(Levels._fields)),
    ]
)
"""What a scan keeps of an image of more than 8 bits. For any other, the hash is empty."""
_MANY_SHADES = 16


def digest_of(picture: Image.Image, rule: IntensityRule | None = None) -> str:
    """The same for copies of an image, in any format and under any rule that a model stores.

    Models that store none know their training images by the 8-bit pictures that they saw.
    """
    deep = deep_image_of(picture)
    if deep is None:
        return _hash_of_pixels(picture)
    if rule and rule.by_extremes:
        return _hash_of_pixels(deep.per_image_picture())
    # Where 8 bits keep the level, they identify the image, and also its 8-bit copy.
    (_, white), is_full_scale = deep.per_image_window
    if is_full_scale:
        shown = deep.per_image_picture()
        shades = np.count_nonzero(np.reshape(shown.histogram(), (3, -1)).any(axis=0))
        if shades > _MANY_SHADES or _has_eight_bits(deep, white):
            return _hash_of_pixels(shown)
    return _hash_of_values(deep)


def pixel_key_of(picture: Image.Image, rule: IntensityRule | None) -> str:
    """The same for copies of an image that `rule` turns into the same picture."""
    deep = deep_image_of(picture)
    if deep is None or (rule and rule.by_extremes):
        return digest_of(picture, rule)
    return _pixel_key(_hash_of_values(deep), deep.levels, rule)


def deep_record(deep: DeepImage, digest: str) -> tuple[str, str, str, Levels]:
    return _hash_of_values(deep), digest, _hash_of_pixels(deep.per_image_picture()), deep.levels


def digests_of(digests: np.ndarray, deep: np.ndarray, rule: IntensityRule) -> np.ndarray:
    """`digest_of` each scanned image, without decoding it again."""
    own = deep["per_image_digest" if rule.by_extremes else "digest"]
    return np.where(deep["hash"] != b"", own, digests)


def pixel_keys_of(digests: np.ndarray, deep: np.ndarray, rule: IntensityRule | None) -> np.ndarray:
    """`pixel_key_of` each scanned image, without decoding it again."""
    if rule and rule.by_extremes:
        return digests_of(digests, deep, rule)
    keys = digests.copy()
    for row in np.flatnonzero(deep["hash"] != b""):
        levels = Levels(*deep["levels"][row].tolist())
        keys[row] = _pixel_key(deep["hash"][row].decode(), levels, rule)
    return keys


def _hash_of_pixels(picture: Image.Image) -> str:
    digest = hashlib.sha256(repr(picture.size).encode())
    for rows in strips(picture.height, picture.width):
        digest.update(picture.crop((0, rows.start, picture.width, rows.stop)).tobytes())
    return digest.hexdigest()[:32]


def _hash_of_values(deep: DeepImage) -> str:
    """It depends on the numbers, and not on their type or byte order."""
    digest = hashlib.sha256(repr((deep.values.shape, deep.inverted)).encode())
    for plane, kind in ((deep.values, "<f8"), (deep.missing, "u1"), (deep.alpha, "u1")):
        digest.update(b"|")
        if plane is not None:
            for rows in strips(len(plane), plane[0].size):
                digest.update(plane[rows].astype(kind).tobytes())
    return digest.hexdigest()[:32]


def _pixel_key(values_hash: str, levels: Levels, rule: IntensityRule | None) -> str:
    # By the window, and not the whole rule, so that folds share their cached features.
    window = tuple(map(float, rule.window_for(levels) if rule else own_window(levels)))
    return hashlib.sha256(repr((values_hash, window)).encode()).hexdigest()[:32]


def _has_eight_bits(deep: DeepImage, scale: float) -> bool:
    """Whether these are 8-bit values in a wider type, as in most tensors."""
    if scale > 255:
        return False
    pieces = (deep.values[rows] * (255 / scale) for rows in strips(*deep.values.shape[:2]))
    return all(np.allclose(piece, np.rint(piece), rtol=0, atol=1e-4) for piece in pieces)
