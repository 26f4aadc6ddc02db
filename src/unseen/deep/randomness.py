"""Seeding PyTorch's global generators without disturbing the caller's."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from unseen.support.seeds import derive_seed


def reseed(device: torch.device, *parts: int | str) -> None:
    """Seed the CPU's and `device`'s generators. Far cheaper than `torch.manual_seed`."""
    seed = derive_seed(*parts)
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)
    elif device.type == "mps":
        torch.mps.manual_seed(seed)


@contextmanager
def seeded(device: torch.device, *parts: int | str) -> Iterator[None]:
    """Run a block from a derived seed, then put the generators back as they were."""
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        reseed(device, *parts)
        yield
