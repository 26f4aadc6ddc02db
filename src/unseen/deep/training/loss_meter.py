"""Keeping count of loss terms without waiting for the device at every step."""

import math
from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

from unseen.deep.core import Term, Terms
from unseen.support.errors import UnseenError

_VALUES_BETWEEN_CHECKS = 400


class Diverged(UnseenError):
    """A loss term stopped being finite."""


class Meter:
    def __init__(self) -> None:
        self._pending: list[tuple[int, str, Tensor]] = []
        self._sums: dict[str, float] = defaultdict(float)
        self._counts: dict[str, int] = defaultdict(int)

    def add(self, step: int, terms: Terms) -> None:
        for name, term in terms.items():
            value = term.value if isinstance(term, Term) else term
            self._pending.append((step, name, value.detach()))
        if len(self._pending) >= _VALUES_BETWEEN_CHECKS:
            self.check()

    def check(self) -> None:
        """Fetch the waiting values, and stop at the first that is not finite."""
        pending, self._pending = self._pending, []
        values = torch.stack([value for *_, value in pending]).tolist() if pending else []
        for (step, name, _), value in zip(pending, values, strict=True):
            if not math.isfinite(value):
                raise Diverged(
                    f"The loss term {name!r} became {value} at step {step}. "
                    "Lower the learning rate (--set lr=...) or that term's weight."
                )
            self._sums[name] += value
            self._counts[name] += 1

    def discard(self) -> None:
        """Wait for the device, and drop the waiting values unchecked."""
        if self._pending:
            self._pending[-1][-1].item()
        self._pending = []

    def take_means(self) -> dict[str, float]:
        """Each term's mean since this was last called."""
        self.check()
        means = {name: total / self._counts[name] for name, total in self._sums.items()}
        self._sums.clear()
        self._counts.clear()
        return means

    def state(self) -> dict[str, Any]:
        self.check()
        return {"sums": dict(self._sums), "counts": dict(self._counts)}

    def restore(self, state: dict[str, Any]) -> None:
        self._sums.update(state["sums"])
        self._counts.update(state["counts"])
