"""Finding the image files under a folder, past the litter that systems leave there."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from unseen.data.images.dicom import is_dicom
from unseen.support.errors import UserError
from unseen.support.outputs import RECORD, is_output

Parts = tuple[str, ...]
"""A folder's path below the root."""

_SUFFIXES = (
    "jpg jpeg jpe jfif png apng bmp gif tif tiff webp avif mpo heic heif hif dcm dicom "
    "ppm pgm pbm pnm jp2 j2k tga"
)
IMAGE_SUFFIXES = tuple(f".{suffix}" for suffix in _SUFFIXES.split())
MAX_DEPTH = 64
MAX_FILES = 5_000_000
MAX_LINKS_TO_A_FOLDER = 1_000

_LITTER = re.compile(
    r"\._.*|~\$.*|\.trash.*|\.partial-.*|\.(git|svn|hg|dvc|venv|cache|ipynb_checkpoints|thumbnails)"
    r"|\.(appledouble|spotlight-v100|fseventsd|@__thumb)|__macosx|__pycache__|@eadir|dicomdir"
    r"|\$recycle\.bin|lost\+found|(eh)?thumbs\.db|desktop\.ini|system volume information|icon\r",
    re.IGNORECASE | re.DOTALL,
)
_OWN_OUTPUT = ({"config.json", "metrics.jsonl"}, {"config.json", ".lock"}, {"runs", ".lock"})
"""What marks a run, one stopped before its first step, and a comparison."""
_DOCUMENTS = ("readme", "license", "licence", "copying", "notice", "citation")
_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG", b"GIF8", b"II*\0", b"MM\0*")


def is_hidden(name: str) -> bool:
    """`.22 cal` and `.5 mm` are names like any other."""
    return name.startswith(".") and not name[1:2].isdigit()


def is_document(name: str) -> bool:
    return name.lower().startswith(_DOCUMENTS)


def is_image(path: str) -> bool:
    """By its extension or, where it has no real one (as with many DICOM files), its first bytes."""
    if path.lower().endswith(IMAGE_SUFFIXES):
        return True
    file = Path(path)
    if file.suffix[1:].isalpha() and file.suffix.lower() not in (".ima", ".img", ".dic"):
        return False
    try:
        if not file.is_file() or file.suffix.lower() in (".cr2", ".rw2"):  # They begin as TIFF.
            return False
        with file.open("rb") as stream:
            head = stream.read(132)
    except OSError:
        return False
    return head.startswith(_SIGNATURES) or head[8:12] == b"WEBP" or is_dicom(head)


def walk(root: Path, hidden: list[str]) -> Iterator[tuple[Parts, list[str]]]:
    """Each folder with the files in it; sorted, and following links.

    Images that are hidden, or lie in hidden folders, are added to `hidden` instead. The files
    that unseen wrote are passed over.
    """
    visits: Counter[Path] = Counter()
    total = 0
    pending: list[tuple[Parts, tuple[Path, ...]]] = [((), ())]
    while pending:
        parts, above = pending.pop()
        folder = root.joinpath(*parts)
        real = folder.resolve()
        visits[real] += 1
        if any(ancestor.is_relative_to(real) for ancestor in above):
            raise UserError(f"The link {folder} leads back to {real}, in a loop. Remove that link.")
        if visits[real] > MAX_LINKS_TO_A_FOLDER:
            raise UserError(
                f"Links lead to {real} over {MAX_LINKS_TO_A_FOLDER:,} times, which is the limit. "
                f"Remove those on the way to {folder}."
            )
        if len(parts) > MAX_DEPTH:
            raise UserError(f"{folder} is over {MAX_DEPTH} folders deep. Move the images up.")
        entries = _entries(folder)
        if (total := total + len(entries)) > MAX_FILES:
            raise UserError(f"{root} has over {MAX_FILES:,} files, which is the limit. Use a part.")
        if parts and (_is_beside_a_run(folder) or any(m <= entries.keys() for m in _OWN_OUTPUT)):
            continue  # Its figures are not data.
        files: list[str] = []
        folders: list[str] = []
        for name, entry in sorted(entries.items()):
            if _LITTER.fullmatch(name) or (RECORD in entries and is_output(Path(entry))):
                continue
            if not is_hidden(name):
                (folders if _is_folder(entry) else files).append(name)
            else:
                inside = (f"{at}{os.sep}{n}" for at, _, names in os.walk(entry) for n in names)
                hidden += [p for p in (entry.path, *inside) if p.lower().endswith(IMAGE_SUFFIXES)]
        yield parts, [entries[name].path for name in files]
        pending += [((*parts, name), (*above, real)) for name in reversed(folders)]


def _is_beside_a_run(folder: Path) -> bool:
    return folder.suffix == ".pictures" and (folder.with_suffix("") / "config.json").is_file()


def _entries(folder: Path) -> dict[str, os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return {entry.name: entry for entry in entries}
    except OSError as error:
        raise UserError(
            f"Cannot list {folder}: {error.strerror}. Make it readable, or move it away."
        ) from error


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError as error:
        raise UserError(
            f"The link {entry.path} is a loop or cannot be followed ({error.strerror}). Remove it."
        ) from error
