"""Running a frozen network over images, so that each result depends on its own image alone."""

import copy
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn

from unseen.deep.backbones.layers import twin

_ACCELERATOR_BATCH = 32


@dataclass(frozen=True)
class Engine:
    run: Callable[[np.ndarray], np.ndarray]
    """From at most `batch` uint8 images to float32 outputs. Several threads may call it."""
    batch: int = 1

    def stream(self, read: Callable[[int], np.ndarray], rows: np.ndarray) -> Iterator[np.ndarray]:
        """The outputs for `rows` in order, a batch at a time.

        Each core decodes and encodes images of its own, which wastes less than sharing one.
        """

        def encode(piece: np.ndarray) -> np.ndarray:
            return self.run(np.stack([read(row) for row in piece.tolist()]))

        cores = torch.get_num_threads()
        pool = ThreadPoolExecutor(cores, initializer=torch.set_num_threads, initargs=(1,))
        pending: deque[Future[np.ndarray]] = deque()
        try:
            for start in range(0, len(rows), self.batch):
                pending.append(pool.submit(encode, rows[start : start + self.batch]))
                if len(pending) > 4 * cores:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)
            torch.set_num_threads(cores)


def exact_engine(network: nn.Module, device: torch.device) -> Engine:
    """The network as it is, in float32.

    Kernels are chosen by shape and round differently, so every batch has the same size: one on
    a CPU, and a padded batch elsewhere.
    """
    batch = 1 if device.type == "cpu" else _ACCELERATOR_BATCH
    network = (twin(network) if device.type == "cpu" else copy.deepcopy(network)).eval().to(device)
    one_at_a_time = nullcontext() if device.type == "cpu" else threading.Lock()

    def run(pixels: np.ndarray) -> np.ndarray:
        padded = np.zeros((batch, *pixels.shape[1:]), np.uint8)
        padded[: len(pixels)] = pixels
        with one_at_a_time, torch.inference_mode():
            outputs = network(torch.from_numpy(padded).to(device) / 255)
            return outputs[: len(pixels)].float().cpu().numpy()

    return Engine(run, batch)
