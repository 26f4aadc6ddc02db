"""NumPy arrays in a safetensors file, with a format version and a checksum, and no pickle."""

import dataclasses
import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from pydantic import ConfigDict, TypeAdapter, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from unseen.support.errors import UserError
from unseen.support.files import atomic, require_format

FORMAT = 1
T = TypeVar("T")
_WAY_OUT = "Restore it from a copy, or train again."


class DamagedFile(UserError):
    """A stored file is cut short or altered."""


def save_arrays(
    path: Path, arrays: Mapping[str, np.ndarray], metadata: Mapping[str, str] | None = None
) -> None:
    plain = {name: np.array(array, order="C") for name, array in arrays.items()}
    with atomic(path) as scratch:
        scratch.write_bytes(save(plain, sealed(plain, metadata)))


def load_arrays(path: Path) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    """The arrays and the metadata that `save_arrays` wrote."""
    arrays, header = read_unchecked(path, "np")
    return arrays, verified(path, arrays, header)


def save_dataclass(path: Path, value: Any) -> None:
    """Store nested dataclasses, lists and dicts of arrays and JSON values."""
    arrays: dict[str, np.ndarray] = {}

    def outline(node: Any) -> Any:
        if dataclasses.is_dataclass(node):
            return {field.name: getattr(node, field.name) for field in dataclasses.fields(node)}
        if isinstance(node, np.generic):
            return node.item()
        arrays[name := str(len(arrays))] = node
        return {"$array": name}

    content = json.dumps(value, default=outline)
    save_arrays(path, arrays, {"content": content})


def load_dataclass(path: Path, kind: type[T]) -> T:
    arrays, header = load_arrays(path)
    try:
        content = json.loads(
            header["content"],
            object_hook=lambda node: arrays[node["$array"]] if "$array" in node else node,
        )
        # In a list, since pydantic takes no configuration for a dataclass itself.
        checker = TypeAdapter(list[kind], config=ConfigDict(arbitrary_types_allowed=True))  # type: ignore[valid-type]
        return checker.validate_python([content])[0]
    except (KeyError, ValidationError) as error:
        raise DamagedFile(f"{path} does not hold what its name says. {_WAY_OUT}") from error


def sealed(arrays: Mapping[str, np.ndarray], metadata: Mapping[str, str] | None) -> dict[str, str]:
    """The metadata with the format's version and a checksum."""
    header = {**(metadata or {}), "unseen_format": str(FORMAT)}
    return header | {"crc32": _checksum(arrays, header)}


def read_unchecked(path: Path, framework: str) -> tuple[dict[str, Any], dict[str, str]]:
    try:
        with safe_open(path, framework) as stored:
            found = {name: stored.get_tensor(name) for name in stored.offset_keys()}
            return found, dict(stored.metadata() or {})
    except (SafetensorError, OSError, ValueError) as error:
        raise DamagedFile(f"{path} is missing or damaged ({error}). {_WAY_OUT}") from error


def verified(
    path: Path, arrays: Mapping[str, np.ndarray], header: dict[str, str]
) -> dict[str, str]:
    """The metadata, once its version and checksum are accepted."""
    checksum, version = header.pop("crc32", None), header.get("unseen_format", "")
    if version.isdecimal():
        require_format(path, int(version), FORMAT)
    if checksum != _checksum(arrays, header):
        raise DamagedFile(f"{path} is damaged: its checksum does not match. {_WAY_OUT}")
    return header


def _checksum(arrays: Mapping[str, np.ndarray], header: Mapping[str, str]) -> str:
    crc = zlib.crc32(json.dumps(header, sort_keys=True).encode())
    for name in sorted(arrays):
        crc = zlib.crc32(arrays[name].reshape(-1).view(np.uint8).data, crc)
    return str(crc)
