"""What every kind of target is parsed into."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Truth:
    """A value for each row of a listing. Those of rows that cannot be used mean nothing."""

    values: np.ndarray
    outputs: tuple[str, ...]
    absent_labels: frozenset[str] | None = None
