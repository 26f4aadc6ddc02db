import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.func import functional_call

from unseen.deep.core import Family, Method, Need, Setup, Sources, Step, Terms, option, register
from unseen.deep.methods.parts.layers import descend, last_linear, require_plain_head
from unseen.support.seeds import derive_seed

Examples = tuple[Tensor, Tensor]
"""One domain's features and labels."""


@register
class MetaReg(Method):
    """Learns which head weights hurt across domains, then trains anew with those penalised."""

    name = "metareg"
    family = Family.GRADIENTS
    paper = (
        "Balaji et al., MetaReg: Towards Domain Generalization using Meta-Regularization, "
        "NeurIPS 2018"
    )
    needs = frozenset({Need.DOMAINS, Need.ONE_PROCESS})

    @dataclass(frozen=True)
    class Options:
        length: float = option(0.5, "Length of the first phase, as a fraction of the run's steps")
        inner_steps: int = option(3, "Regularised steps before each meta-update", least=1)
        inner_lr: float = option(0.01, "Size of those steps")
        meta_lr: float = option(1e-5, "Adam's learning rate for the regulariser")

    def build(self, setup: Setup) -> None:
        require_plain_head(setup, self.name)
        self.setup = setup
        self.strengths = nn.Buffer(torch.zeros_like(last_linear(setup.network.head).weight))

    def prepare(self, sources: Sources) -> None:
        self.strengths.copy_(self._learn_strengths(sources))

    def terms(self, step: Step) -> Terms:
        return {"metareg": (self.strengths * last_linear(step.network.head).weight.abs()).sum()}

    def _learn_strengths(self, sources: Sources) -> Tensor:
        """Train a throwaway encoder with a head per domain, and the regulariser alongside."""
        setup, task = self.setup, self.setup.task
        encoder = setup.new_encoder()
        heads = nn.ModuleList(setup.new_head(len(task.classes)) for _ in task.domains)
        model = nn.ModuleList([encoder, heads]).to(sources.device).train()
        optimizer = torch.optim.Adam(model.parameters(), task.settings.lr)
        strengths = torch.zeros_like(self.strengths, requires_grad=True)
        meta_optimizer = torch.optim.Adam([strengths], self.options.meta_lr)

        steps = math.ceil(self.options.length * task.settings.steps)
        with sources.progress("Learning MetaReg's regulariser", steps) as advance:
            for index in range(steps):
                batch = sources.batch(derive_seed(self.name, sources.seed, index))
                features = batch.by_domain(encoder(batch.inputs))
                examples = list(zip(features, batch.by_domain(batch.labels), strict=True))
                risks = [
                    F.cross_entropy(heads[domain](rows), labels)
                    for domain, (rows, labels) in zip(batch.present, examples, strict=True)
                ]
                descend(optimizer, [torch.stack(risks).mean()])
                if len(examples) > 1:
                    a, b = torch.randperm(len(examples))[:2].tolist()
                    head = heads[batch.present[a]]
                    loss = self.meta_loss(head, strengths, examples[a], examples[b])
                    descend(meta_optimizer, [loss])
                    strengths.detach().clamp_(min=0)
                advance(1)
        return strengths.detach()

    def meta_loss(
        self, head: nn.Module, strengths: Tensor, own: Examples, other: Examples
    ) -> Tensor:
        """The risk on another domain after regularised steps on the head's own.

        The steps stay in the graph: they are the only path from that risk to `strengths`.
        """
        start = last_linear(head).weight
        fixed = {name: parameter.detach() for name, parameter in head.named_parameters()}
        adapted = next(name for name, parameter in head.named_parameters() if parameter is start)

        def risk(weight: Tensor, examples: Examples) -> Tensor:
            logits = functional_call(head, fixed | {adapted: weight}, examples[0].detach())
            return F.cross_entropy(logits, examples[1])

        weight = start.detach().requires_grad_()
        for _ in range(self.options.inner_steps):
            loss = risk(weight, own) + (strengths * weight.abs()).sum()
            (gradient,) = torch.autograd.grad(loss, weight, create_graph=True)
            weight = weight - self.options.inner_lr * gradient
        return risk(weight, other)
