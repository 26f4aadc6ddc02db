"""Finding the image files under a folder, past the clutter that systems leave there."""

import os
from collections.abc import Iterator
from pathlib import Path

from unseen.support.errors import UserError

_SUFFIXES = (
    "jpg jpeg jpe jfif png apng bmp gif tif tiff webp avif mpo heic heif hif dcm dicom "
    "ppm pgm pbm pnm jp2 j2k tga"
)
IMAGE_SUFFIXES = tuple(f".{suffix}" for suffix in _SUFFIXES.split())
MAX_DEPTH = 64

_CLUTTER = {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "lost+found", "dicomdir"}
_CLUTTER |= {"thumbs.db", "ehthumbs.db", "desktop.ini", "system volume information", "icon\r"}
_OWN_OUTPUT = ({"config.json", "metrics.jsonl"}, {"config.json", ".lock"}, {"runs", ".lock"})
"""What marks a run, one stopped before its first step, and a comparison."""
_DOCUMENTS = ("readme", "license", "licence", "copying", "notice", "citation")
_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG", b"GIF8", b"II*\0", b"MM\0*")


def is_clutter(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in _CLUTTER


def is_document(name: str) -> bool:
    return name.lower().startswith(_DOCUMENTS)


def is_image(path: str) -> bool:
    """By its extension or, where it has no real one (as with many DICOM files), its first bytes."""
    if path.lower().endswith(IMAGE_SUFFIXES):
        return True
    file = Path(path)
    if file.suffix[1:].isalpha() and file.suffix.lower() != ".ima":
        return False
    try:
        if not file.is_file():
            return False
        with file.open("rb") as stream:
            head = stream.read(132)
    except OSError:
        return False
    return head.startswith(_SIGNATURES) or head[8:12] == b"WEBP" or head[128:] == b"DICM"


def walk(
    folder: Path, parts: tuple[str, ...] = (), above: tuple[Path, ...] = ()
) -> Iterator[tuple[tuple[str, ...], list[str]]]:
    """Each folder's path below the first, with the files in it; sorted, and following links."""
    real = folder.resolve()
    if any(ancestor.is_relative_to(real) for ancestor in above):
        raise UserError(f"The link {folder} leads back to {real}, in a loop. Remove that link.")
    if len(parts) > MAX_DEPTH:
        raise UserError(f"{folder} is over {MAX_DEPTH} folders deep. Move the images up.")
    files: list[str] = []
    folders: list[str] = []
    names: set[str] = set()
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                names.add(entry.name)
                if not is_clutter(entry.name):
                    (folders if _is_folder(entry) else files).append(entry.name)
    except OSError as error:
        raise UserError(
            f"Cannot list {folder}: {error.strerror}. Make it readable, or move it away."
        ) from error
    if parts and any(marks <= names for marks in _OWN_OUTPUT):  # Its figures are not data.
        return
    yield parts, [f"{folder}{os.sep}{name}" for name in sorted(files)]
    for name in sorted(folders):
        yield from walk(folder / name, (*parts, name), (*above, real))


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError as error:
        raise UserError(
            f"The link {entry.path} is a loop or cannot be followed ({error.strerror}). Remove it."
        ) from error
