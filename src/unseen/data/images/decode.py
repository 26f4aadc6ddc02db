"""The one decoder: any image file or array becomes an upright 8-bit RGB picture."""

import io
import logging
import os
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import Image, ImageFile, UnidentifiedImageError

from unseen.data.images import deep_formats, jpeg, tiff
from unseen.data.images.bit_depth import deep_image_of
from unseen.data.images.dicom import dicom_picture, is_dicom
from unseen.data.images.pictures import (
    TOO_LARGE,
    Unused,
    from_bands,
    from_pillow,
    noting,
    room_for,
)
from unseen.data.other_formats import format_advice
from unseen.support.errors import UnseenError, UserError, import_extra

# Not all that Pillow knows: some of its readers start other programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "PPM", "JPEG2000", "TGA")
_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_NO_MEMORY = re.compile(
    r"(out of|insufficient|not enough) memory|(cannot|unable to) allocate|failed to map segment",
    re.IGNORECASE,
)
_VERY_TALL = 1 << 16
_TRUNCATION_SWITCH = threading.Lock()

# `room_for` takes the place of this warning, and `Unreadable` that of the libraries' logs.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
for _library in ("PIL.TiffImagePlugin", "tifffile", "imagecodecs"):
    logging.getLogger(_library).addHandler(logging.NullHandler())


class Unreadable(UserError):
    """An image that cannot be decoded."""

    def __init__(self, name: str, reason: str) -> None:
        super().__init__(name, reason)
        self.name, self.reason = name, reason

    def __str__(self) -> str:
        return f"Cannot read {self.name}: {self.reason}."


def read_image(path: str | os.PathLike[str]) -> Image.Image:
    """Decode an image file as training and prediction do.

    Args:
        path: A file in any format that unseen reads, whatever its extension.

    Returns:
        Its first frame, upright, as 8-bit RGB. An image of more than 8 bits is scaled by its own
        values; a model that is given the picture scales it again by its own rule.

    Example:
        >>> unseen.read_image("scan.dcm").save("scan.png")
    """
    return read_file(os.fspath(path))


def read_file(path: str, accept_truncated: bool = False) -> Image.Image:
    try:
        if not Path(path).is_file():
            raise Unreadable(path, "it is not a file" if Path(path).exists() else "no such file")
        with Path(path).open("rb") as stream, _naming(path):
            return _decode(stream, accept_truncated)
    except OSError as error:
        raise Unreadable(path, str(error.strerror).lower()) from error


def as_image(source: Any) -> Image.Image:
    """An upright RGB picture from a path, an open file or its bytes, a PIL image or an array."""
    if isinstance(source, str | os.PathLike):
        return read_image(source)
    if hasattr(source, "read"):
        content = contents_of(source)
        with _naming(str(getattr(source, "name", "the open file"))):
            return _decode(io.BytesIO(content), False)
    if isinstance(source, bytes | bytearray | memoryview):
        with _naming("the bytes given"):
            return _decode(io.BytesIO(source), False)
    if isinstance(source, dict) and source.keys() >= {"bytes", "path"}:  # Hugging Face's form
        return as_image(source["bytes"] or source["path"])
    if isinstance(source, Image.Image):
        with _naming("the PIL image given"), room_for(*source.size):
            return _from_image(source)
    if hasattr(source, "detach"):
        tensor = source.detach().cpu()
        values = (tensor.float() if tensor.is_floating_point() else tensor).numpy()
        return _from_array(values, channels_first=True)
    return _from_array(np.asarray(source), channels_first=False)


def contents_of(file: Any) -> bytes:
    """An open file, from its start if it can go back there."""
    if isinstance(file, io.TextIOBase) or getattr(file, "closed", False):
        raise UserError("An image file must be open, and in binary mode: open(path, 'rb').")
    with suppress(AttributeError, OSError):
        file.seek(0)
    return file.read()


def resize(image: Image.Image, size: int) -> np.ndarray:
    """uint8 3×size×size, resized straight to the square with no crop."""
    if image.height > _VERY_TALL:  # Widening a thin image first could take gigabytes.
        image = image.resize((image.width, size), Image.Resampling.BILINEAR)
    square = image.resize((size, size), Image.Resampling.BILINEAR)
    return np.asarray(square).transpose(2, 0, 1).copy()


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise Unreadable(name, str(error).rstrip(".")) from error
    except UnidentifiedImageError as error:
        advice = f". {format_advice([name])}".rstrip(". ")
        raise Unreadable(name, f"it is not an image, or not in a known format{advice}") from error
    except Image.DecompressionBombError as error:
        raise Unreadable(name, TOO_LARGE) from error
    except Exception as error:  # On damaged files, decoders raise errors of every type.
        if isinstance(error, MemoryError) or _NO_MEMORY.search(str(error)):
            # The file may be sound, so --skip-bad must not drop it.
            raise UnseenError(
                f"Memory ran out while decoding {name}. Free some, or scale that image down."
            ) from error
        if isinstance(error, ImportError):
            raise UnseenError(f"Reading {name} needs {error.name}. Install it with pip.") from error
        raise Unreadable(name, f"it is damaged or cut short ({error})") from error


def _decode(stream: BinaryIO, accept_truncated: bool) -> Image.Image:
    head = stream.read(132)
    if not head:
        raise UserError("the file is empty")
    if head.startswith(b"version https://git-lfs"):
        raise UserError("it is a Git LFS pointer; fetch the images with `git lfs pull`")
    if is_dicom(head):
        return dicom_picture(stream)
    if head.startswith(tiff.BIG_ENDIAN_BIGTIFF):  # Pillow takes it for a damaged classic one.
        return tiff.tiff_picture(stream)
    formats: tuple[str, ...] = _FORMATS
    if head[4:8] == b"ftyp" and head[8:12] in _HEIC_BRANDS and b"avif" not in head[:40]:
        _register_heic()
        formats = ("HEIF",)
    other_reader = tiff.tiff_picture if tiff.is_tiff(head) else deep_formats.reader_for(head)
    try:
        image = Image.open(stream, formats=formats)
        if not (tiff.is_unusual(image) or deep_formats.is_deep(image, stream)):
            return _by_pillow(image, stream, accept_truncated)
    except (OSError, ValueError, SyntaxError) as error:
        # Pillow refuses some sound files, such as a 12-bit JPEG or a PNG with a long comment.
        if other_reader is None or isinstance(error, UserError) or "truncated" in str(error):
            raise
    assert other_reader
    return other_reader(stream)


def _by_pillow(image: Image.Image, stream: BinaryIO, accept_truncated: bool) -> Image.Image:
    with room_for(*image.size):
        try:
            picture = from_pillow(image)
        except OSError as error:
            if "truncated" not in str(error).lower():
                raise
            if accept_truncated:
                picture = _as_far_as_it_goes(stream)
            elif whole := jpeg.without_end_marker(contents_of(stream)):
                picture = whole
            else:
                raise
    with suppress(Exception):  # A damaged second frame does not harm the first.
        noting(picture, Unused.FRAMES, getattr(image, "is_animated", False))
    return picture


def _as_far_as_it_goes(stream: BinaryIO) -> Image.Image:
    with _TRUNCATION_SWITCH:  # It is global, so it is on only for a file that needs it.
        before, ImageFile.LOAD_TRUNCATED_IMAGES = ImageFile.LOAD_TRUNCATED_IMAGES, True
        try:
            return from_pillow(Image.open(stream, formats=_FORMATS))
        finally:
            ImageFile.LOAD_TRUNCATED_IMAGES = before


@cache
def _register_heic() -> None:
    import_extra("pillow_heif", "heic", "Reading HEIC").register_heif_opener()


def _from_image(image: Image.Image) -> Image.Image:
    # Pillow hands `info` on to edited copies, to which the deep values no longer belong.
    if deep := deep_image_of(image):
        window = image.info.get("window")
        own = deep.picture(window) if window else deep.per_image_picture()
        if (own.size, own.tobytes()) == (image.size, image.tobytes()):
            return deep.picture()
    # An image that is opened but not yet loaded can still be saved from Pillow's misreading.
    file = getattr(image, "fp", None) if getattr(image, "tile", None) and not image.tell() else None
    if file and (tiff.is_unusual(image) or deep_formats.is_deep(image, file)):
        return _decode(io.BytesIO(contents_of(file)), False)
    return from_pillow(image.copy())


def _from_array(values: np.ndarray, channels_first: bool) -> Image.Image:
    shape = values.shape
    if values.ndim == 3 and shape[0] <= 4 and (shape[2] > 4 or channels_first):
        values = values.transpose(1, 2, 0)
    is_picture = values.ndim == 2 or (values.ndim == 3 and values.shape[2] <= 4)
    if not is_picture or not values.size or values.dtype.kind not in "buif":
        raise Unreadable(
            f"an array of {values.dtype} with shape {shape}",
            "an image is numbers of shape H×W, H×W×C or C×H×W, with up to 4 channels",
        )
    # The picture keeps its values, and the caller may use the same array for the next image.
    return from_bands(values if values.dtype == np.uint8 else values.copy(), is_array=True)
