"""A time limit, whose clock starts when it is read."""

import math
import re
import time
from dataclasses import dataclass, field
from datetime import timedelta

from unseen.support.errors import UserError

_UNITS = {
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], 60),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours"], 3600),
}
_PART = rf"(\d+\.?\d*|\.\d+)\s*({'|'.join(sorted(_UNITS, reverse=True))})\s*"


@dataclass(frozen=True)
class Deadline:
    seconds: float
    started: float = field(default_factory=time.monotonic)

    @property
    def seconds_left(self) -> float:
        return self.started + self.seconds - time.monotonic()


TimeLimit = str | float | timedelta | Deadline


def deadline_of(limit: TimeLimit | None) -> Deadline | None:
    """A number is seconds. Text needs its units, since "5" may as well mean minutes."""
    if limit is None or isinstance(limit, Deadline):
        return limit
    if isinstance(limit, str):
        text = limit.strip().lower()
        parts = re.findall(_PART, text) if re.fullmatch(f"(?:{_PART})+", text) else []
        seconds = sum(float(number) * _UNITS[unit] for number, unit in parts)
    else:
        seconds = limit.total_seconds() if isinstance(limit, timedelta) else float(limit)
    if not 0 < seconds < math.inf:
        raise UserError(f"The time limit must be a time such as 90s, 5m or 1h30m, not {limit!r}.")
    return Deadline(seconds)
