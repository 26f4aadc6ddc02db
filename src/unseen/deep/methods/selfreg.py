from dataclasses import dataclass

import torch.nn.functional as F
from torch import Tensor, nn

from unseen.deep.core import Family, Method, Setup, Step, Task, Terms, option, register
from unseen.deep.methods.parts.rows import beta_draws, class_partners
from unseen.support.errors import Unsuitable

_RESNET_50_WIDTH = 2048


@register
class SelfReg(Method):
    """Pulls each image's logits and features towards those of others of its class."""

    name = "selfreg"
    family = Family.ALIGNMENT
    paper = (
        "Kim et al., SelfReg: Self-supervised Contrastive Regularization for Domain "
        "Generalization, ICCV 2021"
    )
    domainbed_name = "SelfReg"

    @dataclass(frozen=True)
    class Options:
        feature_weight: float = option(0.3, "Weight of the features' distance; the logits' has 1")

    def check(self, task: Task) -> None:
        if task.settings.batch_size < 2:
            raise Unsuitable("selfreg compares images in a batch. Set batch_size to 2 or more.")

    def build(self, setup: Setup) -> None:
        width = setup.network.encoder.width
        hidden = width if width == _RESNET_50_WIDTH else 2 * width
        self.projection = nn.Sequential(
            *(nn.Linear(width, hidden), nn.BatchNorm1d(hidden), nn.ReLU()),
            *(nn.Linear(hidden, hidden), nn.BatchNorm1d(hidden), nn.ReLU()),
            *(nn.Linear(hidden, width), nn.BatchNorm1d(width)),
        )

    def terms(self, step: Step) -> Terms:
        labels = step.batch.labels
        share = beta_draws(0.5, 1, labels.device)[0]
        first, second = class_partners(labels), class_partners(labels)

        def distance(own: Tensor, targets: Tensor) -> Tensor:
            single, blend = targets[first], targets[second].lerp(targets[first], share)
            return F.mse_loss(own, blend).lerp(F.mse_loss(own, single), share)

        of_features = distance(step.features, self.projection(step.features))
        both = distance(step.logits, step.logits) + self.options.feature_weight * of_features
        # It fades with the task's loss, or it would collapse the features once that is small.
        return {"selfreg": F.cross_entropy(step.logits, labels).detach().clamp(max=1) * both}
