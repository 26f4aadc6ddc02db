"""Unpacking zip and tar archives, within limits and only into the folder meant for them."""

import lzma
import re
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from unseen.data.images.sequences import file_stamp
from unseen.data.readers.image_files import is_clutter
from unseen.support.cache import cache_folder, entry_lock
from unseen.support.errors import UserError
from unseen.support.files import fingerprint, write_text
from unseen.support.progress import progress

FORMAT = 1
MAX_MEMBERS = 5_000_000
MAX_UNPACKED_BYTES = 500 * 10**9
MAX_EXPANSION = 200
"""How many times its own size an archive may unpack to, once that is over a gigabyte."""

_SUFFIX = re.compile(r"\.(zip|tar|tgz|tbz2?|txz|tar\.(gz|bz2|xz))$", re.IGNORECASE)
_UTF8_FLAG = 0x800
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError)


@dataclass(frozen=True)
class _Member:
    name: str
    size: int
    open: Callable[[], IO[bytes] | None] | None
    """None for a folder."""


def is_archive(path: Path) -> bool:
    return _SUFFIX.search(path.name) is not None


def archive_stem(path: Path) -> str:
    return _SUFFIX.sub("", path.name) or path.name


def unpacked(archive: Path) -> Path:
    """The archive's contents in the cache, unpacked again if they were cut short or touched."""
    folder = cache_folder("archives") / fingerprint(FORMAT, str(archive), file_stamp(str(archive)))
    seal = folder.with_suffix(".complete")
    with entry_lock(folder):
        with suppress(OSError, ValueError):
            if seal.read_text() == _contents(folder):
                return folder
        seal.unlink(missing_ok=True)
        shutil.rmtree(folder, ignore_errors=True)
        try:
            unpack(archive, folder)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        write_text(seal, _contents(folder))
    return folder


def unpack(archive: Path, folder: Path) -> None:
    """Write the archive's files under `folder`. No link or device is ever created."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        require_room = partial(_require_room, archive, shutil.disk_usage(folder).free)
        packed = archive.stat().st_size
        with archive.open("rb") as stream, progress(f"Unpacking {archive.name}", packed) as advance:
            size = done = 0
            for count, member in enumerate(_members(stream, require_room), 1):
                size += member.size
                require_room(count, size)
                _write(member, archive, folder)
                advance(stream.tell() - done)
                done = stream.tell()
    except _DAMAGE as error:
        reason = str(error).splitlines()[0].rstrip(":") if str(error) else "it ends early"
        raise UserError(
            f"{archive} is damaged, or is not a zip or tar archive ({reason}). Fetch it again."
        ) from error
    except (RuntimeError, OSError) as error:  # passwords, rare compression, a full disk
        raise UserError(
            f"Cannot unpack {archive} ({error}). Unpack it yourself and give the folder."
        ) from error


def _contents(folder: Path) -> str:
    return fingerprint(sum(hash(file_stamp(str(p))) for p in folder.rglob("*") if p.is_file()))


def _require_room(archive: Path, free: int, members: int, size: int) -> None:
    if members > MAX_MEMBERS:
        limit = f"has over {MAX_MEMBERS:,} members"
    elif size > MAX_UNPACKED_BYTES:
        limit = f"unpacks to over {MAX_UNPACKED_BYTES // 10**9} GB"
    elif size > max(10**9, MAX_EXPANSION * archive.stat().st_size):
        limit = f"unpacks to over {MAX_EXPANSION} times its size"
    elif size > free:
        raise UserError(
            f"{archive} needs more than the {free / 1e9:.1f} GB that are free. "
            "Make room, or set UNSEEN_CACHE to a folder on a larger disk."
        )
    else:
        return
    raise UserError(
        f"{archive} {limit}, which is the limit. If you trust it, unpack it and give the folder."
    )


def _members(stream: IO[bytes], require_room: Callable[[int, int], None]) -> Iterator[_Member]:
    is_zip = stream.read(2) == b"PK"
    stream.seek(0)
    if is_zip:
        with zipfile.ZipFile(stream) as zipped:
            entries = zipped.infolist()
            require_room(len(entries), sum(entry.file_size for entry in entries))
            for entry in entries:
                is_folder = entry.filename.endswith(("/", "\\"))
                opener = None if is_folder else partial(zipped.open, entry)
                yield _Member(_zip_name(entry), entry.file_size, opener)
        return
    with tarfile.open(fileobj=stream) as tar:
        for item in tar:
            if item.isdir():
                yield _Member(item.name, 0, None)
            elif item.isfile():
                yield _Member(item.name, item.size, partial(tar.extractfile, item))
            elif item.islnk() or item.issym():
                yield _linked(tar, item)
        # tarfile takes a cut between members, or a damaged header, for the archive's end.
        tar.fileobj.seek(tar.offset)
        if tar.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise EOFError


def _linked(tar: tarfile.TarFile, link: tarfile.TarInfo) -> _Member:
    """A link to a file of the same archive becomes a copy of it."""
    with suppress(KeyError, RecursionError):
        if (target := tar.extractfile(link)) is not None:
            size = target.seek(0, 2)
            return _Member(link.name, size, partial(tar.extractfile, link))
    return _Member(link.name, 0, lambda: None)


def _zip_name(entry: zipfile.ZipInfo) -> str:
    if not entry.flag_bits & _UTF8_FLAG:
        with suppress(UnicodeError):  # macOS writes UTF-8 without saying so.
            return entry.filename.encode("cp437").decode("utf-8")
    return entry.filename


def _write(member: _Member, archive: Path, folder: Path) -> None:
    parts = [part for part in member.name.replace("\\", "/").split("/") if part not in ("", ".")]
    target = folder.joinpath(*parts)
    if ".." in parts or not target.is_relative_to(folder):
        raise UserError(
            f"{archive} has a member, {member.name!r}, that points outside the archive. "
            "Pack it again from inside its top folder."
        )
    if not parts or any(map(is_clutter, parts)):
        return
    if member.open is None:
        target.mkdir(parents=True, exist_ok=True)
        return
    content = member.open()
    if content is None:
        raise UserError(
            f"{archive} has a link, {member.name!r}, that leads to no file in the archive. "
            "Pack it again with links followed (tar -h)."
        )
    target.parent.mkdir(parents=True, exist_ok=True)
    with content, target.open("wb") as written:
        shutil.copyfileobj(content, written)
