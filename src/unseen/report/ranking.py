"""Methods that can be compared: the same data, preset and backbone."""

import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from more_itertools import map_reduce

from unseen.core.registry import AUTO
from unseen.presets import preset_named
from unseen.report.intervals import Interval, gain_interval
from unseen.report.scores import Row, rows_of
from unseen.runs.record import RunRecord
from unseen.runs.stored import StoredRun

_IMBALANCE = 3


@dataclass(frozen=True)
class Gain:
    over: Row
    interval: Interval
    domains: int
    """On how many domains both were run with the same split and seed."""


@dataclass(frozen=True)
class Ranking:
    rows: list[Row]

    @property
    def record(self) -> RunRecord:
        """Any run's, for what they all share."""
        return self.rows[0].runs[0].record

    @property
    def follows_paper(self) -> bool:
        return preset_named(self.record.settings.preset).paper is not None

    @cached_property
    def domains(self) -> list[str]:
        scored = dict.fromkeys(domain for row in self.rows for domain in row.cells)
        return [d for d in {**self.record.data.counts, **scored} if d in scored]

    @cached_property
    def seeds(self) -> list[int]:
        return sorted({seed for row in self.rows for seeds in row.cells.values() for seed in seeds})

    @cached_property
    def class_counts(self) -> Counter[str]:
        """Images of each class in the held-out domains."""
        counts = self.record.data.counts
        return sum((Counter(counts.get(domain)) for domain in self.domains), Counter())

    @cached_property
    def balanced(self) -> bool:
        """Whether one class so outnumbers the typical one that balanced accuracy must judge."""
        sizes = list(self.class_counts.values()) or [1]
        return not self.follows_paper and max(sizes) >= _IMBALANCE * statistics.median_low(sizes)

    @property
    def measure(self) -> str:
        return "balanced accuracy" if self.balanced else "accuracy"

    def is_complete(self, row: Row) -> bool:
        return len(row.cells) == len(self.domains)

    def lacking(self, row: Row) -> dict[str, list[int]]:
        """The seeds that other rows or domains have and this row does not, by domain."""
        gaps = {d: [s for s in self.seeds if s not in row.cells.get(d, {})] for d in self.domains}
        return {domain: seeds for domain, seeds in gaps.items() if seeds}

    @cached_property
    def baseline(self) -> Row:
        """ERM; without it `auto`, or else the first method."""
        return min(
            self.rows,
            key=lambda row: (row.method != "erm", -len(row.cells), row.method != AUTO),
        )

    @cached_property
    def gains(self) -> dict[Row, Gain]:
        gains = {}
        for row in self.rows:
            rival = self._rival(row)
            if rival is not row and (samples := row.samples(self.balanced, minus=rival)):
                interval = gain_interval(samples, comparisons=len(self.rows) - 1)
                gains[row] = Gain(rival, interval, len(samples))
        return gains

    @property
    def winners(self) -> list[Row]:
        """Rows that were run on every domain and gain beyond noise, the best first."""
        ahead = [
            row
            for row, gain in self.gains.items()
            if gain.interval.low > 0 and gain.domains == len(self.domains)
        ]
        return sorted(ahead, key=lambda row: -row.mean(self.balanced))

    @property
    def losers(self) -> list[Row]:
        return [row for row, gain in self.gains.items() if gain.interval.high < 0]

    @cached_property
    def best(self) -> Row:
        """The best winner; without one, `auto` unless it loses; or else the baseline."""
        sound = [row for row in self.rows if self.is_complete(row) and row not in self.losers]
        defaults = [row for row in sound if row.method == AUTO]
        return [*self.winners, *defaults, self.baseline][0]

    def _rival(self, row: Row) -> Row:
        """The baseline method with this row's settings, so that a gain is the method's own."""
        shared = {key: value for key, value in row.values.items() if "." not in key}
        twins = [
            other
            for other in self.rows
            if other.method == self.baseline.method != row.method and other.values == shared
        ]
        return twins[0] if twins else self.baseline


def rankings_of(runs: Sequence[StoredRun]) -> list[Ranking]:
    """One table for each data set, preset and backbone among these finished runs."""
    scored = [run for run in runs if run.record.holdout]
    groups = map_reduce(scored, lambda run: (run.record.data.fingerprint, run.record.model))
    return [Ranking(rows) for group in groups.values() if (rows := rows_of(group))]
