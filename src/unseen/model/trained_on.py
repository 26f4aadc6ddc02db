"""Which images a model was trained on, kept as hashes so that they can be told from new ones."""

from pathlib import Path

import numpy as np
import torch

from unseen.deep.tensor_files import load_tensors, save_tensors

TRAINED_ON_FILE = "trained_on.safetensors"


def short_hashes(digests: np.ndarray) -> np.ndarray:
    """The first 60 bits of each digest."""
    return np.array([int(digest[:15], 16) for digest in digests.tolist()], np.int64)


def save_trained_on(folder: Path, digests: np.ndarray, earlier: np.ndarray | None = None) -> None:
    """`earlier` holds hashes to keep beside those of `digests`."""
    new = short_hashes(digests)
    hashes = torch.from_numpy(np.union1d(new, new if earlier is None else earlier))
    save_tensors(folder / TRAINED_ON_FILE, {"hashes": hashes})


def load_trained_on(folder: Path) -> np.ndarray | None:
    """None for a model of 0.1.0, which did not record them."""
    path = folder / TRAINED_ON_FILE
    return load_tensors(path)[0]["hashes"].numpy() if path.exists() else None
