from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unseen.deep.core import (
    Batch,
    Family,
    Group,
    Method,
    Need,
    Phase,
    Setup,
    Sources,
    Step,
    Terms,
    option,
    register,
)
from unseen.deep.methods.parts.layers import mlp, scale_gradient
from unseen.deep.methods.parts.rows import class_counts

_WARMUP_FACTOR = 0.01
_SHORT_RUNS = {"hidden": (128, 64), "classifier_lr_scale": 1.0}


@register
class Dger(Method):
    """Hides the domain, and makes each domain's own classifier work on the others."""

    name = "dger"
    family = Family.ADVERSARY
    paper = "Zhao et al., Domain Generalization via Entropy Regularization, NeurIPS 2020"
    needs = frozenset({Need.DOMAINS})
    preset_options = {"scratch": _SHORT_RUNS, "quick": _SHORT_RUNS}

    @dataclass(frozen=True)
    class Options:
        domain_weight: float = option(0.1, "Strength of the discriminator's reversed gradient")
        entropy_weight: float = option(0.001, "Strength of the entropy heads' reversed gradient")
        transfer_weight: float = option(0.05, "Strength of the stabilising heads' gradient")
        warmup: float = option(0.1, "Fraction of the run with these at a hundredth", most=1)
        hidden: tuple[int, ...] = option((1024, 256), "Hidden widths of every extra head")
        classifier_lr_scale: float = option(0.1, "Per-domain heads' share of the learning rate")

    def build(self, setup: Setup) -> None:
        def head(outputs: Sequence[str]) -> nn.Module:
            return mlp(setup.network.encoder.width, self.options.hidden, len(outputs))

        task = setup.task
        self.discriminator = head(task.domains)
        self.stabilisers = nn.ModuleList(head(task.classes) for _ in task.domains)
        self.entropy_heads = nn.ModuleList(head(task.classes) for _ in task.domains)
        self.domain_weights = nn.Buffer(torch.ones(len(task.domains)))

    def prepare(self, sources: Sources) -> None:
        sizes = np.bincount(sources.domains, minlength=len(self.domain_weights))
        self.domain_weights.copy_(torch.from_numpy(1 / sizes.clip(min=1)))

    def phases(self) -> Sequence[Phase]:
        parameters = list(self.stabilisers.parameters())
        return [Phase(parameters, self._fit_stabilisers, lr_scale=self.options.classifier_lr_scale)]

    def parameter_groups(self) -> Sequence[Group]:
        return [
            Group(list(self.discriminator.parameters())),
            Group(list(self.entropy_heads.parameters()), self.options.classifier_lr_scale),
        ]

    def terms(self, step: Step) -> Terms:
        options, batch = self.options, step.batch
        factor = _WARMUP_FACTOR if step.progress < options.warmup else 1.0

        def features(weight: float) -> Tensor:
            return scale_gradient(step.features, weight * factor)

        guesses = self.discriminator(features(-options.domain_weight))
        terms = {
            "domain": F.cross_entropy(guesses, batch.domains, self.domain_weights),
            "entropy": _on_own_domain(self.entropy_heads, features(-options.entropy_weight), batch),
        }
        if len(batch.present) > 1:
            terms["transfer"] = self._on_other_domains(features(options.transfer_weight), batch)
        return terms

    def _fit_stabilisers(self, step: Step) -> Terms:
        return {"stabilisers": _on_own_domain(self.stabilisers, step.features.detach(), step.batch)}

    def _on_other_domains(self, features: Tensor, batch: Batch) -> Tensor:
        def others(rows: Tensor, position: int) -> Tensor:
            pieces = batch.by_domain(rows)
            return torch.cat(pieces[:position] + pieces[position + 1 :])

        losses = [
            _balanced_loss(
                self.stabilisers[domain](others(features, position)), others(batch.labels, position)
            )
            for position, domain in enumerate(batch.present)
        ]
        return torch.stack(losses).mean()


def _on_own_domain(heads: nn.ModuleList, features: Tensor, batch: Batch) -> Tensor:
    pieces = zip(
        batch.present, batch.by_domain(features), batch.by_domain(batch.labels), strict=True
    )
    losses = [_balanced_loss(heads[domain](rows), labels) for domain, rows, labels in pieces]
    return torch.stack(losses).mean()


def _balanced_loss(logits: Tensor, labels: Tensor) -> Tensor:
    weights = 1 / class_counts(labels)
    return (F.cross_entropy(logits, labels, reduction="none") * weights).sum() / weights.sum()
