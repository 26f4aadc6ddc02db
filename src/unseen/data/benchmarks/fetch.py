"""Downloading one file, continuing where an earlier attempt stopped."""

import http.client
import urllib.error
import urllib.request
from pathlib import Path

from unseen.support.errors import import_extra
from unseen.support.progress import progress

_ATTEMPTS = 3
_TIMEOUT_SECONDS = 30
_CHUNK_BYTES = 2**16


class DeadLink(Exception):
    """The file could not be had; the message says why."""


def fetch(url: str, target: Path) -> None:
    """`target` appears only once it is complete. Until then the bytes lie beside it."""
    if url.startswith("https://drive.google.com/"):
        _fetch_from_drive(url, target)
        return
    part = target.with_name(target.name + ".part")
    failures = 0
    while True:
        before = _size(part)
        try:
            _continue(url, part)
        except urllib.error.HTTPError as error:
            if error.code != http.HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE or not before:
                raise DeadLink(f"the server answered {error.code} {error.reason}") from error
            if error.headers.get("Content-Range") == f"bytes */{before}":
                break
            part.unlink()
        except (OSError, ValueError, http.client.HTTPException) as error:
            failures += _size(part) <= before
            if failures == _ATTEMPTS:
                raise DeadLink(str(getattr(error, "reason", error))) from error
        else:
            break
    part.replace(target)


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _continue(url: str, part: Path) -> None:
    have = _size(part)
    request = urllib.request.Request(url, headers={"Range": f"bytes={have}-"} if have else {})
    with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
        if response.headers.get_content_type() == "text/html":
            raise DeadLink("the server sent a web page in place of the file")
        if response.status != http.HTTPStatus.PARTIAL_CONTENT:
            have = 0
        total = have + int(response.headers.get("Content-Length", 0))
        with (
            part.open("ab" if have else "wb") as written,
            progress(f"Downloading {part.stem}", total, have) as advance,
        ):
            while chunk := response.read(_CHUNK_BYTES):
                written.write(chunk)
                advance(len(chunk))
    if _size(part) < total:
        raise ConnectionError("the connection closed early")


def _fetch_from_drive(url: str, target: Path) -> None:
    try:
        gdown = import_extra("gdown", "download", "Downloading from Google Drive")
        gdown.download(url, str(target), resume=True)
    except Exception as error:  # gdown's own errors, and those of the libraries beneath it
        raise DeadLink(" ".join(str(error).split()).rstrip(".")) from error
    if not target.exists():
        raise DeadLink("Google Drive refused the download")
