"""Nested state (tensors, numbers, lists, dicts) in one safetensors file, with no pickle."""

import errno
import json
import os
import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import save_file

from unseen.support.array_files import read_unchecked, sealed, verified
from unseen.support.files import atomic


def save_tensors(
    path: Path, tensors: dict[str, torch.Tensor], metadata: dict[str, str] | None = None
) -> None:
    """Write named tensors with a format version and a checksum."""
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    users = Counter(tensor.untyped_storage().data_ptr() for tensor in plain.values())
    for name, tensor in plain.items():
        storage = tensor.untyped_storage()
        if users[storage.data_ptr()] > 1 or storage.nbytes() != tensor.nbytes:
            plain[name] = tensor.clone()  # safetensors refuses tensors that share memory
    header = sealed(_as_bytes(plain), metadata)
    with atomic(path) as scratch:
        scratch.touch()
        mode = scratch.stat().st_mode
        try:
            save_file(plain, scratch, header)
        except SafetensorError as error:
            if found := re.search(r"os error (\d+)", str(error)):
                raise OSError(int(found[1]), os.strerror(int(found[1])), str(path)) from error
            raise OSError(errno.EIO, str(error), str(path)) from error
        scratch.chmod(mode)  # safetensors makes its files private, which breaks shared disks


def load_tensors(path: Path) -> tuple[dict[str, torch.Tensor], dict[str, str]]:
    """The tensors and metadata that `save_tensors` wrote."""
    mapped, header = read_unchecked(path, "pt")
    tensors = {name: tensor.clone() for name, tensor in mapped.items()}
    return tensors, verified(path, _as_bytes(tensors), header)


def save_state(path: Path, state: Any) -> None:
    tensors: dict[str, torch.Tensor] = {}
    outline = _outline(state, tensors)
    save_tensors(path, tensors, {"outline": json.dumps(outline)})


def load_state(path: Path) -> Any:
    """What `save_state` was given, with tensors on the CPU."""
    tensors, header = load_tensors(path)
    return _fill(json.loads(header["outline"]), tensors)


def _as_bytes(tensors: dict[str, torch.Tensor]) -> dict[str, np.ndarray]:
    """NumPy lacks some of torch's types."""
    filled = {name: tensor for name, tensor in tensors.items() if tensor.numel()}
    return {name: tensor.reshape(-1).view(torch.uint8).numpy() for name, tensor in filled.items()}


def _outline(node: Any, tensors: dict[str, torch.Tensor]) -> Any:
    if isinstance(node, torch.Tensor):
        name = str(len(tensors))
        tensors[name] = node
        return {"tensor": name}
    if isinstance(node, dict):
        # As pairs, because optimisers key their state by integers.
        return {"dict": [[key, _outline(value, tensors)] for key, value in node.items()]}
    if isinstance(node, tuple):
        return {"tuple": [_outline(item, tensors) for item in node]}
    if isinstance(node, list):
        return [_outline(item, tensors) for item in node]
    return node


def _fill(node: Any, tensors: dict[str, torch.Tensor]) -> Any:
    match node:
        case {"tensor": name}:
            return tensors[name]
        case {"dict": pairs}:
            return {key: _fill(value, tensors) for key, value in pairs}
        case {"tuple": items}:
            return tuple(_fill(item, tensors) for item in items)
        case list():
            return [_fill(item, tensors) for item in node]
    return node
