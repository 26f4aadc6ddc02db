"""What adapting starts from: the model as it was trained, and what it has been given since."""

from dataclasses import dataclass
from pathlib import Path

import torch
import torch.nn.functional as F

from unseen.deep.backbones.adapters import Standardize
from unseen.deep.core import Network
from unseen.linear.calibration import Calibration
from unseen.model.adaptation.rule import guessed_members
from unseen.model.adaptation.site_images import SiteImages
from unseen.model.adaptation.statistics import Statistics
from unseen.model.corrected import CorrectedNetwork, uncorrected
from unseen.model.model import Model

_FOLDER = "first"
_LEAST_COSINE = 0.62
_FURTHEST = 1.4
_ANOTHER_SITE = 0.5


@dataclass(frozen=True)
class FirstModel:
    statistics: Statistics | None
    calibration: Calibration
    earlier: SiteImages | None

    @classmethod
    def load(cls, folder: Path, model: Model) -> "FirstModel":
        if not isinstance(model.network, CorrectedNetwork):
            return cls(Statistics.load(folder), model.calibration, None)
        kept = folder / _FOLDER
        return cls(Statistics.load(kept), Calibration.load(kept), SiteImages.load(folder))

    def save(self, folder: Path) -> None:
        self.calibration.save(folder / _FOLDER)
        if self.statistics:
            self.statistics.save(folder / _FOLDER)


@torch.no_grad()
def statistics_from_references(
    model: Model, first: FirstModel, site: SiteImages
) -> Statistics | None:
    """For a model that kept none: from the source images' directions that serve `unfamiliar`.

    Their lengths and labels were not stored, so they get a usual length and the model's labels.
    """
    network = uncorrected(model.network)
    near, standardize = first.calibration.familiarity, network.encoder.normalize
    if near is None or not (model.takes_features or type(network) is Network):
        return None
    if isinstance(standardize, Standardize):
        length = standardize.deviation.norm().item()
    else:
        length = (site.features - near.centre).norm(dim=1).mean().item()
    features = near.centre + length * near.references.float()
    logits = (network if model.takes_features else network.head)(features.to(model.device)).cpu()
    members = F.one_hot(logits.argmax(1), logits.shape[1]) + 1e-3 * guessed_members(logits)
    return Statistics.fit(features, logits, members, [slice(None)])


def statistics_from_site(site: SiteImages) -> Statistics:
    """The last resort: the site's own images stand in for the sources, as the model labels them."""
    members = guessed_members(site.logits - site.logits.mean(0))
    return Statistics.fit(site.features, site.logits, members, [slice(None)], rank=0)


def is_another_kind(statistics: Statistics, site: SiteImages) -> bool:
    """Whether the images are further from the sources than one site is from another."""
    mean = site.features.mean(0, keepdim=True)
    distance = statistics.whiten(mean).square().sum() / statistics.spread
    return bool(
        distance > _FURTHEST and F.cosine_similarity(mean, statistics.centre) < _LEAST_COSINE
    )


def is_another_site(statistics: Statistics, earlier: SiteImages, site: SiteImages) -> bool:
    """Whether their means differ by far more than chance and the mix of classes would make them."""
    if not len(site := site[site.labels < statistics.classes]):
        return False
    then, now = (
        statistics.off_the_classes(each.points(statistics).rows) for each in (earlier, site)
    )
    allowed = then.var(0).sum() * (_ANOTHER_SITE + 2 / len(then) + 2 / len(now))
    return bool((then.mean(0) - now.mean(0)).square().sum() > allowed)
