"""A model's files, from a local folder or the Hugging Face hub."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from rich.filesize import decimal

from unseen.encoders.files import content_hash
from unseen.learners.backbone_names import PINNED, is_model_folder
from unseen.support.errors import UserError
from unseen.support.progress import log

INDEX_SUFFIX = ".index.json"
_WEIGHTS_FILES = ("model.safetensors", "pytorch_model.bin")
_BYTES_WORTH_A_NOTICE = 10**6
_LOG_IN = "log in with `hf auth login`, or set HF_TOKEN"


class Repository:
    """What a folder, a name or `owner/name@revision` points to. Files are fetched on demand."""

    def __init__(self, given: str, with_random_weights: bool = False) -> None:
        self.given = self.name = given
        self.with_random_weights = with_random_weights
        self.path = Path(given).expanduser()
        self.is_folder = is_model_folder(given)
        self.revision = PINNED.get(given)
        if not self.is_folder and "/" in given.partition("@")[0] and "@" in given:
            self.name, _, self.revision = given.partition("@")
        self.owner, _, self.model = self.name.rpartition("/")

    @cached_property
    def config(self) -> dict[str, Any]:
        return self.settings("config.json")

    def weights(self) -> Path:
        """The weights file, or the index of its shards, which then lie beside it."""
        path = self.find(*(name + end for name in _WEIGHTS_FILES for end in ("", INDEX_SUFFIX)))
        if path is None:
            raise UserError(
                f"{self.name} holds neither {' nor '.join(_WEIGHTS_FILES)}. "
                "Name its weights with --set weights=FILE."
            )
        if path.name.endswith(INDEX_SUFFIX) and not self.is_folder:
            with self._explained():
                self._download([n for n in shard_names(path) if not path.with_name(n).is_file()])
        return path

    def settings(self, filename: str) -> dict[str, Any]:
        """A JSON file's content; empty if the model has no such file."""
        path = self.find(filename)
        try:
            return dict(json.loads(path.read_bytes())) if path else {}
        except (OSError, ValueError, TypeError) as error:
            raise UserError(f"Cannot read {path} ({error}). Fetch the model again.") from error

    def find(self, *filenames: str) -> Path | None:
        """The first of these files that exists. The network is a last resort."""
        if self.is_folder:
            return next(filter(Path.is_file, map(self.path.joinpath, filenames)), None)

        from huggingface_hub import errors, try_to_load_from_cache

        with self._explained():
            cached = {
                name: try_to_load_from_cache(self.name, name, revision=self.revision)
                for name in filenames
            }
            if paths := [path for path in cached.values() if isinstance(path, str)]:
                return Path(paths[0])
            for name in (name for name in filenames if cached[name] is None):
                try:
                    return self._download([name])[0]
                except errors.EntryNotFoundError as error:
                    if isinstance(error, errors.LocalEntryNotFoundError):
                        raise
        return None

    def _download(self, filenames: list[str]) -> list[Path]:
        import huggingface_hub as hub

        with suppress(hub.errors.EntryNotFoundError):  # the download notes that for offline use
            urls = (hub.hf_hub_url(self.name, name, revision=self.revision) for name in filenames)
            size = sum(hub.get_hf_file_metadata(url).size or 0 for url in urls)
            if size >= _BYTES_WORTH_A_NOTICE:
                what = filenames[0] if len(filenames) == 1 else f"{len(filenames)} files"
                log.info("Downloading %s of %s (%s), once.", what, self.name, decimal(size))
        return [Path(hub.hf_hub_download(self.name, n, revision=self.revision)) for n in filenames]

    @contextmanager
    def _explained(self) -> Iterator[None]:
        from huggingface_hub import errors

        try:
            yield
        except UserError:
            raise
        except Exception as error:  # the HTTP client, and so its errors, differ between releases
            if isinstance(error, errors.GatedRepoError):
                advice = f"It is gated: accept its terms on its page at the hub, then {_LOG_IN}."
            elif isinstance(error, errors.RepositoryNotFoundError):
                advice = f"Check the name. If the model is private, {_LOG_IN}."
            elif isinstance(error, errors.RevisionNotFoundError):
                advice = "Give a branch, a tag or a commit after the @."
            else:
                advice = (
                    "Check the name and the connection. Without one, copy the model's folder from "
                    "another machine and pass --backbone FOLDER, or use --preset scratch, which "
                    "needs no download."
                )
            reason = (str(error).strip() or type(error).__name__).splitlines()[0]
            raise UserError(
                f"Cannot download the model {self.given!r}: {reason}\n{advice}"
            ) from error


def shard_names(index: Path) -> list[str]:
    """The files beside `index` over which a large model's weights are spread."""
    try:
        names = json.loads(index.read_bytes())["weight_map"].values()
        return sorted({Path(name).name for name in names})
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise UserError(f"{index} does not list a model's shards. Fetch it again.") from error


def commit_of(path: Path) -> str | None:
    """The hub's commit that a file in its cache comes from."""
    return path.parent.name if path.parent.parent.name == "snapshots" else None


def content_key(path: Path) -> str:
    """A hash of a file's content, and of its shards'. The hub's cache names its files by one."""
    shards = shard_names(path) if path.name.endswith(INDEX_SUFFIX) else []
    files = [each.resolve() for each in (path, *map(path.with_name, shards))]
    return "".join(
        file.name if file.parent.match("models--*/blobs") else content_hash(file) for file in files
    )
