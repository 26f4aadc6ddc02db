"""What every format's reader shares: the size limits, and the step to an upright RGB picture."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from enum import IntFlag, auto

import numpy as np
from PIL import Image, ImageOps

from unseen.data.images.bit_depth import DeepImage, Window, between, full_scale, on_white
from unseen.support.errors import UserError

MAX_PIXELS = 175_000_000
MAX_SIDE = 1_000_000
"""Decoding and resizing also cost memory for each row and column, however thin the image is."""
MAX_BYTES = 8 * MAX_PIXELS
TOO_LARGE = f"it is over the limit of {MAX_PIXELS // 10**6} megapixels; scale it down"

_LARGE = 32_000_000
_ONE_LARGE_IMAGE = threading.RLock()
_WORKING_BYTES_PER_PIXEL = 16


class Unused(IntFlag):
    """What a file holds beyond its picture. A decoded picture has this as `info["unused"]`."""

    FRAMES = auto()
    BANDS = auto()
    ALPHA = auto()


def noting(picture: Image.Image, unused: Unused, applies: bool) -> Image.Image:
    if applies:
        picture.info["unused"] = picture.info.get("unused", 0) | unused.value
    return picture


@contextmanager
def room_for(width: int, height: int, pixel_bytes: int = 4) -> Iterator[None]:
    """Surrounds the decoding of an image whose header gives this size."""
    pixels = width * height
    if pixels > MAX_PIXELS:
        raise UserError(TOO_LARGE)
    if max(width, height) > MAX_SIDE:
        raise UserError(
            f"it is {width:,}×{height:,} pixels, and the limit for a side is {MAX_SIDE:,}; "
            "scale it down, or cut it into parts"
        )
    if pixels * pixel_bytes > MAX_BYTES:
        raise UserError(f"it decodes to over the limit of {MAX_BYTES / 1e9} GB; scale it down")
    with _ONE_LARGE_IMAGE if pixels > _LARGE else nullcontext():
        try:
            yield
        except (UserError, MemoryError):
            raise
        except Exception:
            # Codecs report a failed allocation as a broken file. This raises MemoryError then.
            np.empty(pixels * _WORKING_BYTES_PER_PIXEL, np.uint8)
            raise


def from_pillow(image: Image.Image) -> Image.Image:
    """It may change `image`, or return it."""
    image.load()
    try:
        ImageOps.exif_transpose(image, in_place=True)
    except Exception as error:  # Viewers show a picture whose EXIF block is damaged.
        if isinstance(error, MemoryError):
            raise
    if image.mode == "F" or image.mode.startswith("I"):
        values = np.asarray(image)
        clear = image.info.get("transparency")
        alpha = None if clear is None else np.where(values == clear, np.uint8(0), np.uint8(255))
        return DeepImage(values, alpha=alpha).picture()
    alpha_counts = image.getchannel("A").histogram() if image.mode.endswith("A") else []
    # Some programs leave the alpha band empty, under a picture that they mean to be seen.
    is_hidden = alpha_counts and not any(alpha_counts[1:]) and not _is_one_colour(image)
    rgb = on_white(image) if image.has_transparency_data and not is_hidden else image.convert("RGB")
    rgb.info = {}  # or a damaged block's orientation would be applied again when it is passed in
    return noting(rgb, Unused.ALPHA, _is_mostly_translucent(alpha_counts))


def from_bands(
    bands: np.ndarray,
    orientation: int = 1,
    *,
    no_data: float | None = None,
    inverted: bool = False,
    is_array: bool = False,
    pillow_window: Window | None = None,
) -> Image.Image:
    """From H×W or H×W×C values of any type. A second or fourth band is alpha."""
    bands = _upright(bands.reshape(*bands.shape[:2], -1), orientation)
    values = bands[..., :3] if bands.shape[2] > 2 else bands[..., 0]
    alpha = _opacity(bands[..., -1]) if bands.shape[2] in (2, 4) else None
    if values.dtype == np.uint8:
        image = Image.fromarray(255 - values if inverted else values)
        if alpha is not None:
            image.putalpha(Image.fromarray(alpha))
        return from_pillow(image)
    if alpha is not None and (alpha.min() == 255 or not alpha.any()):
        alpha = None
    with np.errstate(over="ignore"):
        missing = None if no_data is None else values == no_data
    picture = DeepImage(values, missing, alpha, inverted, is_array, pillow_window).picture()
    alpha_counts = [] if alpha is None else Image.fromarray(alpha).histogram()
    return noting(picture, Unused.ALPHA, _is_mostly_translucent(alpha_counts))


def _upright(bands: np.ndarray, orientation: int) -> np.ndarray:
    """By the value of the EXIF orientation tag."""
    if orientation in (5, 6, 7, 8):
        bands = bands.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        bands = bands[:, ::-1]
    return bands[::-1] if orientation in (3, 4, 7, 8) else bands


def _opacity(alpha: np.ndarray) -> np.ndarray:
    """As 8 bits. In a 16-bit file, opaque may be written as 255 or 4095."""
    if alpha.dtype == np.uint8:
        return alpha
    most = float(np.nan_to_num(alpha.max(), nan=1))
    is_type_limit = alpha.dtype.kind in "iu" and most == np.iinfo(alpha.dtype).max
    scale = most if is_type_limit else full_scale(most) or most
    if alpha.dtype == np.uint16 and scale == 65535:
        return (alpha >> 8).astype(np.uint8)
    return between(alpha, 0, scale)


def _is_mostly_translucent(alpha_counts: list[int]) -> bool:
    """Real transparency is nearly all clear or opaque."""
    return 2 * sum(alpha_counts[1:240]) > sum(alpha_counts)


def _is_one_colour(image: Image.Image) -> bool:
    return not np.ptp(image.getextrema(), axis=1).any()
