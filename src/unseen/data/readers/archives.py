"""Unpacking zip and tar archives, within limits and only into the folder meant for them."""

import lzma
import re
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice, takewhile
from pathlib import Path, PurePath

from unseen.data.images.sequences import file_stamp
from unseen.data.readers.text import MAX_EXPANSION
from unseen.support.cache import cache_folder, entry_lock
from unseen.support.errors import UserError
from unseen.support.files import fingerprint, write_text
from unseen.support.progress import log

FORMAT = 1
MAX_MEMBERS = 5_000_000
MAX_UNPACKED_BYTES = 500 * 10**9

_SUFFIX = re.compile(r"\.(zip|tar|tgz|tbz2?|txz|tar\.(gz|bz2|xz))$", re.IGNORECASE)
_UTF8_FLAG = 0x800
_ZIP64_END_BYTES = 98
_MEMBERS_SAMPLED, _BYTES_SAMPLED = 2_000, 10**8
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError)
_Check = Callable[[int, int], None]


def is_archive(path: Path) -> bool:
    return _SUFFIX.search(path.name) is not None


def archive_stem(path: Path) -> str:
    return _SUFFIX.sub("", path.name) or path.name


def unpacked(archive: Path) -> Path:
    return cached_folder(archive, partial(unpack, archive))


def cached_folder(source: Path, write: Callable[[Path], None], *part: str) -> Path:
    """What `write` takes out of `source`, written again if it was cut short or touched."""
    key = fingerprint(FORMAT, str(source), file_stamp(str(source)), *part)
    folder = cache_folder("archives") / key
    seal = folder.with_suffix(".complete")
    with entry_lock(folder):
        with suppress(OSError, ValueError):
            if seal.read_text() == _contents(folder):
                return folder
        seal.unlink(missing_ok=True)
        shutil.rmtree(folder, ignore_errors=True)
        try:
            folder.mkdir()
            write(folder)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        write_text(seal, _contents(folder))
    return folder


def unpack(archive: Path, folder: Path) -> None:
    """Write the archive's files under `folder`, and nowhere else."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        require_room = room_check(archive, folder)
        log.info("Unpacking %s.", archive.name)
        if _is_zip(archive):
            with _opened_zip(archive) as zipped:
                zipped.extractall(folder, _zip_members(zipped, require_room))
        else:
            with tarfile.open(archive) as tar:
                tar.extractall(folder, _tar_members(tar, require_room), filter="data")
    except tarfile.FilterError as error:
        raise UserError(
            f"{archive} has a member, {error.tarinfo.name!r}, that points outside the archive or "
            "is no file. Pack it again from inside its top folder, with links followed (tar -h)."
        ) from error
    except _DAMAGE as error:
        reason = str(error).splitlines()[0].rstrip(":") if str(error) else "it ends early"
        raise UserError(
            f"{archive} is damaged, or is not a zip or tar archive ({reason}). Fetch it again."
        ) from error
    except (RuntimeError, OSError, KeyError) as error:  # passwords, rare compression, a full disk
        raise UserError(
            f"Cannot unpack {archive} ({error}). Unpack it yourself and give the folder."
        ) from error


def first_members(archive: Path) -> list[tuple[str, ...]]:
    """The paths of some of its files, without unpacking. Empty if it cannot be read."""
    names: list[str] = []
    with suppress(UserError, OSError, *_DAMAGE):
        if _is_zip(archive):
            with _opened_zip(archive) as zipped:
                names = zipped.namelist()[:_MEMBERS_SAMPLED]
        else:
            with tarfile.open(archive) as tar:
                near = takewhile(lambda member: member.offset + member.size < _BYTES_SAMPLED, tar)
                names = [member.name for member in islice(near, _MEMBERS_SAMPLED)]
    paths = (PurePath(name.replace("\\", "/")).parts for name in names)
    return [parts for parts in paths if parts and "__MACOSX" not in parts]


def room_check(source: Path, folder: Path) -> _Check:
    """A function that refuses too many members, or too many bytes, for `folder`."""
    return partial(_require_room, source, shutil.disk_usage(folder).free)


def _is_zip(archive: Path) -> bool:
    with archive.open("rb") as stream:
        return stream.read(2) == b"PK"


def _opened_zip(archive: Path) -> zipfile.ZipFile:
    """zipfile reads every member's entry first, so the count is taken from the file's end."""
    with archive.open("rb") as stream:
        stream.seek(max(0, archive.stat().st_size - _ZIP64_END_BYTES))
        end = stream.read()
    if end.startswith(b"PK\x06\x06"):
        _require_room(archive, 0, int.from_bytes(end[32:40], "little"), 0)
    return zipfile.ZipFile(archive)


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


def _zip_members(zipped: zipfile.ZipFile, require_room: _Check) -> Iterator[zipfile.ZipInfo]:
    entries = zipped.infolist()
    require_room(len(entries), sum(entry.file_size for entry in entries))
    for entry in entries:
        if not entry.flag_bits & _UTF8_FLAG:
            with suppress(UnicodeError):  # macOS writes UTF-8 without saying so.
                entry.filename = entry.filename.encode("cp437").decode("utf-8")
        entry.filename = entry.filename.replace("\\", "/")
        if ".." in entry.filename.split("/"):  # zipfile would file it under another name
            raise tarfile.OutsideDestinationError(tarfile.TarInfo(entry.filename), "..")
        yield entry


def _tar_members(tar: tarfile.TarFile, require_room: _Check) -> Iterator[tarfile.TarInfo]:
    size, links = 0, set[PurePath]()
    for count, member in enumerate(tar, 1):
        size += member.size
        require_room(count, size)
        # Before Python 3.11.13, paths through links could get past the filter (CVE-2025-4517).
        if links.intersection(PurePath(member.name).parents):
            raise tarfile.OutsideDestinationError(member, member.name)
        if member.issym():
            links.add(PurePath(member.name))
        yield member
    # tarfile takes a cut between members, or a damaged header, for the archive's end.
    tar.fileobj.seek(tar.offset)
    if tar.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
        raise EOFError
