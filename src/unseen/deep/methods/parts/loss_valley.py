"""SWAD's choice of what to average, as a function of the validation losses alone.

Segment i is the mean of the weights between evaluations i − 1 and i.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean


@dataclass(frozen=True)
class Valley:
    start: int | None = None
    threshold: float | None = None
    stop: int | None = None
    """The evaluation at which the loss was seen to have left the valley."""
    settled: list[int] = field(default_factory=list)
    """Segments that count whatever comes next. Further losses only ever append to them."""
    closing: list[int] = field(default_factory=list)
    """Segments that also count if training ends here."""


def find_valley(
    losses: Sequence[float], converge: int, tolerance: int, ratio: float, *, repeats: bool
) -> Valley:
    """The window that the authors' code averages. With `repeats`, as often as it does.

    Whatever a new loss adds is among the last `max(converge, tolerance) + 1` segments.
    """
    last = len(losses) - 1
    candidates = range(len(losses) - converge + 1)
    start = next((s for s in candidates if losses[s] <= min(losses[s : s + converge])), None)
    if start is None:
        return Valley(closing=[last])
    found = start + converge - 1
    threshold = ratio * fmean(losses[start : found + 1])

    settled = list(range(start + 1, start + 1 + converge - tolerance))
    if tolerance > converge:
        # Reach back over the slope that led here, as far as it lies under the threshold.
        oldest = max(found - tolerance + 1, 0)
        slope = range(oldest, min(oldest + tolerance - converge, found) + 1)
        first_low = max((e + 1 for e in slope if losses[e] > threshold), default=oldest)
        settled = list(range(first_low + 1, slope.stop))

    stop = None
    for now in range(found + 1, last + 1):
        oldest = max(now - tolerance + 1, 0)
        if oldest >= start:
            if min(losses[oldest : now + 1]) > threshold:
                stop = now
                break
            settled.append(oldest)

    waiting = range(max(last - tolerance + 1, 0) + 1, last + 1) if stop is None else ()
    closing = [e for e in waiting if min(losses[e:]) <= threshold]
    if not settled and not closing:
        closing = [start]
    if not repeats:
        settled = list(dict.fromkeys(settled))
        closing = [e for e in closing if e not in settled]
    return Valley(start, threshold, stop, settled, closing)
