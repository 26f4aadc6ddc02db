"""A pydicom plugin for the JPEG family that Pillow lacks. pydicom's own is under the GPL."""

from typing import Any

import imagecodecs
from pydicom import uid

from unseen.data.images.deep_formats import CODESTREAM

_MULTI_COMPONENT = (uid.JPEG2000MC, uid.JPEG2000MCLossless)
_JPEG_2000 = [each for each in uid.JPEG2000TransferSyntaxes if each not in _MULTI_COMPONENT]
_JPEG = (uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1)
DECODER_DEPENDENCIES = dict.fromkeys(
    (*_JPEG, *uid.JPEGLSTransferSyntaxes, *_JPEG_2000),
    ("imagecodecs",),
)


def is_available(syntax: str) -> bool:
    return syntax in DECODER_DEPENDENCIES


def decode_frame(content: bytes, runner: Any) -> bytearray:
    if runner.transfer_syntax in _JPEG:
        # The same space in and out, since pydicom converts colours as the tags say.
        space = "RGB" if runner.samples_per_pixel > 1 else None
        frame = imagecodecs.jpeg8_decode(content, colorspace=space, outcolorspace=space)
    elif runner.transfer_syntax in uid.JPEGLSTransferSyntaxes:
        frame = imagecodecs.jpegls_decode(content)
    else:
        # Some writers wrap the stream in a file's boxes, which the standard forbids.
        frame = imagecodecs.jpeg2k_decode(content[max(content.find(CODESTREAM), 0) :])
        if runner.photometric_interpretation in ("YBR_ICT", "YBR_RCT"):
            runner.set_option("photometric_interpretation", "RGB")
    runner.set_option("planar_configuration", 0)
    runner.set_option("bits_allocated", 8 * frame.itemsize)
    return bytearray(frame.tobytes())
