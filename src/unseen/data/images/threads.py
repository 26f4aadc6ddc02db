"""Decoding on several cores. Pillow releases the interpreter lock while it works."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")

_MOST_THREADS = 8
_PENDING = 256


def map_rows(work: Callable[[int], Result], rows: Sequence[int]) -> Iterator[Result]:
    """`work(row)` for each row in order, with a bounded number of results waiting."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    threads = min(cores or 1, _MOST_THREADS, len(rows) // 4)
    if threads < 2:
        yield from map(work, rows)
        return
    with ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(rows), _PENDING):
            yield from pool.map(work, rows[start : start + _PENDING])
