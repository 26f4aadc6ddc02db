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
import torch.nn.functional as F
from torch import nn

from unseen.backbones.load import Backbone

_ACCELERATOR_BATCH = 32
_LEAST_LIKENESS = 0.95
_CPU = torch.device("cpu")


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
    network = copy.deepcopy(network).eval().to(device)
    one_at_a_time = nullcontext() if device.type == "cpu" else threading.Lock()

    def run(pixels: np.ndarray) -> np.ndarray:
        padded = np.zeros((batch, *pixels.shape[1:]), np.uint8)
        padded[: len(pixels)] = pixels
        with one_at_a_time, torch.inference_mode():
            outputs = network(torch.from_numpy(padded).to(device) / 255)
            return outputs[: len(pixels)].float().cpu().numpy()

    return Engine(run, batch)


def has_fast_engine(backbone: Backbone, device: torch.device) -> bool:
    return device.type == "cpu" and backbone.architecture["family"] == "vit"


def fast_engine(backbone: Backbone, image_size: int) -> Engine:
    """Pooled features in 8 bits. Raises if they stray from float32's on a made-up picture."""
    from unseen.features.fast_vit import compile_vit

    engine = Engine(compile_vit(backbone.encoder, image_size))
    blobs = torch.rand(1, 3, 6, 6, generator=torch.Generator().manual_seed(0))
    probe = (F.interpolate(blobs, image_size, mode="bilinear") * 255).byte().numpy()
    fast, exact = engine.run(probe)[0], exact_engine(backbone.encoder, _CPU).run(probe)[0]
    likeness = fast @ exact / (np.linalg.norm(fast) * np.linalg.norm(exact))
    if not likeness >= _LEAST_LIKENESS:
        raise ArithmeticError(f"its features have a cosine of only {likeness:.2f} with float32's")
    return engine
