"""Formats that are not read: what each is called, and what to do instead."""

from collections.abc import Iterable
from pathlib import PurePath

WRITE_A_TABLE = "Write a CSV file with the columns path, label and domain, and give that."
_SLICES = "Save the slices that you need as PNG or 16-bit TIFF."
_ARRAYS = "In Python, load the arrays and call unseen.load_data(images, labels=..., domains=...)."
_FORMATS = {
    "nii hdr": ("NIfTI volumes", _SLICES),
    "nrrd mha mhd mgz": ("volumes", _SLICES),
    "svs ndpi mrxs scn vms bif isyntax": ("whole slides", "Cut them into tiles, saved as PNG."),
    "czi lif nd2 oib lsm fits": ("an instrument's own images", "Export them as TIFF or PNG."),
    "cr2 cr3 nef arw dng orf rw2 raf": ("camera raw images", "Develop them to JPEG or TIFF."),
    "psd exr jxl svg eps pdf": ("documents or other pictures", "Export any images as PNG."),
    "mp4 avi mov mkv webm mpg wmv": ("videos", "Save frames as images, a folder for each video."),
    "npy npz h5 hdf5 nc mat pkl pickle pt": ("arrays", _ARRAYS),
    "tfrecord tfrecords tfrec mdb rec": ("TFRecord, LMDB or RecordIO records", _ARRAYS),
    "arrow feather": (
        "Arrow tables",
        "In Python, pass the result of datasets.load_from_disk or pandas.read_feather to "
        "unseen.load_data.",
    ),
    "7z rar zst z01": ("archives other than zip and tar", "Unpack them yourself."),
    "xls xlsb ods numbers sav dta rds db sqlite": ("tables", "Save them as .xlsx or CSV."),
    "xml": ("XML, as Pascal VOC and CVAT write it", WRITE_A_TABLE),
    "cls": ("WebDataset labels", WRITE_A_TABLE),
}
_BY_SUFFIX = {f".{end}": about for ends, about in _FORMATS.items() for end in ends.split()}


def format_advice(files: Iterable[str]) -> str:
    """A sentence or two on each of the first few formats among these files; empty if none."""
    suffixes = dict.fromkeys(PurePath(file.lower().removesuffix(".gz")).suffix for file in files)
    known = [(suffix, *_BY_SUFFIX[suffix]) for suffix in suffixes if suffix in _BY_SUFFIX]
    return " ".join(f"{end} files ({what}) are not read. {way}" for end, what, way in known[:3])
