from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from unseen.deep.core import Family, Method, Step, Uniform, option, register


@register
class Rsc(Method):
    """Mutes the features that the model relies on most, so that it learns others too."""

    name = "rsc"
    family = Family.FEATURES
    paper = "Huang et al., Self-Challenging Improves Cross-Domain Generalization, ECCV 2020"
    domainbed_name = "RSC"
    domainbed_names = {
        "rsc_f_drop_factor": "feature_share",
        "rsc_b_drop_factor": "batch_share",
    }

    @dataclass(frozen=True)
    class Options:
        feature_share: float = option(1 / 3, "Share of features muted", Uniform(0, 0.5), most=1)
        batch_share: float = option(1 / 3, "Share of images challenged", Uniform(0, 0.5), most=1)

    def task_loss(self, step: Step) -> Tensor:
        logits = step.network.classify(step.features * self.kept(step), step.batch)
        return F.cross_entropy(logits, step.batch.labels)

    def kept(self, step: Step) -> Tensor:
        """For each image and feature, whether it escapes muting."""
        batch, labels = step.batch, step.batch.labels[:, None]
        features = step.features.detach().requires_grad_()
        logits = step.network.classify(features, batch)
        (reliance,) = torch.autograd.grad(logits.gather(1, labels).sum(), features)
        with torch.no_grad():
            muted = _largest(reliance, self.options.feature_share)
            challenged = step.network.classify(features * ~muted, batch)
            harm = (logits.softmax(1) - challenged.softmax(1)).gather(1, labels)[:, 0]
            return ~(muted & _largest(harm, self.options.batch_share)[:, None])


def _largest(values: Tensor, share: float) -> Tensor:
    """Marks that share of each row, by rank: a quantile would also take every tie."""
    top = values.topk(round(share * values.shape[-1])).indices
    return torch.zeros_like(values, dtype=torch.bool).scatter_(-1, top, True)
