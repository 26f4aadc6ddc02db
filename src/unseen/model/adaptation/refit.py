"""All that is fitted anew for a site: the rule, its calibration, and what counts as unfamiliar."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from unseen.linear.calibration import FALSE_ALARMS, Calibration, Familiarity
from unseen.linear.operating_point import OperatingPoint
from unseen.model.adaptation.rule import Points, Rule
from unseen.model.adaptation.site_images import SiteImages
from unseen.model.adaptation.statistics import Statistics
from unseen.model.adaptation.with_labels import fit_with_labels

FEWEST_LABELLED = 4
FEWEST_UNLABELLED = 10
MOST_LABELLED = 5000
MOST_UNLABELLED = 2000
_FOLDS = 10
_EVEN_IMAGES = 5
"""Imagined in each class, since a few labels say little of the classes' shares."""
_MOST_REFERENCES = 1000


@dataclass(frozen=True)
class Labels:
    """A site's labelled images, with any others that it gave."""

    statistics: Statistics
    points: Points
    labels: Tensor
    groups: Tensor
    classes: int
    unlabelled: Points

    @property
    def folds(self) -> np.ndarray:
        """Each image's. A group stays whole, unless it is the only one."""
        units = np.unique(self.groups.numpy(), return_inverse=True)[1]
        units = units if units.any() else np.arange(len(units))
        # Dealt out class by class, so that every fold leaves each class as many as it can.
        class_of_unit = self.labels.numpy()[np.unique(units, return_index=True)[1]]
        return class_of_unit.argsort(kind="stable").argsort()[units] % _FOLDS

    def rule(self, chosen: np.ndarray | None = None) -> Rule:
        chosen = np.ones(len(self.labels), bool) if chosen is None else chosen
        given = self.points[chosen], self.labels[chosen]
        return fit_with_labels(self.statistics, *given, self.classes, self.unlabelled)

    def cross_validated(self) -> Tensor:
        """Each image's logits, by a rule that was not given its fold."""
        logits, folds = torch.zeros(len(self.labels), self.classes), self.folds
        for fold in np.unique(folds):
            logits[folds == fold] = self.rule(folds != fold)(self.points[folds == fold])
        return logits

    def calibration(self, cross_validated: Tensor, point: OperatingPoint) -> Calibration:
        counts = self.labels.bincount(minlength=self.classes).numpy() + _EVEN_IMAGES
        return Calibration.fit(cross_validated, self.labels, None, point, counts)


def with_site(first: Familiarity | None, images: SiteImages) -> Familiarity | None:
    """Familiar with the site as well as the sources."""
    images = images[np.arange(0, len(images), -(-len(images) // _MOST_REFERENCES))]
    if first is None:
        return Familiarity.fit(images.features[::2], images.features[1::2])
    added = F.normalize(images.features - first.centre, dim=1).half()
    widened = Familiarity(first.centre, torch.cat([first.references, added]), math.inf)
    units = images.groups if len(images.groups.unique()) > 1 else images.hashes
    own = F.pad(units[:, None] == units, (len(first.references), 0))
    limit = widened.distances(images.features, ignoring=own).quantile(1 - FALSE_ALARMS).item()
    return replace(widened, limit=max(first.limit, limit))
