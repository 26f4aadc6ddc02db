import io

import imagecodecs
import numpy as np
import pytest

from unseen.data.images.decode import Unreadable, as_image
from unseen.data.load import load_data

pydicom = pytest.importorskip("pydicom")

VALUES = np.tile(np.array([0, 450, 500, 550, 2000], np.uint16), (40, 1))
RESCALE = {"RescaleSlope": 2, "RescaleIntercept": -1000}
WINDOW = {"WindowCenter": 0, "WindowWidth": 400}
WINDOWED = np.array([0, 64, 128, 191, 255])


def tagged(**tags):
    item = pydicom.Dataset()
    item.update(tags)
    return item


def scan(values=VALUES, interpretation="MONOCHROME2", bits=12, **tags):
    made = tagged(SOPClassUID=pydicom.uid.CTImageStorage)
    made.set_pixel_data(values, interpretation, bits)
    made.update(tags)
    return made


def saved(made, **options):
    stream = io.BytesIO()
    made.save_as(stream, **(options or {"enforce_file_format": True}))
    return stream.getvalue()


def first_row(content):
    return np.asarray(as_image(content)).astype(int)[0, :, 0]


def test_a_scan_is_rescaled_windowed_and_inverted():
    assert abs(first_row(saved(scan(**RESCALE, **WINDOW))) - WINDOWED).max() <= 1
    inverted = scan(interpretation="MONOCHROME1", **RESCALE, **WINDOW)
    assert abs(first_row(saved(inverted)) - (255 - WINDOWED)).max() <= 1
    assert first_row(saved(scan())).tolist() == [0, 28, 31, 34, 125]


@pytest.mark.parametrize("groups", ["Shared", "PerFrame"])
def test_enhanced_objects_keep_their_rescale_and_window(groups):
    macros = tagged(
        PixelValueTransformationSequence=[tagged(**RESCALE)], FrameVOILUTSequence=[tagged(**WINDOW)]
    )
    content = saved(scan(np.stack([VALUES] * 2), **{f"{groups}FunctionalGroupsSequence": [macros]}))
    assert abs(first_row(content) - WINDOWED).max() <= 1
    assert as_image(content).info["unused"]


@pytest.mark.parametrize(
    ("empty", "others"),
    [("VOILUTFunction", WINDOW), ("RescaleSlope", {"RescaleIntercept": 0}), ("WindowWidth", {})],
)
def test_an_empty_tag_is_as_an_absent_one(empty, others):
    content = saved(scan(**others, **{empty: None}))
    assert (first_row(content) == first_row(saved(scan(**others)))).all()


@pytest.mark.parametrize("implicit", [True, False])
def test_a_file_with_no_preamble(implicit):
    bare = scan(**RESCALE, **WINDOW)
    del bare.file_meta
    assert abs(first_row(saved(bare, implicit_vr=implicit)) - WINDOWED).max() <= 1


@pytest.mark.parametrize(
    ("syntax", "encode"),
    [
        ("JPEGLosslessSV1", lambda v: imagecodecs.jpeg8_encode(v, lossless=True, bitspersample=12)),
        ("JPEGExtended12Bit", lambda v: imagecodecs.jpeg8_encode(v, 100, bitspersample=12)),
        ("JPEGLSLossless", imagecodecs.jpegls_encode),
        ("JPEG2000Lossless", lambda v: imagecodecs.jpeg2k_encode(v, codecformat="j2k")),
    ],
)
def test_compressed_syntaxes_give_the_uncompressed_picture(syntax, encode):
    made = scan(**RESCALE, **WINDOW)
    made.PixelData = pydicom.encaps.encapsulate([bytes(encode(VALUES))])
    made.file_meta.TransferSyntaxUID = getattr(pydicom.uid, syntax)
    assert abs(first_row(saved(made)) - WINDOWED).max() <= 2


@pytest.mark.parametrize("function", ["LINEAR", "LINEAR_EXACT", "SIGMOID"])
@pytest.mark.parametrize("slope", [2, -2])
def test_windows_follow_the_standard_whatever_the_slopes_sign(function, slope):
    tags = {"RescaleSlope": slope, "RescaleIntercept": -500 * slope, "VOILUTFunction": function}
    value = slope * (VALUES[0] - 500.0)
    unit = {
        "LINEAR": (value + 0.5) / 399 + 0.5,
        "LINEAR_EXACT": value / 400 + 0.5,
        "SIGMOID": 1 / (1 + np.exp(-4 * value / 400)),
    }[function]
    assert abs(first_row(saved(scan(**tags, **WINDOW))) - 255 * unit.clip(0, 1)).max() < 0.51


@pytest.mark.parametrize(
    ("bits", "kind", "top"),
    [(8, "<u2", 255), (8, "u1", 255), (16, "<u2", 65535), (16, "<u2", 4095)],
)
def test_lookup_tables_of_every_width(bits, kind, top):
    table = pydicom.Dataset()
    table.add_new("LUTDescriptor", "US", [1000, 2**16 - 500, bits])
    table.add_new("LUTData", "OW", np.linspace(0, top, 1000).round().astype(kind).tobytes())
    content = saved(scan(RescaleIntercept=-500, VOILUTSequence=[table]))
    assert abs(first_row(content) - 255 * (VALUES[0] / 999).clip(max=1)).max() <= 1


@pytest.mark.parametrize("window", [{}, {"WindowCenter": 2048, "WindowWidth": 4096}])
@pytest.mark.parametrize(
    ("kind", "written", "padding"), [("i2", "SS", -32768), ("i2", "US", 32768), ("u2", "US", 65535)]
)
def test_padding_is_black_and_leaves_the_rest(window, kind, written, padding):
    values = VALUES.astype(kind)
    values[:, 1] = np.array(padding).astype(kind)
    made = scan(values, bits=16, **window)
    made.add_new("PixelPaddingValue", written, padding)
    assert first_row(saved(made)).tolist() == [0, 0, 31, 34, 125]


@pytest.mark.parametrize("kind", ["u2", "i2"])
def test_bits_above_those_stored_are_no_part_of_the_picture(kind):
    made = scan(VALUES.astype(kind), **RESCALE, **WINDOW)
    made.PixelData = (VALUES | 0x5000).tobytes()  # Old scanners keep overlays there.
    assert abs(first_row(saved(made)) - WINDOWED).max() <= 1


def test_a_presentation_shape_inverts_once():
    for meaning in ("MONOCHROME1", "MONOCHROME2"):
        made = scan(interpretation=meaning, PresentationLUTShape="INVERSE", **RESCALE, **WINDOW)
        assert abs(first_row(saved(made)) - (255 - WINDOWED)).max() <= 1


def test_a_report_is_not_called_damaged():
    report = scan()
    del report.PixelData
    with pytest.raises(Unreadable, match="no picture"):
        as_image(saved(report))


def test_tags_serve_as_columns(tmp_path):
    for number in range(8):
        file = tmp_path / ("ill", "well")[number % 2] / f"IM{number}"
        file.parent.mkdir(exist_ok=True)
        tags = {"PatientID": f"p{number % 4}", "InstitutionName": "AB"[number % 4 // 2]}
        file.write_bytes(saved(scan(VALUES + 40 * number, **tags)))
    assert load_data(tmp_path).group.names == ("p0", "p1", "p2", "p3")
    data = load_data(tmp_path, group_column="PatientID", domain_column="InstitutionName")
    assert (data.domains, data.group.names) == (("A", "B"), ("p0", "p1", "p2", "p3"))
    assert not data.problems
