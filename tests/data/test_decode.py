import io
import pickle
import struct
import sys
import zlib

import numpy as np
import pytest
import tifffile
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from unseen.data.images import decode
from unseen.data.images.decode import Unreadable, as_image, read_file, read_image, resize
from unseen.data.images.pictures import Unused
from unseen.support.errors import UnseenError, UserError

RAMP = np.arange(32 * 40).reshape(32, 40) * 255 // (32 * 40 - 1)
COLOURS = np.dstack([RAMP, RAMP[::-1], 255 - RAMP]).astype(np.uint8)


def encoded(image, kind, **options):
    stream = io.BytesIO()
    image.save(stream, kind, **options)
    return stream.getvalue()


def decoded(content):
    image = as_image(content)
    assert image.mode == "RGB"
    return np.asarray(image).astype(int)


def png(width, height, bits, scanlines):
    header = struct.pack(">IIBBBBB", width, height, bits, 2, 0, 0, 0)
    chunks = (b"IHDR" + header, b"IDAT" + zlib.compress(scanlines), b"IEND")
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "HEIF"])
def test_formats_are_read_whatever_the_extension(tmp_path, kind):
    if kind == "HEIF":
        pytest.importorskip("pillow_heif").register_heif_opener()
    (tmp_path / "a.jpg").write_bytes(encoded(Image.fromarray(COLOURS), kind))
    assert abs(decoded(tmp_path / "a.jpg") - COLOURS).mean() < 5


@pytest.mark.parametrize("kind", ["GIF", "TIFF", "MPO", "WEBP"])
def test_the_first_frame_is_read(kind):
    first, second = (Image.new("RGB", (16, 16), colour) for colour in ("red", "blue"))
    content = encoded(first, kind, save_all=True, append_images=[second])
    assert abs(decoded(content) - (255, 0, 0)).max() < 5


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "JPEG"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_comes_out_upright_once(kind, orientation):
    turned = COLOURS.transpose(1, 0, 2)
    stored = [COLOURS, COLOURS[:, ::-1], COLOURS[::-1, ::-1], COLOURS[::-1]]
    stored += [turned, turned[::-1], turned[::-1, ::-1], turned[:, ::-1]]
    exif = Image.Exif()
    exif[0x0112] = orientation
    content = encoded(Image.fromarray(stored[orientation - 1]), kind, exif=exif)
    for source in (content, as_image(content), Image.open(io.BytesIO(content))):
        assert abs(decoded(source) - COLOURS).mean() < 4


def test_transparency_is_composited_on_white():
    half_black = Image.new("RGBA", (4, 4), (0, 0, 0, 128))
    assert (decoded(encoded(half_black, "PNG")) == 127).all()
    assert (decoded(encoded(Image.new("P", (4, 4), 0), "GIF", transparency=0)) == 255).all()


@pytest.mark.parametrize("mode", ["L", "1", "CMYK", "LAB"])
def test_other_colour_spaces_become_rgb(mode):
    colour = (255, 255, 255) if mode in "L1" else (200, 40, 40)
    content = encoded(Image.new("RGB", (4, 4), colour).convert(mode), "TIFF")
    assert abs(decoded(content) - colour).max() < 4


@pytest.mark.parametrize(
    "values",
    [
        (RAMP * 257).astype(np.uint16),
        (RAMP * 16).astype(np.uint16),
        (RAMP + 30000).astype(np.uint16),
        (RAMP * 8 - 1000).astype(np.int32),
        (RAMP / 255).astype(np.float32),
        (RAMP * 1e-7).astype(np.float32),
    ],
)
def test_deep_images_keep_their_contrast(values):
    assert abs(decoded(encoded(Image.fromarray(values), "TIFF"))[..., 0] - RAMP).max() <= 2


def test_a_hot_pixel_or_nan_does_not_flatten_the_picture():
    values = (RAMP * 4).astype(np.float32)
    values[0, :2] = 65535, np.nan
    assert abs(decoded(values)[1:, :, 0] - RAMP[1:]).max() <= 2


@pytest.mark.parametrize("gain", [16, 257])
def test_colour_with_12_or_16_bits_keeps_its_contrast(gain):
    lines = b"".join(b"\0" + (row.astype(int) * gain).astype(">u2").tobytes() for row in COLOURS)
    assert abs(decoded(png(40, 32, 16, lines)) - COLOURS).max() <= 1


@pytest.mark.parametrize(
    ("module", "extra", "content"),
    [("pydicom", "dicom", bytes(128) + b"DICM"), ("pillow_heif", "heic", b"\0\0\0\x18ftypheic")],
)
def test_a_missing_extra_is_named(monkeypatch, module, extra, content):
    monkeypatch.setitem(sys.modules, module, None)
    decode._register_heic.cache_clear()
    with pytest.raises(UserError, match=rf"pip install.*\[{extra}\]"):
        as_image(content)


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_truncated_files_are_named_unless_the_protocol_accepts_them(tmp_path, kind):
    noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    content = encoded(Image.fromarray(noise), kind)
    path = tmp_path / "cut.png"
    path.write_bytes(content[: len(content) * 2 // 3])
    with pytest.raises(UserError, match=r"cut\.png.*cut short"):
        read_image(path)
    assert (np.asarray(read_file(str(path), True))[:8] == decoded(content)[:8]).all()


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"<html>", "not an image"),
        (png(13300, 13300, 8, b""), "megapixels"),
        (png(60000, 60000, 8, b""), "megapixels"),
    ],
    ids=["empty", "text", "large", "vast"],
)
def test_unreadable_files_are_named_with_the_cause(tmp_path, content, cause):
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(Unreadable, match=rf"a\.png.*{cause}") as caught:
        read_image(tmp_path / "a.png")
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.filterwarnings("ignore")
@given(st.sampled_from(["PNG", "JPEG", "GIF", "WEBP"]), st.integers(20, 90), st.binary(max_size=4))
def test_a_damaged_file_decodes_or_is_named(kind, at, junk):
    content = encoded(Image.fromarray(COLOURS), kind)
    try:
        assert as_image(content[:at] + junk + content[at + 1 :]).mode == "RGB"
    except Unreadable as error:
        assert error.reason


def test_arrays_and_tensors_in_any_layout_and_range_agree():
    planes = COLOURS.transpose(2, 0, 1)
    for source in (COLOURS, planes, COLOURS / 255, planes.astype(int), torch.tensor(planes) / 255):
        assert (decoded(source) == COLOURS).all()
    assert (decoded(np.full((5, 5), 0.2)) == 51).all()
    with pytest.raises(UserError, match="shape"):
        as_image(np.zeros((9, 9, 9)))


def test_resizing_matches_torchvision():
    from torchvision.transforms import functional

    image = Image.fromarray(COLOURS)
    assert (
        resize(image, 9) == functional.pil_to_tensor(functional.resize(image, [9, 9])).numpy()
    ).all()


def tiff(values, **options):
    stream = io.BytesIO()
    tifffile.imwrite(stream, values, **options)
    return stream.getvalue()


@pytest.mark.parametrize("kind", [np.uint8, np.uint16])
def test_a_tiff_whose_zero_is_white_is_not_shown_as_its_negative(kind):
    stored = ((255 - RAMP) * (np.iinfo(kind).max // 255)).astype(kind)
    assert (decoded(tiff(stored, photometric="miniswhite"))[..., 0] == RAMP).all()


@pytest.mark.parametrize("planes", ["contig", "separate"])
@pytest.mark.parametrize("deep", [COLOURS.astype(np.uint16) * 257, (COLOURS / 255).astype("f4")])
def test_deep_colour_tiffs(deep, planes):
    stored = deep.transpose(2, 0, 1) if planes == "separate" else deep
    assert (decoded(tiff(stored, photometric="rgb", planarconfig=planes)) == COLOURS).all()


def test_further_frames_and_bands_are_noted():
    def unused(values, **options):
        return as_image(tiff(values, **options)).info.get("unused", 0)

    four = np.dstack([COLOURS, RAMP // 8 + 1]).astype(np.uint8)
    assert unused(COLOURS) == 0
    assert unused(np.stack([RAMP.astype(np.uint8)] * 2), photometric="minisblack") == Unused.FRAMES
    assert unused(four, photometric="rgb", extrasamples=["unassalpha"]) == Unused.ALPHA
    for bands in (four, four.astype(np.uint16) * 257):
        assert unused(bands, photometric="rgb", extrasamples=["unspecified"]) == Unused.BANDS
    with pytest.raises(Unreadable, match="13 bands"):
        unused(np.zeros((8, 8, 13), np.uint16), photometric="minisblack", planarconfig="contig")


def test_running_out_of_memory_is_not_called_damage(monkeypatch):
    def exhausted(_):
        raise MemoryError

    monkeypatch.setattr(decode, "from_pillow", exhausted)
    with pytest.raises(UnseenError, match="Memory ran out") as caught:
        as_image(encoded(Image.fromarray(COLOURS), "PNG"))
    assert not isinstance(caught.value, Unreadable)
