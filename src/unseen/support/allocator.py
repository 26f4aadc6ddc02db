"""Keeping freed memory in the process, where training would ask for it again at every step."""

import ctypes
import os
import platform
from contextlib import suppress
from pathlib import Path

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # glibc's numbers for these settings
_MOST_KEPT_BYTES, _LARGEST_REUSED_BYTES = 256 << 20, 32 << 20
_HUGE_PAGES = Path("/sys/kernel/mm/transparent_hugepage/enabled")


def reuse_freed_memory() -> None:
    """By default glibc returns activations to the system, and each step faults them in again.

    That is a sixth of a small network's step. It holds for the whole process, so only the
    command line and its workers ask for it, and never against the user's own tuning.
    """
    tuned = any(name.startswith(("MALLOC_", "GLIBC_TUNABLES")) for name in os.environ)
    if tuned or platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_MMAP_THRESHOLD, _LARGEST_REUSED_BYTES)
    libc.mallopt(_TRIM_THRESHOLD, _MOST_KEPT_BYTES)
    # Larger activations still go back, and fault in far sooner as huge pages. PyTorch reads this
    # when it makes its first tensor.
    with suppress(OSError):
        if "[madvise]" in _HUGE_PAGES.read_text():
            os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
