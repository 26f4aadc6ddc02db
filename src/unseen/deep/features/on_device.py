"""Running PyTorch over images so that each result depends on its own image alone."""

import threading
from collections.abc import Callable
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor

_ACCELERATOR_BATCH = 32
_accelerator = threading.Lock()


def batch_on(device: torch.device) -> int:
    return 1 if device.type == "cpu" else _ACCELERATOR_BATCH


def run_on(
    device: torch.device, network: Callable[[Tensor], Tensor], pixels: np.ndarray
) -> np.ndarray:
    """The float32 outputs for one or more uint8 images.

    Kernels are chosen by shape and by thread count, and round differently. So a CPU takes one
    image on one thread, and any other device a padded batch.
    """
    batch, threads, outputs = batch_on(device), torch.get_num_threads(), []
    torch.set_num_threads(1)
    try:
        for piece in np.split(pixels, range(batch, len(pixels), batch)):
            padded = np.zeros((batch, *pixels.shape[1:]), np.uint8)
            padded[: len(piece)] = piece
            with nullcontext() if device.type == "cpu" else _accelerator, torch.inference_mode():
                found = network(torch.from_numpy(padded).to(device) / 255)
                outputs.append(found[: len(piece)].float().cpu().numpy())
    finally:
        torch.set_num_threads(threads)
    return np.concatenate(outputs)
