"""Class means without the offsets of the sites at which each class happened to be collected.

A *cell* is one class at one site. Its mean is modelled as the sum of a class effect, a site effect
and an effect of its own, which is taken to vary as much as the class effect does.
"""

from dataclasses import dataclass, replace

import numpy as np

from unseen.linear.head import FrozenSources
from unseen.linear.moments import Precision, weighted_means

_MOST_CELLS = 4000
"""Their means are held in memory. With more, a class is rarely confined to a few sites."""


@dataclass(frozen=True)
class FilledCells:
    """A row for each cell that has images."""

    labels: np.ndarray
    sites: np.ndarray
    means: np.ndarray

    @classmethod
    def if_incomplete(cls, sources: FrozenSources) -> "FilledCells | None":
        """None if every site has every class: the offsets then cancel between class means."""
        sites = np.unique(sources.domains, return_inverse=True)[1]
        count = int(sites.max()) + 1
        codes, cells = np.unique(sources.labels * count + sites, return_inverse=True)
        if len(codes) == sources.classes * count or len(codes) > _MOST_CELLS:
            return None
        means = weighted_means(replace(sources, labels=cells).pieces(), len(codes))[0]
        return cls(*np.divmod(codes, count), means)

    def class_means(self, part: slice, precision: Precision, strength: float) -> np.ndarray:
        """Each class's expected mean at a new site: the best linear unbiased prediction.

        Args:
            part: The columns to estimate.
            precision: Of the covariance within classes.
            strength: A factor on the estimated variance of the site effects.
        """
        centre = self.means[:, part].mean(0)
        means = self.means[:, part] - centre
        variance = strength * self._site_variance(means, precision(means))
        filled = np.zeros((self.labels.max() + 1, self.sites.max() + 1))
        filled[self.labels, self.sites] = 1
        classes, sites = filled.shape
        # Henderson's mixed-model equations, with the site effects eliminated.
        removed = filled * variance / (1 + variance * filled.sum(0))
        system = np.diag(filled.sum(1) + 1) - 1 / classes - removed @ filled.T
        sums = _sums(means, self.labels) - removed @ _sums(means, self.sites)
        found = np.linalg.solve(system, sums)
        # Undo the shrinkage that complete data would get, so that one empty cell changes little.
        return centre + found + (found - found.mean(0)) / sites

    def _site_variance(self, means: np.ndarray, weighed: np.ndarray) -> float:
        """In units of the class effects' variance.

        It shows in how much further apart two classes lie at different sites than at one site.
        """
        lengths = (means * weighed).sum(1)

        def pairs_within(groups: np.ndarray) -> np.ndarray:
            """Half the sum of their squared distances, and their number."""
            sizes = np.bincount(groups)
            products = np.vdot(_sums(means, groups), _sums(weighed, groups))
            return np.array([sizes[groups] @ lengths - products, sizes @ (sizes - 1)])

        together = pairs_within(self.sites)
        apart = pairs_within(0 * self.sites) - together - pairs_within(self.labels)
        if together[0] <= 1e-9 * lengths.sum() or not apart[1]:  # as with one class at each site
            return 1.0
        return max(2 * (apart[0] / apart[1]) / (together[0] / together[1]) - 2, 0.0)


def with_offsets_as_noise(precision: Precision, offsets: np.ndarray) -> Precision:
    """The precision of the images around the corrected means, given what each mean lost.

    Within a class that has one site, nothing varies in the direction of that site's offset. A
    discriminant would therefore trust that direction most, although a new site moves along it.
    """
    weighed = precision(offsets)
    # Woodbury's identity, for the covariance plus the offsets' mean outer product.
    system = len(offsets) * np.eye(len(offsets)) + offsets @ weighed.T
    return lambda rows: precision(rows) - np.linalg.solve(system, weighed @ rows.T).T @ weighed


def _sums(rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
    sums = np.zeros((groups.max() + 1, rows.shape[1]))
    np.add.at(sums, groups, rows)
    return sums
