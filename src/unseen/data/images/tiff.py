"""Every TIFF that is not plain 8-bit, read by tifffile."""

import math
from contextlib import suppress
from typing import Any, BinaryIO

import numpy as np
from PIL import ExifTags, Image

from unseen.data.images.bit_depth import FULL_SCALES, between
from unseen.data.images.pictures import Unused, from_bands, from_pillow, noting, room_for
from unseen.support.errors import UserError

BIG_ENDIAN_BIGTIFF = b"MM\0+"
_MARKS = (b"II*\0", b"MM\0*", b"II+\0", BIG_ENDIAN_BIGTIFF)
_TAG = ExifTags.Base
_GDAL_NODATA = 42113
_PLAIN_COMPRESSIONS = (1, 2, 3, 4, 5, 6, 7, 8, 32773, 32946)
"""None, fax, LZW, JPEG, Deflate and PackBits: every build of Pillow has these."""
_JPEG_COMPRESSIONS = (6, 7, 33007, 34892)
_WHITE_IS_ZERO, _RGB, _PALETTE, _CMYK, _YCBCR, _LAB = 0, 2, 3, 5, 6, 8
_COLOUR_BANDS = {_RGB: 3, _CMYK: 4, _YCBCR: 3, _LAB: 3}
_PREMULTIPLIED = 1
_PREVIEW = 1
_MOST_PREVIEWS = 16


def is_tiff(head: bytes) -> bool:
    return head.startswith(_MARKS)


def is_unusual(image: Image.Image) -> bool:
    """Whether Pillow has opened a TIFF that it may misread."""
    tags = getattr(image, "tag_v2", None)
    return tags is not None and (
        max(tags.get(_TAG.BitsPerSample, (1,))) > 8
        or max(tags.get(_TAG.SampleFormat, (1,))) > 1
        or tags.get(_TAG.Compression, 1) not in _PLAIN_COMPRESSIONS
        or tags.get(_TAG.PlanarConfiguration, 1) != 1
        or 0 in tags.get(_TAG.ExtraSamples, ())
        or bool(tags.get(_TAG.NewSubfileType, 0) & _PREVIEW)
        or (tags.get(_TAG.PhotometricInterpretation), tags.get(_TAG.Compression)) == (_YCBCR, 1)
    )


def tiff_picture(stream: BinaryIO) -> Image.Image:
    from tifffile import TiffFile

    stream.seek(0)
    with TiffFile(stream, name="image") as file:
        pages: list[Any] = [file.pages.first]
        with suppress(Exception):  # A damaged later page does not harm the first.
            pages += (file.pages[index] for index in range(1, _MOST_PREVIEWS))
        pages = [page for page in pages if not (page.is_reduced or page.is_mask)] or pages[:1]
        page = pages[0]
        _require_readable(page)
        depth = page.samplesperpixel * page.dtype.itemsize
        with (
            room_for(page.tilewidth, page.tilelength * page.tiledepth, depth),
            room_for(page.imagewidth, page.imagelength * page.imagedepth, depth),
        ):
            bands = page.asarray(squeeze=False, maxworkers=1)[:, 0].transpose(1, 2, 0, 3)
            picture = _shown(bands.reshape(page.imagelength, page.imagewidth, -1), page)
        return noting(picture, Unused.FRAMES, len(pages) > 1 or page.imagedepth > 1)


def _require_readable(page: Any) -> None:
    from tifffile import TIFF

    if page.samplesperpixel > 4 and page.photometric != _CMYK:
        raise UserError(
            f"it is a TIFF with {page.samplesperpixel} bands, and a model takes one or three; "
            "save the bands that you want as grey or RGB"
        )
    if page.dtype is None or page.dtype.kind not in "buif":
        raise UserError("it is a TIFF whose samples are not real numbers; save their magnitude")
    if page.compression not in TIFF.DECOMPRESSORS:
        name = getattr(page.compression, "name", page.compression)
        raise UserError(f"it is a TIFF compressed with {name}; save it with LZW or Deflate")


def _shown(bands: np.ndarray, page: Any) -> Image.Image:
    kind, count = page.photometric, bands.shape[2]
    orientation = int(page.tags.valueof(_TAG.Orientation, 1))
    if kind == _PALETTE:
        shift = 8 if page.colormap.max() > 255 else 0  # Some writers store 8-bit colours.
        return from_bands((page.colormap.T >> shift).astype("u1")[bands[..., 0] * 1], orientation)
    if bands.dtype.kind == "b" or np.max(page.bitspersample) < 8:
        bands = between(bands, 0, 2 ** int(np.min(page.bitspersample)) - 1)
    if kind in (_CMYK, _LAB) or (kind == _YCBCR and page.compression not in _JPEG_COMPRESSIONS):
        return from_bands(_as_rgb(bands[..., : _COLOUR_BANDS[kind]], kind), orientation)

    # Three bands are shown as colour, even where the file does not say what they are.
    has_alpha = count in (2, 4) and any(page.extrasamples[-1:] or [kind == _RGB])
    used = count if has_alpha else 3 if count > 2 else 1
    if has_alpha and _PREMULTIPLIED in page.extrasamples[-1:]:
        bands = _straight_alpha(bands)
    picture = from_bands(
        bands[..., :used], orientation, no_data=_no_data(page), inverted=kind == _WHITE_IS_ZERO
    )
    return noting(picture, Unused.BANDS, used < count)


def _as_rgb(bands: np.ndarray, kind: int) -> np.ndarray:
    """Printing and video colour spaces use their whole range, so the top 8 bits are enough."""
    if bands.dtype.kind == "f":
        bands = between(bands, 0, 1)
    planes = (bands >> 8 * (bands.itemsize - 1)).astype(np.uint8)
    mode = {_CMYK: "CMYK", _YCBCR: "YCbCr", _LAB: "LAB"}[kind]
    return np.asarray(from_pillow(Image.frombytes(mode, planes.shape[1::-1], planes.tobytes())))


def _straight_alpha(bands: np.ndarray) -> np.ndarray:
    alpha = bands[..., -1:]
    opaque = 1 if bands.dtype.kind == "f" else np.iinfo(bands.dtype).max
    if bands.dtype != np.uint8 and alpha.max() in FULL_SCALES:
        opaque = int(alpha.max())
    colour = bands[..., :-1] * (opaque / np.where(alpha, alpha, opaque).astype(np.float32))
    if bands.dtype.kind != "f":
        colour = np.rint(colour).clip(max=np.iinfo(bands.dtype).max)
    return np.dstack([colour.astype(bands.dtype), alpha])


def _no_data(page: Any) -> float | None:
    with suppress(ValueError, AttributeError):
        value = float(page.tags.valueof(_GDAL_NODATA).replace(",", "."))
        return None if math.isnan(value) else value
    return None
