"""What can be said of devices and processes without importing PyTorch, which takes seconds."""

import ctypes
import os
import platform
from contextlib import suppress
from pathlib import Path


def process_count() -> int:
    """How many processes torchrun started for this run."""
    return int(os.environ["WORLD_SIZE"]) if "LOCAL_RANK" in os.environ else 1


def is_surely_cpu(device: str) -> bool:
    """Whether this setting means the CPU. With a GPU's driver about, only PyTorch can tell."""
    if device != "auto":
        return device == "cpu"
    if platform.system() == "Darwin" or Path("/dev/kfd").exists():  # Metal, or ROCm
        return False
    for driver in ("libcuda.so.1", "nvcuda.dll"):
        with suppress(OSError):
            ctypes.CDLL(driver)
            return os.environ.get("CUDA_VISIBLE_DEVICES") == ""
    return True
