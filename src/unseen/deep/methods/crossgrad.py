from dataclasses import dataclass, replace
from importlib import import_module

import torch
import torch.nn.functional as F
from torch import Tensor

from unseen.deep.core import Batch, Family, Method, Need, Setup, Step, Term, Terms, option, register

_GRADIENT_LIMIT = 0.1


@register
class CrossGrad(Method):
    """Also trains on images nudged in the direction that changes their apparent domain."""

    name = "crossgrad"
    family = Family.IMAGES
    paper = "Shankar et al., Generalizing Across Domains via Cross-Gradient Training, ICLR 2018"
    needs = frozenset({Need.DOMAINS, Need.ONE_PROCESS})
    alters_any_inputs = True

    @dataclass(frozen=True)
    class Options:
        epsilon: float = option(1.0, "Size of the nudge, as a multiple of the clipped gradient")
        alpha: float = option(0.5, "Share of the loss that nudged images carry", most=1)

    def build(self, setup: Setup) -> None:
        if setup.task.settings.compile:
            # Compiled backward passes overwrite what they saved, and this graph is used twice.
            import_module("torch._functorch.config").donated_buffer = False  # type: ignore[attr-defined]
        self.domain_encoder = setup.new_encoder()
        self.domain_head = setup.new_head(len(setup.task.domains))

    def alter_batch(self, batch: Batch) -> Batch:
        # The shared forward pass then also yields the gradient with respect to the images.
        return replace(batch, inputs=batch.inputs.detach().requires_grad_())

    def task_loss(self, step: Step) -> Tensor:
        return (1 - self.options.alpha) * F.cross_entropy(step.logits, step.batch.labels)

    def terms(self, step: Step) -> Terms:
        batch, alpha = step.batch, self.options.alpha
        domain_loss = self._domain_loss(step, batch.inputs)
        other_domain = self.nudged(batch.inputs, domain_loss)
        other_class = self.nudged(batch.inputs, F.cross_entropy(step.logits, batch.labels))
        logits = step.network.classify(step.encode(other_domain), batch)
        return {
            "task_nudged": Term(F.cross_entropy(logits, batch.labels), alpha),
            "domain": Term(domain_loss, 1 - alpha),
            "domain_nudged": Term(self._domain_loss(step, other_class), alpha),
        }

    def nudged(self, inputs: Tensor, loss: Tensor) -> Tensor:
        """The inputs, moved so as to raise `loss`."""
        (gradient,) = torch.autograd.grad(loss, inputs, retain_graph=True)
        nudge = gradient.clamp(-_GRADIENT_LIMIT, _GRADIENT_LIMIT)
        return inputs.detach() + self.options.epsilon * nudge

    def _domain_loss(self, step: Step, inputs: Tensor) -> Tensor:
        with step.autocast():
            features = self.domain_encoder(inputs)
        return F.cross_entropy(self.domain_head(features.float()), step.batch.domains)
