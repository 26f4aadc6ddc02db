"""DICOM files, shown as their tags ask."""

from typing import BinaryIO

import numpy as np
from PIL import Image

from unseen.data.images.bit_depth import between, to_eight_bits
from unseen.support.errors import import_extra


def dicom_size(stream: BinaryIO) -> tuple[int, int]:
    pydicom = import_extra("pydicom", "dicom", "Reading DICOM")
    stream.seek(0)
    tags = pydicom.dcmread(stream, stop_before_pixels=True)
    return int(tags.get("Columns", 0)), int(tags.get("Rows", 0))


def read_dicom(stream: BinaryIO) -> Image.Image:
    """The first frame: rescaled, windowed, and inverted if it is MONOCHROME1."""
    from pydicom import dcmread, pixels

    stream.seek(0)
    tags = dcmread(stream)
    frame = pixels.pixel_array(tags, index=0)
    if tags.PhotometricInterpretation == "PALETTE COLOR":
        frame = pixels.apply_color_lut(frame, tags)
    if frame.ndim == 3:
        return Image.fromarray(frame if frame.dtype == np.uint8 else to_eight_bits(frame))

    values = pixels.apply_modality_lut(frame, tags)
    if tags.get("VOILUTSequence"):
        bits = tags.VOILUTSequence[0].LUTDescriptor[2]
        grey = between(pixels.apply_voi(np.rint(values).astype(np.int64), tags), 0, 2**bits - 1)
    elif tags.get("WindowCenter") is not None and tags.get("WindowWidth"):
        # The window's output range depends on other tags, so find it from two extreme inputs.
        black, white = sorted(pixels.apply_windowing(np.array([-1e12, 1e12]), tags))
        grey = between(pixels.apply_windowing(values, tags), black, white)
    else:
        grey = values if values.dtype == np.uint8 else to_eight_bits(values)
    return Image.fromarray(255 - grey if tags.PhotometricInterpretation == "MONOCHROME1" else grey)
