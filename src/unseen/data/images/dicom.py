"""DICOM files as scanners write them, shown as their tags ask."""

from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import Image

from unseen.data.images.bit_depth import between, to_eight_bits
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


def dicom_picture(tags: Any) -> Image.Image:
    """The first frame: rescaled, windowed, and inverted if it is MONOCHROME1."""
    from pydicom import pixels

    frame = _first_frame(tags)
    if tags.PhotometricInterpretation == "PALETTE COLOR":
        frame = pixels.apply_color_lut(frame, tags)
    if frame.ndim == 3:
        return Image.fromarray(frame if frame.dtype == np.uint8 else to_eight_bits(frame))

    values = pixels.apply_modality_lut(frame, tags)
    if tags.get("VOILUTSequence"):
        bits = tags.VOILUTSequence[0].LUTDescriptor[2]
        grey = between(pixels.apply_voi(np.rint(values).astype(np.int64), tags), 0, 2**bits - 1)
    elif tags.get("WindowCenter") is not None and np.all(tags.get("WindowWidth")):
        # The window's output range depends on other tags, so find it from two extreme inputs.
        black, white = sorted(pixels.apply_windowing(np.array([-1e12, 1e12]), tags))
        grey = between(pixels.apply_windowing(values, tags), black, white)
    else:
        grey = values if values.dtype == np.uint8 else to_eight_bits(values)
    return Image.fromarray(255 - grey if tags.PhotometricInterpretation == "MONOCHROME1" else grey)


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
