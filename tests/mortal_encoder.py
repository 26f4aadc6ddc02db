"""An encoder that kills the first worker to use it. Without PyTorch, workers start quickly."""

import os
import signal
from contextlib import suppress

import numpy as np

from unseen.data.load import load_data
from unseen.encoders.cache import cached_features, uncached
from unseen.encoders.frozen import FrozenEncoder, SideBySide
from unseen.study.sharding import compute_features


class Mortal(FrozenEncoder):
    """Gives one channel's mean. It refuses to compute in the process that made it."""

    image_size, pretrained, batch = 4, True, 5
    parts = {"own": slice(0, 1)}  # noqa: RUF012
    evidence = onnx = save = None

    def __init__(self, channel, marker):
        self.key, self.channel = f"mean-{channel}", channel
        self.marker, self.home = marker, os.getpid()

    def encode(self, pixels):
        assert os.getpid() != self.home
        with suppress(FileExistsError):
            self.marker.touch(exist_ok=False)
            os.kill(os.getpid(), signal.SIGKILL)
        return pixels[:, [self.channel]].mean((2, 3), dtype=np.float32)


def assert_shared_out(executor, folder):
    images = np.random.default_rng(0).integers(0, 256, (150, 4, 4, 3), np.uint8)
    data = load_data(images, labels=["a", "b"] * 75)
    encoder = SideBySide([Mortal(channel, folder / "killed") for channel in (0, 2)])
    rows = np.arange(10, 150)
    compute_features(data, encoder, rows, executor, folder / "out")
    assert (folder / "killed").exists() and not list((folder / "out").iterdir())
    assert uncached(data.pixel_keys, encoder) == 10
    found = cached_features(data, encoder, rows)[rows]
    np.testing.assert_allclose(found, images[rows].mean((1, 2))[:, [0, 2]], rtol=1e-6)
