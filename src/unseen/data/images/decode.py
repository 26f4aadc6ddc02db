"""The one decoder: any image file or array becomes an upright 8-bit RGB picture."""

import io
import logging
import os
import threading
import warnings
from contextlib import suppress
from enum import IntFlag, auto
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps, UnidentifiedImageError

from unseen.data.images import bit_depth as depth
from unseen.data.images.dicom import dicom_picture, is_dicom, read_tags
from unseen.data.other_formats import format_advice
from unseen.support.errors import UnseenError, UserError, import_extra

MAX_PIXELS = 175_000_000

DECODER: dict[str, Any] = {
    "version": 1,
    "orientation": "exif",
    "background": "white",
    "frame": 0,
    "full_scales": list(depth.FULL_SCALES),
    "least_spread": depth.LEAST_SPREAD,
    "stretch_percentiles": list(depth.STRETCH_PERCENTILES),
    "resize": "bilinear",
}
"""What decides a decoded picture. It is saved with each model and keys the caches."""

# Not all that Pillow knows: some of its readers start other programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "PPM", "JPEG2000", "TGA")
_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
_TIFF_MARKS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_DEEP_PNG = (b"IHDR\x10\x02", b"IHDR\x10\x06")
_TAG, _WHITE_IS_ZERO = ExifTags.Base, 0
_TRUNCATION_SWITCH = threading.Lock()

# MAX_PIXELS takes the place of this warning.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
logging.getLogger("PIL.TiffImagePlugin").addHandler(logging.NullHandler())  # it logs many bands


class Unused(IntFlag):
    """What a file holds beyond its picture. A decoded picture has this as `info["unused"]`."""

    FRAMES = auto()
    BANDS = auto()
    ALPHA = auto()


class Unreadable(UserError):
    """An image that cannot be decoded."""

    def __init__(self, name: str, reason: str) -> None:
        super().__init__(name, reason)
        self.name, self.reason = name, reason

    def __str__(self) -> str:
        return f"Cannot read {self.name}: {self.reason}."


def read_image(path: str | os.PathLike[str]) -> Image.Image:
    """The first frame of an image file, upright, as 8-bit RGB."""
    return read_file(os.fspath(path))


def read_file(path: str, accept_truncated: bool = False) -> Image.Image:
    try:
        if not Path(path).is_file():
            raise Unreadable(path, "it is not a file" if Path(path).exists() else "no such file")
        with Path(path).open("rb") as stream:
            return _decode_or_name(stream, path, accept_truncated)
    except OSError as error:
        raise Unreadable(path, str(error.strerror).lower()) from error


def as_image(source: Any) -> Image.Image:
    """An upright RGB picture from a path, an open file or its bytes, a PIL image or an array."""
    if isinstance(source, str | os.PathLike):
        return read_image(source)
    if hasattr(source, "read"):
        name = str(getattr(source, "name", "the open file"))
        return _decode_or_name(io.BytesIO(contents_of(source)), name, False)
    if isinstance(source, bytes | bytearray | memoryview):
        return _decode_or_name(io.BytesIO(source), "the bytes given", False)
    if isinstance(source, dict) and source.keys() >= {"bytes", "path"}:  # Hugging Face's form
        return as_image(source["bytes"] or source["path"])
    if isinstance(source, Image.Image):
        try:
            return _upright_rgb(source.copy())
        except (OSError, ValueError) as error:
            raise Unreadable("the PIL image given", str(error)) from error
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
    square = image.resize((size, size), Image.Resampling.BILINEAR)
    return np.asarray(square).transpose(2, 0, 1).copy()


def _decode_or_name(stream: BinaryIO, name: str, accept_truncated: bool) -> Image.Image:
    try:
        return _decode(stream, accept_truncated)
    except UserError as error:
        raise Unreadable(name, str(error).rstrip(".")) from error
    except UnidentifiedImageError as error:
        advice = f". {format_advice([name])}".rstrip(". ")
        raise Unreadable(name, f"it is not an image, or not in a known format{advice}") from error
    except MemoryError as error:  # The file may be sound, so --skip-bad must not drop it.
        raise UnseenError(
            f"Memory ran out while decoding {name}. Free some, or scale that image down."
        ) from error
    except Image.DecompressionBombError as error:
        raise Unreadable(name, str(_too_large())) from error
    except Exception as error:  # On damaged files, decoders raise errors of every type.
        raise Unreadable(name, f"it is damaged or cut short ({error})") from error


def _decode(stream: BinaryIO, accept_truncated: bool) -> Image.Image:
    head = stream.read(132)
    if not head:
        raise UserError("the file is empty")
    if head.startswith(b"version https://git-lfs"):
        raise UserError("it is a Git LFS pointer; fetch the images with `git lfs pull`")
    if is_dicom(head):
        tags = read_tags(stream)
        _require_size((int(tags.get("Columns") or 0), int(tags.get("Rows") or 0)))
        picture = dicom_picture(read_tags(stream, pixels=True)).convert("RGB")
        return _noting(picture, Unused.FRAMES, int(tags.get("NumberOfFrames") or 1) > 1)
    formats: tuple[str, ...] = _FORMATS
    if head[4:8] == b"ftyp" and head[8:12] in _HEIC_BRANDS and b"avif" not in head[:40]:
        _register_heic()
        formats = ("HEIF",)
    try:
        image: Any = Image.open(stream, formats=formats)
    except UnidentifiedImageError:
        if not head.startswith(_TIFF_MARKS):
            raise
        return _unusual_tiff(stream)
    _require_size(image.size)
    tags = dict(image.tag_v2) if image.format == "TIFF" else {}
    is_deep = 16 in tags.get(_TAG.BitsPerSample, ()) or head[12:16] + head[24:26] in _DEEP_PNG
    if is_deep and image.mode in ("RGB", "RGBA"):
        picture = _deep_colour(image, stream)
    else:
        picture = _loaded(image, stream, accept_truncated)
    # Pillow inverts only where the pixels have up to 8 bits.
    if tags.get(_TAG.PhotometricInterpretation) == _WHITE_IS_ZERO and image.mode[0] in "IF":
        picture = ImageOps.invert(picture)
    _noting(
        picture, Unused.BANDS, tags.get(_TAG.SamplesPerPixel, 1) > len({*image.getbands()} - {"X"})
    )
    with suppress(Exception):  # A damaged second frame does not harm the first.
        _noting(picture, Unused.FRAMES, getattr(image, "is_animated", False))
    return picture


def _noting(picture: Image.Image, unused: Unused, applies: bool) -> Image.Image:
    if applies:
        picture.info["unused"] = picture.info.get("unused", 0) | unused.value
    return picture


def _loaded(image: Image.Image, stream: BinaryIO, accept_truncated: bool) -> Image.Image:
    try:
        image.load()
    except OSError as error:
        if not (accept_truncated and "truncated" in str(error).lower()):
            raise
        with _TRUNCATION_SWITCH:  # It is global, so it is on only for a file that needs it.
            before, ImageFile.LOAD_TRUNCATED_IMAGES = ImageFile.LOAD_TRUNCATED_IMAGES, True
            try:
                return _upright_rgb(Image.open(stream, formats=_FORMATS))
            finally:
                ImageFile.LOAD_TRUNCATED_IMAGES = before
    return _upright_rgb(image)


@cache
def _register_heic() -> None:
    import_extra("pillow_heif", "heic", "Reading HEIC").register_heif_opener()


def _too_large() -> UserError:
    return UserError(f"it is over the limit of {MAX_PIXELS // 10**6} megapixels; scale it down")


def _require_size(size: tuple[int, int]) -> None:
    if size[0] * size[1] > MAX_PIXELS:
        raise _too_large()


def _deep_colour(image: Any, stream: BinaryIO) -> Image.Image:
    """Pillow keeps only the high byte of 16-bit colour, which leaves 12-bit data nearly black."""
    import imagecodecs

    if image.format == "TIFF":
        return _unusual_tiff(stream)
    stream.seek(0)
    values = imagecodecs.png_decode(stream.read())
    # Asking for the EXIF block of a PNG that has none so far makes Pillow decode it all.
    turn = Image.Image.getexif(image).get(_TAG.Orientation, 1)
    return _from_deep(values, image.has_transparency_data, turn)


def _unusual_tiff(stream: BinaryIO) -> Image.Image:
    """Colour of 16 bits or more, and grey in several bands."""
    from tifffile import EXTRASAMPLE, TiffFile

    stream.seek(0)
    with TiffFile(stream, name="image") as tiff:
        page: Any = tiff.pages.first
        _require_size((page.imagewidth, page.imagelength * page.imagedepth))
        if (bands := page.samplesperpixel) > 4 or bands == 2:
            raise UserError(
                f"it is a TIFF with {bands} bands, and a model takes one or three; save the "
                "bands that you want as grey or RGB"
            )
        values = page.asarray(squeeze=False)[:, 0].transpose(1, 2, 0, 3)
        values = values.reshape(page.imagelength, page.imagewidth, bands)
        has_alpha = bands == 4 and EXTRASAMPLE.UNSPECIFIED not in page.extrasamples
        picture = _from_deep(values, has_alpha, int(page.tags.valueof(_TAG.Orientation, 1)))
        _noting(picture, Unused.BANDS, bands == 4 and not has_alpha)
        return _noting(picture, Unused.FRAMES, tiff.pages.is_multipage)


def _from_deep(values: np.ndarray, has_alpha: bool, orientation: int) -> Image.Image:
    colour = values[..., :3] if values.shape[2] > 1 else values[..., 0]
    picture = Image.fromarray(colour if colour.dtype == np.uint8 else depth.to_eight_bits(colour))
    if has_alpha:
        alpha = (
            values[..., 3] >> 8
            if values.dtype == np.uint16
            else depth.to_eight_bits(values[..., 3])
        )
        picture.putalpha(Image.fromarray(alpha.astype(np.uint8)))
    picture.getexif()[_TAG.Orientation] = orientation
    return _upright_rgb(picture)


def _upright_rgb(image: Image.Image) -> Image.Image:
    image.load()
    with suppress(Exception):  # Viewers show a picture whose EXIF block is damaged.
        ImageOps.exif_transpose(image, in_place=True)
    rgb = _rgb(image)
    rgb.info = {}  # or a damaged block's orientation would be applied again when it is passed in
    # Real transparency is nearly all clear or opaque.
    partial = sum(image.getchannel("A").histogram()[1:240]) if image.mode.endswith("A") else 0
    return _noting(rgb, Unused.ALPHA, 2 * partial > image.width * image.height)


def _rgb(image: Image.Image) -> Image.Image:
    if image.mode == "F" or image.mode.startswith("I"):
        values = np.asarray(image)
        grey = depth.to_eight_bits(values)
        if "transparency" in image.info:
            grey[values == image.info["transparency"]] = 255
        return Image.fromarray(grey).convert("RGB")
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")
    return image.convert("RGB")


def _from_array(values: np.ndarray, channels_first: bool) -> Image.Image:
    shape = values.shape
    if values.ndim == 3 and shape[0] <= 4 and (shape[2] > 4 or channels_first):
        values = values.transpose(1, 2, 0)
    if values.ndim == 3 and values.shape[2] == 1:
        values = values[..., 0]
    is_picture = values.ndim == 2 or (values.ndim == 3 and values.shape[2] <= 4)
    if not is_picture or not values.size or values.dtype.kind not in "buif":
        raise Unreadable(
            f"an array of {values.dtype} with shape {shape}",
            "an image is numbers of shape H×W, H×W×C or C×H×W, with up to 4 channels",
        )
    if values.dtype != np.uint8:
        least, most = values.min(), values.max()
        # Interpolation leaves values a little outside 0-1.
        if values.dtype.kind in "bf" and least >= -0.25 and most <= 1.25:
            values = depth.between(values, 0, 1)
        elif least >= 0 and most <= 255:
            values = depth.between(values, 0, 255)
        else:
            values = depth.to_eight_bits(values)
    return _rgb(Image.fromarray(values))
