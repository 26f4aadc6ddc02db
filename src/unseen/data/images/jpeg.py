"""Sound JPEG files that Pillow refuses."""

import io
import re
import struct
from typing import BinaryIO

from PIL import Image

from unseen.data.images.pictures import from_bands, from_pillow, room_for

START, _END = b"\xff\xd8\xff", b"\xff\xd9"
_FRAMES = {*range(0xC0, 0xD0)} - {0xC4, 0xC8, 0xCC}
_PROGRESSIVE, _LOSSLESS = 0xC2, 0xC3
_COEFFICIENTS = 64


def unusual_jpeg(stream: BinaryIO) -> Image.Image:
    """12-bit or lossless."""
    import imagecodecs

    stream.seek(0)
    content = stream.read()
    at = _frame_header(content)
    bits, height, width, bands = struct.unpack_from(">BHHB", content, at + 4)
    # This codec makes up what is missing, so it gets only what Pillow cannot know.
    if (bits == 8 and content[at + 1] != _LOSSLESS) or bands > 3 or _END not in content[at:]:
        raise OSError("its JPEG data is not whole")
    with room_for(width, height):
        return from_bands(imagecodecs.jpeg8_decode(content))


def without_end_marker(content: bytes) -> Image.Image | None:
    """The picture, if only the marker is missing. Then no bytes put before it change a pixel."""
    if not content.startswith(START) or not _has_every_scan(content):
        return None
    content = content.removesuffix(b"\xff")
    one, other = (
        from_pillow(Image.open(io.BytesIO(content + filler * 1024 + _END), formats=["JPEG"]))
        for filler in (b"\x55", b"\xaa")
    )
    return one if one.tobytes() == other.tobytes() else None


def _has_every_scan(content: bytes) -> bool:
    """A progressive file that ends between two scans decodes, but to a coarser picture."""
    at = _frame_header(content)
    if content[at + 1] != _PROGRESSIVE:
        return True
    unfinished = _COEFFICIENTS * content[at + 9]
    for scan in re.compile(b"\xff\xda..(.)", re.DOTALL).finditer(content, at):
        bands = scan[1][0]
        first, last, approximation = struct.unpack_from("3B", content, scan.end() + 2 * bands)
        if not approximation & 0xF:
            unfinished -= bands * (last - first + 1)
    return unfinished <= 0


def _frame_header(content: bytes) -> int:
    at = 2
    while content[at + 1] not in _FRAMES:
        at += 2 + struct.unpack_from(">H", content, at + 2)[0]
    return at
