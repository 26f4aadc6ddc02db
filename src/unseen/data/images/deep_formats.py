"""PNG, JPEG 2000 and PNM of more than 8 bits.

Pillow keeps only the high byte of their colours, which leaves 12 bits stored in 16 nearly black.
"""

import io
import struct
from collections.abc import Callable
from contextlib import suppress
from typing import Any, BinaryIO

import numpy as np
from PIL import ExifTags, Image

from unseen.data.images import jpeg
from unseen.data.images.pictures import from_bands, room_for
from unseen.support.errors import UserError

CODESTREAM = b"\xff\x4f\xff\x51"
_HEADER_BYTES = 1 << 20
_HIGH_BYTE, _ROUNDED_HIGH_BYTE = (127.5, 65407.5), (-0.5, 65279.5)


def reader_for(head: bytes) -> Callable[[BinaryIO], Image.Image] | None:
    readers = {
        b"\x89PNG\r\n\x1a\n": _png,
        b"\0\0\0\x0cjP  ": _jpeg_2000,
        CODESTREAM: _jpeg_2000,
        jpeg.START: jpeg.unusual_jpeg,
        b"P3": _pnm,
        b"P5": _pnm,
        b"P6": _pnm,
    }
    return next((read for mark, read in readers.items() if head.startswith(mark)), None)


def is_deep(image: Any, stream: BinaryIO) -> bool:
    """Whether Pillow has opened a file of one of these kinds. It reads grey PNG in full."""
    if image.format == "PNG":
        return image.mode[0] != "I" and ";16" in str(image.tile[0].args)
    if image.format == "JPEG2000":
        stream.seek(0)
        return _codestream_header(stream.read(_HEADER_BYTES))[3] > 8
    return image.format == "PPM" and _largest_pnm_value(image) > 255


def _png(stream: BinaryIO) -> Image.Image:
    import imagecodecs

    content = _whole(stream)
    with room_for(*struct.unpack(">II", content[16:24])):
        values = imagecodecs.png_decode(content)
        window = _HIGH_BYTE if values.shape[2:] == (2,) else None
        return from_bands(values, _png_orientation(content), pillow_window=window)


def _png_orientation(content: bytes) -> int:
    at, exif = 8, Image.Exif()
    with suppress(Exception):  # Viewers show a picture whose EXIF block is damaged.
        while content[at + 4 : at + 8] != b"eXIf":
            at += 12 + struct.unpack_from(">I", content, at)[0]
        exif.load(content[at + 8 : at + 8 + struct.unpack_from(">I", content, at)[0]])
        return exif.get(ExifTags.Base.Orientation, 1)
    return 1


def _jpeg_2000(stream: BinaryIO) -> Image.Image:
    import imagecodecs

    content = _whole(stream)
    width, height, bands, bits = _codestream_header(content)
    if bands > 4:
        raise UserError(
            f"it has {bands} bands, and a model takes one or three; save the bands that you want "
            "as grey or RGB"
        )
    with room_for(width, height, 4 * bands):
        values = imagecodecs.jpeg2k_decode(content, planar=False)
        if values.dtype != np.uint16:
            return from_bands(values)
        values <<= 16 - bits  # The file states its bit depth, so its top value is white.
        return from_bands(values, pillow_window=_ROUNDED_HIGH_BYTE if bands > 1 else None)


def _codestream_header(content: bytes) -> tuple[int, int, int, int]:
    """Width, height, bands and bits."""
    if (start := content.find(CODESTREAM)) < 0:
        return 0, 0, 0, 0
    right, bottom, left, top, bands, depth = struct.unpack_from(">4I16xHB", content, start + 8)
    return right - left, bottom - top, bands, (depth & 0x7F) + 1


def _pnm(stream: BinaryIO) -> Image.Image:
    image = Image.open(io.BytesIO(content := _whole(stream)), formats=["PPM"])
    largest, tile = _largest_pnm_value(image), image.tile[0]
    if largest <= 255:
        raise OSError("its pixels are not whole")
    shape = (image.height, image.width, len(image.getbands()))
    with room_for(*image.size):
        if tile.codec_name == "ppm_plain":
            values = np.array(content[tile.offset :].split(), np.uint16)
        else:
            values = np.frombuffer(content, ">u2", np.prod(shape), tile.offset)
        to_full_scale = np.rint(np.arange(2**16) / largest * 65535).clip(max=65535).astype("u2")
        window = (0, 65535) if image.mode == "RGB" else None
        return from_bands(to_full_scale[values.reshape(shape)], pillow_window=window)


def _largest_pnm_value(image: Any) -> int:
    """0 where Pillow reads the values as they are."""
    tile = image.tile[0]
    is_plain_grey = tile.codec_name == "ppm_plain" and image.mode != "RGB"
    return tile.args[-1] if tile.codec_name.startswith("ppm") and not is_plain_grey else 0


def _whole(stream: BinaryIO) -> bytes:
    stream.seek(0)
    return stream.read()
