"""A model's files, from a local folder or the Hugging Face hub."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

from unseen.backbones.layers import IMAGENET
from unseen.support.errors import UserError
from unseen.support.progress import log

_WEIGHTS_FILES = ("model.safetensors", "pytorch_model.bin")


class Unreachable(UserError):
    """A file that is not in the cache cannot be fetched."""


class Repository:
    """What a backbone's name points to. Nothing is fetched until a file is asked for."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.path = Path(name).expanduser()
        self.is_folder = (self.path / "config.json").is_file()
        self.owner, _, self.model = name.rpartition("/")

    @cached_property
    def config(self) -> dict[str, Any]:
        return self.settings("config.json")

    def weights(self) -> Path:
        if path := self._find(*_WEIGHTS_FILES):
            return path
        raise UserError(
            f"{self.name} holds neither {' nor '.join(_WEIGHTS_FILES)}. "
            "Name its weights with --set weights=FILE."
        )

    def scaling(self) -> dict[str, list[float]]:
        """The `mean` and `std` that the model's images were normalised with."""
        is_vit = self.config["model_type"] == "vit"
        usual = {"mean": [0.5] * 3, "std": [0.5] * 3} if is_vit else IMAGENET
        try:
            processor = self.settings("preprocessor_config.json")
        except Unreachable:  # loading a model with transformers leaves this file out of the cache
            log.warning("Cannot fetch %s's normalisation, so %s is assumed.", self.name, usual)
            return usual
        if not processor.get("do_normalize", True):
            return {"mean": [0.0] * 3, "std": [1.0] * 3}
        given = {name: processor.get(f"image_{name}") or usual[name] for name in usual}
        return {name: v if isinstance(v, list) else [v] * 3 for name, v in given.items()}

    def settings(self, filename: str) -> dict[str, Any]:
        """A JSON file's content; empty if the model has no such file."""
        path = self._find(filename)
        try:
            return dict(json.loads(path.read_bytes())) if path else {}
        except (OSError, ValueError, TypeError) as error:
            raise UserError(f"Cannot read {path} ({error}). Fetch the model again.") from error

    def _find(self, *filenames: str) -> Path | None:
        """The first of these files that exists. The network is a last resort."""
        if self.is_folder:
            return next(filter(Path.is_file, map(self.path.joinpath, filenames)), None)

        import huggingface_hub as hub
        from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

        try:
            cached = {name: hub.try_to_load_from_cache(self.name, name) for name in filenames}
            if paths := [path for path in cached.values() if isinstance(path, str)]:
                return Path(paths[0])
            for name in (name for name in filenames if cached[name] is None):
                try:
                    return Path(hub.hf_hub_download(self.name, name))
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
