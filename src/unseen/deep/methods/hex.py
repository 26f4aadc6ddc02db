from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unseen.deep.core import Family, Method, Need, Setup, Step, Task, option, register
from unseen.deep.methods.parts.layers import require_plain_head
from unseen.deep.methods.parts.texture import CODE_WIDTH, TextureCode
from unseen.support.errors import Unsuitable


@register
class Hex(Method):
    """Trains on what is left of the logits once all that texture explains is projected out."""

    name = "hex"
    family = Family.FEATURES
    paper = (
        "Wang et al., Learning Robust Representations by Projecting Superficial Statistics Out, "
        "ICLR 2019"
    )
    needs = frozenset({Need.PIXELS})

    @dataclass(frozen=True)
    class Options:
        warmup: float = option(0.25, "Fraction of the run before the projection starts", most=1)
        levels: int = option(16, "Grey levels of the co-occurrence matrix", least=2, most=256)
        ridge: float = option(1e-3, "Ridge of the projection, relative to scale", least=1e-6)

    def check(self, task: Task) -> None:
        settings = task.settings
        rows = settings.batch_size
        if settings.sampling != "pooled":
            rows *= min(len(task.domains), settings.domains_per_step)
        rank = min(len(task.classes), CODE_WIDTH + 1)
        if rows <= rank:
            raise Unsuitable(
                f"hex projects {rank} directions out of each batch, which leaves nothing of a "
                f"batch of {rows} images. Raise batch_size until a step has well over {rank}."
            )

    def build(self, setup: Setup) -> None:
        require_plain_head(setup, self.name)
        self.texture = TextureCode(self.options.levels)
        # The columns that the one shared head has for the texture code.
        self.texture_head = nn.Linear(CODE_WIDTH, len(setup.task.classes), bias=False)

    def task_loss(self, step: Step) -> Tensor:
        from_texture = self.texture_head(F.normalize(self.texture(step.batch.inputs), dim=0))
        logits = step.logits + from_texture
        if step.progress >= self.options.warmup:
            bias = step.network.head(torch.zeros_like(step.features[:1]))
            logits = unexplained(logits, from_texture + bias, self.options.ridge)
        return F.cross_entropy(logits, step.batch.labels)


def unexplained(targets: Tensor, predictors: Tensor, ridge: float) -> Tensor:
    """The residuals of a ridge regression across the batch, which exist at any rank."""
    gram = predictors.T @ predictors
    damping = ridge * gram.diagonal().mean().detach() + 1e-12
    damped = gram + damping * torch.eye(len(gram), device=gram.device)
    # Unlike `solve`, this does not wait for the device in order to check for singularity.
    coefficients = torch.linalg.solve_ex(damped, predictors.T @ targets).result
    return targets - predictors @ coefficients
