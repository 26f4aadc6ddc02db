"""DICOM files as scanners write them, shown as their tags ask."""

from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import Image

from unseen.data.images.bit_depth import DeepImage, between, full_scale
from unseen.data.images.pictures import Unused, from_bands, noting, room_for
from unseen.support.errors import UserError, import_extra

_FUNCTIONAL_GROUPS = ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence")
_MACROS = ("PixelValueTransformationSequence", "FrameVOILUTSequence")
_PIXEL_DATA = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_MAY_BE_EMPTY = ("RescaleSlope", "RescaleIntercept", "VOILUTFunction", "NumberOfFrames")
_FIRST_TAGS = {(2, 0), (2, 1), (2, 2), (8, 0), (8, 1), (8, 5), (8, 8), (8, 0x12), (8, 0x16)}


def is_dicom(head: bytes) -> bool:
    """By its mark or, since some scanners write no preamble, by its first tag."""
    if head[128:132] == b"DICM":
        return True
    is_element = head[4:6].isupper() or head[5:8] == bytes(3)  # a type, or a short length
    tags = (tuple(np.frombuffer(head[:4].ljust(4), order)) for order in ("<u2", ">u2"))
    return len(head) >= 132 and is_element and not _FIRST_TAGS.isdisjoint(tags)


def read_tags(stream: BinaryIO, pixels: bool = False) -> Any:
    pydicom = import_extra("pydicom", "dicom", "Reading DICOM")
    stream.seek(0)
    return pydicom.dcmread(stream, stop_before_pixels=not pixels, force=True)


def tag_text(path: str, keyword: str) -> str | None:
    """A tag such as PatientID, which may be empty. None for a file that is not DICOM."""
    with suppress(Exception), Path(path).open("rb") as stream:  # Decoding names what is damaged.
        if is_dicom(stream.read(132)):
            return str(read_tags(stream).get(keyword) or "").strip()
    return None


def dicom_picture(stream: BinaryIO) -> Image.Image:
    """The first frame: rescaled, windowed, and inverted if it is MONOCHROME1."""
    header = read_tags(stream)
    with room_for(int(header.get("Columns") or 0), int(header.get("Rows") or 0)):
        picture = _shown(read_tags(stream, pixels=True))
    return noting(picture, Unused.FRAMES, int(header.get("NumberOfFrames") or 1) > 1)


def _shown(tags: Any) -> Image.Image:
    from pydicom import pixels

    frame = _first_frame(tags)
    if tags.PhotometricInterpretation == "PALETTE COLOR":
        frame = pixels.apply_color_lut(frame, tags)
    if frame.ndim == 3:
        return from_bands(frame)
    if tags.get("BitsStored") == 1:
        frame = frame * np.uint8(255)

    # Either tag asks for one inversion, and a file that has both still means one.
    inverted = (
        tags.PhotometricInterpretation == "MONOCHROME1"
        or tags.get("PresentationLUTShape") == "INVERSE"
    )
    padding = _padding(frame, tags)
    values = pixels.apply_modality_lut(frame, tags)
    grey = _windowed(values, tags)
    if grey is None and values.dtype != np.uint8:
        return DeepImage(values, missing=padding, inverted=inverted).picture()
    grey = values if grey is None else grey
    grey = 255 - grey if inverted else grey
    return from_bands(grey if padding is None else np.where(padding, np.uint8(0), grey))


def _padding(frame: np.ndarray, tags: Any) -> np.ndarray | None:
    """The pixels outside the scanned field, such as the corners of a CT slice."""
    prefix = {"f4": "Float", "f8": "DoubleFloat"}.get(frame.dtype.str[1:], "")
    ends = [tags.get(f"{prefix}PixelPadding{name}") for name in ("Value", "RangeLimit")]
    if ends[0] is None:
        return None
    ends = [end for end in ends if end is not None]
    if not prefix:  # Writers often give the value the wrong sign, or no type at all.
        whole = [int.from_bytes(end, "little") if isinstance(end, bytes) else end for end in ends]
        ends = np.array(whole).astype(f"{frame.dtype.kind}{max(frame.itemsize, 2)}").tolist()
    return (frame >= min(ends)) & (frame <= max(ends))


def _windowed(values: np.ndarray, tags: Any) -> np.ndarray | None:
    """8 bits by the first VOI table or window, if there is one. The formulas are PS3.3 C.11.2's.

    pydicom's own functions wrap the index of an 8-bit table, and undo a negative slope.
    """
    if tags.get("VOILUTSequence"):
        first, table = _voi_table(tags)
        return table[np.nan_to_num(np.rint(values) - first).clip(0, len(table) - 1).astype(int)]
    if tags.get("WindowCenter") is None or tags.get("WindowWidth") is None:
        return None
    centre, width = (float(np.ravel(value)[0]) for value in (tags.WindowCenter, tags.WindowWidth))
    if not width > 0:
        return None
    function = str(tags.get("VOILUTFunction", "LINEAR")).upper()
    if function == "SIGMOID":
        return between(np.tanh(2 * (values - centre) / width), -1, 1)
    # LINEAR is defined for whole numbers, and would turn floats in 0-1 into black and white.
    is_exact = function == "LINEAR_EXACT" or (width <= 2 and bool(np.any(values % 1)))
    black = centre - width / 2
    return between(values, black, black + (width if is_exact or width < 1 else width - 1))


def _voi_table(tags: Any) -> tuple[int, np.ndarray]:
    """The first value that the table maps, and its entries as 8 bits."""
    item = tags.VOILUTSequence[0]
    count, first, bits = item.LUTDescriptor
    count = count % 2**16 or 2**16
    may_be_negative = tags.get("PixelRepresentation") == 1 or tags.get("RescaleIntercept", 0) < 0
    if may_be_negative and first >= 2**15:
        first -= 2**16
    entries = item.LUTData
    if isinstance(entries, bytes):
        word = "<u2" if tags.file_meta.TransferSyntaxUID.is_little_endian else ">u2"
        entries = np.frombuffer(entries, word if len(entries) >= 2 * count else "u1")
    entries = np.ravel(entries)[:count].astype(np.uint16)
    # Some tables declare 16 bits and use 12, or declare 8 and use 16.
    most = int(entries.max())
    is_misdeclared = not 2**bits / 16 < most < 2**bits
    return first, between(entries, 0, full_scale(most) if is_misdeclared else 2**bits - 1)


def _first_frame(tags: Any) -> np.ndarray:
    from pydicom import pixels, uid

    if not any(keyword in tags for keyword in _PIXEL_DATA):
        raise UserError("it is DICOM with no picture: a report, a plan, or a file cut short")
    _make_classic(tags)
    if not tags.file_meta.get("TransferSyntaxUID"):
        implicit, little = tags.original_encoding
        explicit = uid.ExplicitVRLittleEndian if little else uid.ExplicitVRBigEndian
        tags.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if implicit else explicit
    syntax = tags.file_meta.TransferSyntaxUID
    _add_codecs()
    try:
        pixels.get_decoder(syntax)
    except NotImplementedError:
        raise UserError(f"it is DICOM stored as {syntax.name}; export it uncompressed") from None
    return pixels.pixel_array(tags, index=0)


def _make_classic(tags: Any) -> None:
    """Enhanced objects keep their rescale and window in functional groups. Empty tags go."""
    for groups in filter(None, map(tags.get, _FUNCTIONAL_GROUPS)):
        for macro in filter(None, map(groups[0].get, _MACROS)):
            tags.update(macro[0])
    for keyword in _MAY_BE_EMPTY:
        if keyword in tags and tags[keyword].is_empty:
            del tags[keyword]
    if "RescaleSlope" in tags or "RescaleIntercept" in tags:  # pydicom wants both
        tags.RescaleSlope = tags.get("RescaleSlope") or 1
        tags.RescaleIntercept = tags.get("RescaleIntercept", 0)


@cache
def _add_codecs() -> None:
    from pydicom import pixels

    from unseen.data.images import dicom_codecs

    for syntax in dicom_codecs.DECODER_DEPENDENCIES:
        with suppress(ValueError):  # another thread was first
            pixels.get_decoder(syntax).add_plugin("unseen", (dicom_codecs.__name__, "decode_frame"))
