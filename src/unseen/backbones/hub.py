"""A model's files, from a local folder or the Hugging Face hub."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unseen.support.errors import UserError
from unseen.support.progress import log

_WEIGHTS_FILES = ("model.safetensors", "pytorch_model.bin")


class Unreachable(UserError):
    """A file that is not in the cache cannot be fetched."""


@dataclass(frozen=True)
class Repository:
    name: str

    def weights(self) -> Path:
        if path := self._find(*_WEIGHTS_FILES):
            return path
        raise UserError(
            f"{self.name} holds neither {' nor '.join(_WEIGHTS_FILES)}. "
            "Name its weights with --set weights=FILE."
        )

    def settings(self, filename: str) -> dict[str, Any]:
        """A JSON file's content; empty if the model has no such file."""
        path = self._find(filename)
        try:
            return dict(json.loads(path.read_text(encoding="utf-8-sig"))) if path else {}
        except (OSError, ValueError, TypeError) as error:
            raise UserError(f"Cannot read {path} ({error}). Fetch the model again.") from error

    def _find(self, *filenames: str) -> Path | None:
        """The first of these files that exists. The network is a last resort."""
        folder = Path(self.name).expanduser()
        if folder.is_dir():
            return next((folder / name for name in filenames if (folder / name).is_file()), None)

        import huggingface_hub as hub
        from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

        try:
            cached = {name: hub.try_to_load_from_cache(self.name, name) for name in filenames}
            if paths := [path for path in cached.values() if isinstance(path, str)]:
                return Path(paths[0])
            for name in (name for name in filenames if cached[name] is None):
                try:
                    return self._download(name)
                except EntryNotFoundError as error:
                    if isinstance(error, LocalEntryNotFoundError):
                        raise
        except Exception as error:  # the HTTP client, and so its errors, differ between releases
            reason = (str(error).strip() or type(error).__name__).splitlines()[0]
            raise Unreachable(
                f"Cannot download the model {self.name!r}: {reason}\n"
                "Check the name and the connection. Without one, copy the model's folder from "
                "another machine and pass --backbone FOLDER, or use --preset scratch, which "
                "needs no download."
            ) from error
        return None

    def _download(self, filename: str) -> Path:
        import huggingface_hub as hub
        from huggingface_hub.errors import EntryNotFoundError

        # Asked once, this fails at once; a download would keep retrying a dead connection.
        with suppress(EntryNotFoundError):  # the download notes an absence for offline use
            hub.get_hf_file_metadata(hub.hf_hub_url(self.name, filename), timeout=15)
            if filename in _WEIGHTS_FILES:
                log.info("Downloading %s, once.", self.name)
        return Path(hub.hf_hub_download(self.name, filename))
