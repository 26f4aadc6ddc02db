"""How many cores there are to use, and the one pool that works ahead of its reader."""

import os
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
MOST_THREADS = 8  # beyond which they mostly wait for the interpreter's lock
_AHEAD_OF_A_THREAD = 4


def machine_cores() -> int:
    """Those that the scheduler and a container's quota allow."""
    import loky  # slow to import, and one image needs no pool

    return loky.cpu_count()


def cores() -> int:
    """Those to compute on. `OMP_NUM_THREADS` caps them, as it does for NumPy and PyTorch."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(int(asked), machine_cores())) if asked.isdecimal() else machine_cores()


def read_ahead(
    work: Callable[[Item], Result],
    items: Sequence[Item],
    threads: int | None = None,
    ahead: int | None = None,
) -> Generator[Result, None, None]:
    """`work(item)` for each item in order, with at most `ahead` more begun or waiting.

    By default each core has a thread. With one thread, the caller does the work.
    """
    threads = 1 if len(items) < 2 else min(threads or cores(), MOST_THREADS)
    if threads == 1:
        yield from map(work, items)
        return
    # Threads, not processes: nothing to die unnoticed, and no shared memory to run out of.
    pool, coming = ThreadPoolExecutor(threads), iter(items)
    try:
        first = islice(coming, ahead or _AHEAD_OF_A_THREAD * threads)
        pending = deque(pool.submit(work, item) for item in first)
        while pending:
            pending.extend(pool.submit(work, item) for item in islice(coming, 1))
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
