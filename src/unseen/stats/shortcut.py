"""When classes follow sites: how far a model's scores follow the site, and what to collect next.

A *cell* is one class at one site.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from unseen.support.errors import listing
from unseen.support.tables import Grid, counted

_LEAST_ASSOCIATION = 0.5
"""Cramér's V between class and site, from 0 for the same mix everywhere to 1."""
_FEWEST_IMAGES = 10
_SHARE_OF_THE_MAIN_SITE = 0.2
_MOST_CELLS_LISTED = 12
_SWEEPS = 100


@dataclass(frozen=True)
class WantedCell:
    label: str
    site: str
    images: int
    more: int


@dataclass(frozen=True)
class Shortcut:
    least: float
    most: float
    """The share of the variance of the model's scores that the site explains.

    `least` is what it explains beyond the class, and `most` what it explains alone. They are equal
    if every cell has images.
    """
    at_main_site: float
    elsewhere: float | None
    """The mean recall of the classes that occur at several sites, at each one's largest and not."""
    images_elsewhere: int
    wanted: list[WantedCell]
    """The cells that most need images, the most useful first."""

    def findings(self) -> list[str]:
        least, most = f"{self.least:.0%}", f"{self.most:.0%}"
        share = f"between {least} and {most}" if self.most - self.least > 0.02 else most
        found = [
            "The classes follow the sites, so the model can use the site as a shortcut. "
            f"The site explains {share} of the variation in its scores."
        ]
        if share != most:
            found[0] += " The data cannot narrow that range, because some sites lack some classes."
        if self.elsewhere is not None:
            found.append(
                f"It finds {self.at_main_site:.0%} of a class's images at the class's main site, "
                f"and {self.elsewhere:.0%} at the other sites "
                f"({counted(self.images_elsewhere, 'image')})."
            )
        return found

    def advice(self) -> list[str]:
        cells = [f"{cell.label} at {cell.site} ({cell.more})" for cell in self.wanted]
        return [f"Collect these images next: {listing(cells, 3)}."] if cells else []

    def grid(self) -> Grid:
        rows = [[c.label, c.site, f"{c.images:,}", f"{c.more:,}"] for c in self.wanted]
        note = (
            "Even a few images of a class from another site remove much of the shortcut. The aim "
            f"is a fifth of what the class has at its main site, and at least {_FEWEST_IMAGES}."
        )
        header = ["Class", "Site", "Images now", "Images to add"]
        return Grid("What to collect next, the most useful first", header, rows, [note])


def classes_follow_sites(counts: np.ndarray) -> bool:
    """Whether they do so markedly and beyond chance. `counts` are by site and class."""
    counts = counts[counts.any(1)][:, counts.any(0)]
    shares = counts / counts.sum(0)  # a rare class counts as much as a common one
    # A class that is spread over many sites, such as patients, has no site to lean on.
    if min(counts.shape) < 2 or shares.max() < 0.5:
        return False
    inertia = (shares**2 / shares.sum(1, keepdims=True)).sum() - 1
    if inertia / (min(counts.shape) - 1) < _LEAST_ASSOCIATION**2:
        return False
    from scipy.stats import chi2_contingency  # slow to import

    return bool(chi2_contingency(counts).pvalue <= 0.001)


def shortcut_of(
    counts: np.ndarray,
    names: tuple[Sequence[str], Sequence[str]],
    cells: tuple[np.ndarray, np.ndarray],
    logits: np.ndarray,
    right: np.ndarray,
) -> Shortcut | None:
    """Measure the shortcut on images that the scoring model did not train on.

    Args:
        counts: All the images, by site and class.
        names: The names of the sites, and of the classes.
        cells: Each scored image's site, and its class, as positions in `names`.
        logits: A row for each scored image. One with an infinite value is left out.
        right: Whether each was answered correctly.

    Returns:
        None if the classes do not follow the sites, or the scores are all from one site.
    """
    usable = np.isfinite(logits).all(1)
    sites, labels, logits, right = (each[usable] for each in (*cells, logits, right))
    if len(np.unique(sites)) < 2 or not classes_follow_sites(counts):
        return None
    least, most = _explained(logits - logits.mean(1, keepdims=True), sites, labels)
    at_main = sites == counts.argmax(0)[labels]
    both = np.intersect1d(labels[at_main], labels[~at_main])
    away = ~at_main & np.isin(labels, both)

    def recall(among: np.ndarray) -> float:
        return float(np.mean([right[among & (labels == code)].mean() for code in both] or [0]))

    elsewhere = recall(away) if away.sum() >= _FEWEST_IMAGES else None
    return Shortcut(
        least, most, recall(at_main), elsewhere, int(away.sum()), _wanted(counts, *names)
    )


def _explained(scores: np.ndarray, sites: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """An analysis of variance in which every cell counts equally."""
    sites, labels = (np.unique(each, return_inverse=True)[1] for each in (sites, labels))
    _, first, cells, sizes = np.unique(
        sites * len(labels) + labels, return_index=True, return_inverse=True, return_counts=True
    )
    means = _means(scores, cells)
    means, sites, labels = means - means.mean(0), sites[first], labels[first]
    within = np.square(scores - _means(scores, cells)[cells]).sum(1) @ (1 / sizes[cells])
    if not (total := np.square(means).sum() + within):
        return 0.0, 0.0
    left = beyond_class = means - _means(means, labels)[labels]
    for _ in range(_SWEEPS):  # least squares on both factors, one at a time
        left = left - _means(left, sites)[sites]
        left = left - _means(left, labels)[labels]
    beyond = (np.square(beyond_class).sum() - np.square(left).sum()) / total
    alone = np.square(_means(means, sites)[sites]).sum() / total
    return max(float(min(beyond, alone)), 0.0), float(max(beyond, alone))


def _means(rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
    sums = np.zeros((groups.max() + 1, rows.shape[1]))
    np.add.at(sums, groups, rows)
    return sums / np.bincount(groups)[:, None]


def _wanted(counts: np.ndarray, sites: Sequence[str], classes: Sequence[str]) -> list[WantedCell]:
    """The classes take turns, from the one most confined to a site. Large sites come first."""
    sizes, queue = counts.sum(1), []
    for label in np.flatnonzero(counts.any(0)).tolist():
        own = counts[:, label]
        aim = max(_FEWEST_IMAGES, round(_SHARE_OF_THE_MAIN_SITE * own.max()))
        order = np.lexsort((-sizes, own)).tolist()
        short = [s for s in order if sizes[s] and own[s] < min(aim, own.max())]
        for turn, site in enumerate(short[:_MOST_CELLS_LISTED]):
            cell = WantedCell(classes[label], sites[site], int(own[site]), int(aim - own[site]))
            queue.append((turn, -own.max() / own.sum(), cell))
    return [cell for *_, cell in sorted(queue, key=lambda entry: entry[:2])][:_MOST_CELLS_LISTED]
