"""A run's predictions on its held-out domains. Nothing here feeds back into training."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from unseen.linear.decision import Decisions
from unseen.stats.metrics import Answers, units_of
from unseen.support.files import atomic
from unseen.targets import TARGETS

FORMAT = 3
_MOST_PROBABILITIES = 2_000_000


@dataclass(frozen=True)
class Heldout:
    """One entry for each scored image. `domain`, `label` and `predicted` index the names."""

    domains: np.ndarray
    classes: np.ndarray
    row: np.ndarray
    """The image's position in the data set, which pairs it across runs."""
    domain: np.ndarray
    group: np.ndarray
    """Images with the same number are not independent; without groups each has its own."""
    label: np.ndarray
    predicted: np.ndarray
    confidence: np.ndarray
    probabilities: np.ndarray | None = None
    """A column for each of `classes`. Left out where they would be too many."""
    logits: np.ndarray | None = None
    """Of a model with two classes, from which another operating point can be applied; and of
    labels and numbers."""
    margin: np.ndarray | None = None
    unfamiliar: np.ndarray | None = None
    refer: np.ndarray | None = None
    copy_row: np.ndarray | None = None
    """The row of a source image that shows the same, or else -1."""
    shares_group: np.ndarray | None = None
    """Whether the image's group has source images too."""
    target: np.ndarray | None = None
    """Its name, unless it is "class". `label` and the answers are then as in `Decisions`."""

    # Only `migrate` gives these, with "" where an image has none. A new run names no file.
    paths: np.ndarray | None = None
    copy_of: np.ndarray | None = None
    thumbnails: np.ndarray | None = None

    @property
    def target_name(self) -> str:
        return "class" if self.target is None else str(self.target)

    @property
    def answers(self) -> Answers:
        kind = TARGETS[self.target_name].answers
        return kind(self.label, self.predicted, self.group, self.probabilities)

    def decided(self, found: Decisions, model_classes: Sequence[str]) -> "Heldout":
        """With a model's decisions on these images, numbered as the data set numbers classes."""
        position = {name: code for code, name in enumerate(self.classes.tolist())}
        in_data, count = np.array([position[name] for name in model_classes]), len(self.classes)
        target = TARGETS[self.target_name]
        if len(self.row) * count <= _MOST_PROBABILITIES or count == 2 or self.target is not None:
            found = target.renumbered(found, in_data, count)
            predicted, probabilities = found.labels, found.probabilities
        else:
            predicted, probabilities = in_data[found.labels], None
        return replace(
            self,
            predicted=predicted,
            confidence=found.confidence,
            probabilities=probabilities,
            margin=found.margin,
            unfamiliar=found.unfamiliar,
            refer=found.refer,
        )

    def by_site(self) -> dict[str, tuple[Answers, np.ndarray]]:
        """Each domain's answers, and which of them were referred."""
        refer = np.zeros(len(self.row), bool) if self.refer is None else self.refer
        every, sites = self.answers, {}
        for code in np.unique(self.domain):
            at = np.flatnonzero(self.domain == code)
            units = units_of(self.group[at], self.row[at])
            sites[str(self.domains[code])] = replace(every[at], groups=units), refer[at]
        return sites

    @property
    def leaked(self) -> np.ndarray:
        """Counts of the images, of those with a copy at a source, and of those grouped with one."""
        copied = 0 if self.copy_row is None else int(np.sum(self.copy_row >= 0))
        copied += 0 if self.copy_of is None else int(np.sum(self.copy_of != ""))
        grouped = 0 if self.shares_group is None else self.shares_group.sum()
        return np.array([len(self.row), copied, grouped])

    def save(self, path: Path) -> None:
        arrays = {name: array for name, array in vars(self).items() if array is not None}
        with atomic(path) as scratch:
            np.savez_compressed(scratch, format=FORMAT, **arrays)
