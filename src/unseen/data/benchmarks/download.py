"""Installing a benchmark in the cache, laid out as DomainBed lays it out."""

import json
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlsplit

import gdown
import requests

from unseen.data.benchmarks.catalogue import (
    DUPLICATES_FILE,
    FULL_MNIST,
    Benchmark,
    benchmark_folder,
    domain_counts,
    downloaded_as,
)
from unseen.data.benchmarks.mnist import full_mnist_counts
from unseen.data.readers.archives import is_archive, unpack
from unseen.data.readers.contents import read_contents
from unseen.data.readers.folders import list_tree
from unseen.data.readers.text import read_text
from unseen.support.cache import cache_folder, entry_lock
from unseen.support.errors import UserError, listing
from unseen.support.files import fingerprint
from unseen.support.progress import log

_RETRIES = 3
_TIMEOUT_SECONDS = 30


def download(name: str, mirror: str | None = None, archives: Sequence[Path] = ()) -> Path:
    """The benchmark's folder, fetched first unless a whole copy is already here."""
    benchmark = downloaded_as(name)
    target = cache_folder("benchmarks") / benchmark.folder
    with entry_lock(target):
        with suppress(UserError):
            present = benchmark_folder(benchmark.name)
            if benchmark.is_whole(_counts(benchmark, present)):
                log.info("%s is already here, and complete.", benchmark.name)
                return present

        downloads = cache_folder(f"downloads/{benchmark.name}")
        files = _given_files(benchmark, archives)
        if not _is_whole_archive(benchmark, files):
            for file in benchmark.links:
                files[file] = files.get(file) or _fetched(benchmark, downloads / file, mirror)
        stage = target.with_name(f".partial-{benchmark.folder}")
        shutil.rmtree(stage, ignore_errors=True)
        try:
            ready = _arrange(benchmark, files, stage)
            _verify(benchmark, ready, files)
            shutil.rmtree(target, ignore_errors=True)
            ready.rename(target)
        finally:
            shutil.rmtree(stage, ignore_errors=True)
    if any(downloads.iterdir()):
        log.info("The files in %s are no longer needed, and can be deleted.", downloads)
    return target


def _given_files(benchmark: Benchmark, archives: Sequence[Path]) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in archives:
        if not path.exists():
            raise UserError(f"{path} does not exist. Check the path given to --archive.")
        if path.is_dir():
            files |= {file: path / file for file in benchmark.links if (path / file).is_file()}
        else:
            files[path.name] = path
    if archives and not files:
        raise UserError(f"{listing(archives)} holds none of {listing(benchmark.links, 10)}.")
    return files


def _is_whole_archive(benchmark: Benchmark, files: dict[str, Path]) -> bool:
    """A file under a name of the user's own is taken to hold the whole benchmark."""
    return bool(files.keys() - benchmark.links.keys())


def _fetched(benchmark: Benchmark, target: Path, mirror: str | None) -> Path:
    if target.exists():
        return target
    url = benchmark.links[target.name]
    if mirror:
        names_the_file = len(benchmark.links) == 1 and _is_one_file(mirror)
        address = urlsplit(mirror)
        inside = address._replace(path=f"{address.path.rstrip('/')}/{target.name}").geturl()
        url = mirror if names_the_file else inside
    try:
        fetch(url, target)
    except Exception as error:  # gdown's own errors, and those of the libraries beneath it
        reason = " ".join(str(error).split()).rstrip(".")
        raise UserError(
            f"Cannot download {url}: {reason}. Run this again to continue, try --mirror URL, or "
            f"fetch {benchmark.links[target.name]} by hand, save it as {target}, and run again."
        ) from error
    return target


def _is_one_file(mirror: str) -> bool:
    """An archive's address or a share link, as opposed to a folder's."""
    address = urlsplit(mirror)
    is_shared = address.query or re.search(r"/file/d/|/download$|/ndownloader/", address.path)
    return is_archive(Path(address.path)) or bool(is_shared and not address.path.endswith("/"))


def fetch(url: str, target: Path) -> None:
    """`target` appears only once it is complete. Until then the bytes lie in a folder beside it."""
    on_drive = "drive.google.com/" in url  # It shows a page first, which gdown gets past.
    probe = {"Range": "bytes=1-"}
    with requests.get(url, headers=probe, stream=True, timeout=_TIMEOUT_SECONDS) as answer:
        answer.raise_for_status()
    if "text/html" in answer.headers.get("Content-Type", "") and not on_drive:
        raise ValueError("the server sent a web page in place of the file")
    # Bytes are added only to those of the same version of the same file.
    version = answer.headers.get("ETag") or answer.headers.get("Last-Modified")
    part = target.with_name(f"{target.name}.partial") / fingerprint(url, version) / target.name
    resumable = on_drive or (version and answer.status_code == HTTPStatus.PARTIAL_CONTENT)
    if not (resumable and part.parent.exists()):
        shutil.rmtree(part.parents[1], ignore_errors=True)
    part.parent.mkdir(parents=True, exist_ok=True)
    gdown.download(
        url, str(part), resume=True, retries=_RETRIES, timeout=_TIMEOUT_SECONDS, use_cookies=False
    )
    part.replace(target)
    shutil.rmtree(part.parents[1])


def _arrange(benchmark: Benchmark, files: dict[str, Path], stage: Path) -> Path:
    """Unpack into `stage`, and return the folder in it that holds the domains."""
    unpacked = stage / "unpacked"
    unpacked.mkdir(parents=True)
    for file, path in files.items():
        if benchmark.name == FULL_MNIST and not is_archive(path):
            shutil.copyfile(path, unpacked / file)
        elif file != DUPLICATES_FILE:
            try:
                unpack(path, unpacked)
            except UserError as error:
                raise UserError(f"{error} Delete {path} before downloading it again.") from error
    if benchmark.name == FULL_MNIST:
        return unpacked
    if benchmark.name == "terra-incognita" and any(unpacked.rglob("*annotations.json")):
        return _file_by_annotations(benchmark, unpacked, stage / "filed")

    first = next(iter(benchmark.images))
    homes = (folder.parent for folder in unpacked.rglob(first) if folder.is_dir())
    root = min(homes, key=lambda folder: len(folder.parts), default=unpacked)
    if DUPLICATES_FILE in files:
        for line in read_text(files[DUPLICATES_FILE]).split("\n"):
            copy = (root / line.strip()).resolve()
            if copy.is_relative_to(root.resolve()) and copy.is_file():
                copy.unlink()
    return root


def _file_by_annotations(benchmark: Benchmark, unpacked: Path, root: Path) -> Path:
    """Put each camera-trap image under its location and every class it is annotated with."""
    pictures = {path.name: path for path in unpacked.rglob("*") if path.is_file()}
    files = sorted(unpacked.rglob("*annotations.json"))
    root.mkdir()
    try:
        parts = [json.loads(read_text(file)) for file in files]
        images = {image["id"]: image for part in parts for image in part["images"]}
        classes = {entry["id"]: entry["name"] for part in parts for entry in part["categories"]}
        for note in (note for part in parts for note in part["annotations"]):
            image, label = images[note["image_id"]], classes[note["category_id"]]
            domain, picture = f"location_{image['location']}", pictures.get(image["file_name"])
            is_kept = isinstance(benchmark.classes, tuple) and label in benchmark.classes
            if picture and is_kept and domain in benchmark.images:
                (root / domain / label).mkdir(parents=True, exist_ok=True)
                shutil.copyfile(picture, root / domain / label / picture.name)
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(
            f"The annotations of {benchmark.name} are not in the expected form ({error!r}). "
            "Check that the right archive was downloaded."
        ) from error
    return root


def _counts(benchmark: Benchmark, folder: Path) -> dict[str, int]:
    if benchmark.name == FULL_MNIST:
        return full_mnist_counts(folder)
    return domain_counts(list_tree(read_contents(folder), benchmark.name), benchmark)


def _verify(benchmark: Benchmark, folder: Path, files: dict[str, Path]) -> None:
    counts: dict[str, int] = {}
    with suppress(UserError):
        counts = _counts(benchmark, folder)
    if not benchmark.is_whole(counts):
        raise UserError(
            f"{listing(files.values())} is not the whole of {benchmark.name}: "
            f"{benchmark.differences(counts)}. Nothing was installed. Delete it and fetch it "
            "again or, to use it as it is, give the archive or its folder in place of the name."
        )
