import errno
import io
import itertools
import pickle
import struct
import subprocess
import sys
import zlib
from unittest.mock import Mock

import imagecodecs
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


def test_resizing_is_bilinear_with_antialiasing():
    planes = torch.tensor(COLOURS).permute(2, 0, 1)[None].float()
    expected = torch.nn.functional.interpolate(planes, 9, mode="bilinear", antialias=True)[0]
    assert abs(resize(Image.fromarray(COLOURS), 9) - expected.numpy()).max() <= 1


def tiff(values, **options):
    stream = io.BytesIO()
    tifffile.imwrite(stream, values, **options)
    return stream.getvalue()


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


STORED = {
    "u1": lambda shade: shade,
    "i1": lambda shade: shade - 128,
    "u2": lambda shade: shade * 16,
    "i2": lambda shade: shade * 8 - 1000,
    "u4": lambda shade: shade * 2**24,
    "i4": lambda shade: shade * 257,
    "f2": lambda shade: shade / 255,
    "f4": lambda shade: shade / 255,
    "f8": lambda shade: shade * 1e-7,
}
CODECS = [{}, {"compression": "lzw"}, {"compression": "zlib", "predictor": True}]
CODECS += [{"compression": "zstd", "bigtiff": True}, {"compression": "packbits", "tile": (16, 16)}]


@pytest.mark.parametrize("kind", STORED)
@pytest.mark.parametrize("order", "<>")
def test_every_sample_type_byte_order_compression_and_layout_of_tiff(kind, order):
    grey, negative, colours = (STORED[kind](v.astype(int)) for v in (RAMP, 255 - RAMP, COLOURS))
    opaque = np.full(RAMP.shape, 1 if kind[0] == "f" else np.iinfo(kind).max)
    alpha = {"extrasamples": ["unassalpha"], "planarconfig": "contig"}
    layouts = [
        (grey, "minisblack", {}),
        (negative, "miniswhite", {}),
        (np.dstack([grey, opaque]), "minisblack", alpha),
        (colours, "rgb", {}),
        (colours.transpose(2, 0, 1), "rgb", {"planarconfig": "separate"}),
        (np.dstack([colours, opaque]), "rgb", alpha),
    ]
    for (values, meaning, layout), codec in itertools.product(layouts, CODECS):
        content = tiff(values.astype(kind), byteorder=order, photometric=meaning, **layout, **codec)
        expected = COLOURS if meaning == "rgb" else RAMP[..., None]
        assert abs(decoded(content) - expected).max() <= 2, (meaning, layout, codec)


@pytest.mark.parametrize("compression", ["jpeg", "jpeg2000", "jpegxl", "lerc", "png", "lzma"])
@pytest.mark.parametrize("values", [COLOURS, COLOURS.astype("u2") * 16], ids=["8", "12"])
def test_tiffs_with_other_codecs(compression, values):
    assert abs(decoded(tiff(values, compression=compression)) - COLOURS).mean() < 4


@pytest.mark.parametrize(("kind", "gain"), [("u1", 1), ("u2", 257)])
def test_tiffs_with_other_kinds_of_colour(kind, gain):
    def shown(values, **options):
        return decoded(tiff((values.astype(int) * gain).astype(kind), **options))

    video = np.asarray(Image.fromarray(COLOURS).convert("YCbCr"))
    half = np.dstack([COLOURS // 2, np.full_like(RAMP, 128)])
    assert (shown(np.dstack([255 - COLOURS, 0 * RAMP]), photometric="separated") == COLOURS).all()
    assert abs(shown(video, photometric="ycbcr", subsampling=(1, 1)) - COLOURS).max() <= 4
    assert abs(shown(half, extrasamples=["assocalpha"]) - (COLOURS // 2 + 127)).max() <= 2
    palette = np.tile(np.linspace(65535, 0, 255 * gain + 1).astype("u2"), (3, 1))
    assert abs(shown(RAMP, photometric="palette", colormap=palette)[..., 0] + RAMP - 255).max() <= 1


@pytest.mark.parametrize("orientation", range(1, 9))
def test_deep_images_are_turned_as_8_bit_ones_are(orientation):
    tag = [(0x0112, "H", 1, orientation, True)]
    deep, plain = (tiff(v, extratags=tag) for v in (COLOURS.astype("u2") * 257, COLOURS))
    assert (decoded(deep) == decoded(plain)).all()


def test_a_tiffs_preview_is_passed_over():
    stream = io.BytesIO()
    with tifffile.TiffWriter(stream) as file:
        file.write(COLOURS[::8, ::8], subfiletype=1)
        file.write(COLOURS)
    assert (decoded(stream.getvalue()) == COLOURS).all()


@pytest.mark.parametrize(
    ("kind", "nothing"), [("u2", 65535), ("i2", -32768), ("f4", -9999.9), ("f4", -3.4e38)]
)
def test_declared_no_data_is_black_and_leaves_the_rest(kind, nothing):
    values = (COLOURS * (1 / 255 if kind == "f4" else 16.0)).astype(kind)
    values[10:20, :30] = nothing
    shown = decoded(
        tiff(values, photometric="rgb", extratags=[(42113, "s", 0, str(nothing), True)])
    )
    assert abs(shown - np.where(values == values[10, 0, 0], 0, COLOURS)).max() <= 1


def pnm(values, largest, plain=False):
    body = " ".join(map(str, values.ravel())).encode() if plain else values.astype(">u2").tobytes()
    return b"P%d 40 32 %d\n" % (values.ndim + (0 if plain else 3), largest) + body


@pytest.mark.parametrize(
    "encode",
    [
        imagecodecs.png_encode,
        lambda v: imagecodecs.png_encode(np.dstack([v, np.full(RAMP.shape, 65535, "u2")])),
        lambda v: imagecodecs.jpeg2k_encode(v, codecformat="jp2"),
        lambda v: imagecodecs.jpeg2k_encode(v, codecformat="j2k", bitspersample=12),
        lambda v: imagecodecs.jpeg8_encode(v, 100, bitspersample=12, subsampling="444"),
        lambda v: imagecodecs.jpeg8_encode(v, lossless=True, bitspersample=16),
        lambda v: pnm(v, 65535),
        lambda v: pnm(v, 4095),
        lambda v: pnm(v, 65535, plain=True),
    ],
)
@pytest.mark.parametrize("picture", [RAMP, COLOURS], ids=["grey", "colour"])
def test_12_bits_in_16_in_every_format(encode, picture):
    content = bytes(encode(picture.astype("u2") * 16))
    assert abs(decoded(content) - picture.reshape(32, 40, -1)).max() <= 2


def test_an_opened_deep_file_is_read_in_full():
    opened = Image.open(io.BytesIO(imagecodecs.png_encode(COLOURS.astype("u2") * 16)))
    assert abs(decoded(opened) - COLOURS).max() <= 1


def test_an_empty_alpha_band_does_not_hide_the_picture():
    clear = np.dstack([COLOURS, 0 * RAMP])
    for values in (clear.astype("u1"), clear.astype("u2") * 257):
        assert (decoded(imagecodecs.png_encode(values)) == COLOURS).all()
    assert (decoded(encoded(Image.new("RGBA", (4, 4)), "PNG")) == 255).all()


def test_a_png_with_faulty_or_long_metadata_is_read():
    whole = encoded(Image.fromarray(COLOURS), "PNG")
    text = b"zTXtnote\0\0" + zlib.compress(bytes(3_000_000))
    for checksum in (zlib.crc32(text), 0):
        chunk = struct.pack(">I", len(text) - 4) + text + struct.pack(">I", checksum)
        assert (decoded(whole[:33] + chunk + whole[33:]) == COLOURS).all()


@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_may_lack_its_end_marker_but_nothing_else(progressive):
    noise = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)
    content = encoded(Image.fromarray(noise), "JPEG", progressive=progressive)
    for cut in (1, 2):
        assert (decoded(content[:-cut]) == decoded(content)).all()
    for end in (-4, -10, -30, -200, content.rindex(b"\xff\xc4"), content.rindex(b"\xff\xda")):
        with pytest.raises(Unreadable):
            as_image(content[:end])


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("size", [(150_000_000, 1), (1, 150_000_000)])
def test_a_thin_image_is_refused_without_decoding(size):
    content = png(*size, 8, b"")
    for source in (content, Image.open(io.BytesIO(content))):
        with pytest.raises(Unreadable, match="limit for a side"):
            as_image(source)


def test_an_ordinary_file_imports_no_heavy_library(tmp_path):
    Image.fromarray(COLOURS).save(tmp_path / "a.jpg")
    program = (
        "import sys, unseen, unseen.data.intensity; unseen.read_image('a.jpg'); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    heavy = {"imagecodecs", "pandas", "pydicom", "scipy", "tifffile", "torch"}
    assert "PIL" in modules.split() and heavy.isdisjoint(modules.split())


def test_a_very_tall_image_is_resized():
    tall = Image.fromarray(np.repeat(np.uint8([[0], [200]]), 50_000, axis=0)).convert("RGB")
    assert (resize(tall, 224)[:, :100] == 0).all() and (resize(tall, 224)[:, 124:] == 200).all()


@pytest.mark.parametrize(
    "error",
    [MemoryError(), OSError("out of memory"), OSError(errno.ENOMEM, "Cannot allocate memory")],
)
def test_running_out_of_memory_is_not_called_damage(monkeypatch, error):
    monkeypatch.setattr(decode, "from_pillow", Mock(side_effect=error))
    with pytest.raises(UnseenError, match="Memory ran out") as caught:
        as_image(encoded(Image.fromarray(COLOURS), "BMP"))
    assert not isinstance(caught.value, Unreadable)


def test_a_codec_that_fails_when_memory_is_short_is_not_believed(monkeypatch):
    monkeypatch.setattr(decode, "from_pillow", Mock(side_effect=OSError("broken data stream")))
    content = encoded(Image.fromarray(COLOURS), "JPEG")
    with pytest.raises(Unreadable, match="damaged"):
        as_image(content)
    monkeypatch.setattr("unseen.data.images.pictures._WORKING_BYTES_PER_PIXEL", 2**50)
    with pytest.raises(UnseenError, match="Memory ran out"):
        as_image(content)
