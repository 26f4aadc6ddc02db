from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unseen.deep.core import Family, LogUniform, Need, Setup, Step, Term, Terms, option, register
from unseen.deep.methods.parts.warmup import WarmedUpPenalty, WarmupOptions

_FITTING_STEPS = 30
_FITTING_LR = 0.1
_SERIES_TERMS = 10
_SERIES_LIMIT = 10


@register
class Trm(WarmedUpPenalty):
    """Learns features on which each domain's own best head also works in the other domains."""

    name = "trm"
    family = Family.RISK
    paper = (
        "Xu and Jaakkola, Learning Representations that Support Robust Transfer of Predictors, "
        "arXiv 2110.09940"
    )
    needs = frozenset({Need.DOMAINS})
    preset_options = {"domainbed": {"warmup_steps": 200}}
    domainbed_name = "TRM"
    domainbed_names = {"cos_lambda": "match_weight", "iters": "warmup_steps", "groupdro_eta": "eta"}

    @dataclass(frozen=True)
    class Options(WarmupOptions):
        match_weight: float = option(1e-4, "Weight of the gradients' match", LogUniform(1e-5, 1))
        eta: float = option(0.01, "Step size of the other domains' weights", LogUniform(1e-3, 0.1))

    def build(self, setup: Setup) -> None:
        task, width = setup.task, setup.network.encoder.width
        shape = (len(task.domains), len(task.classes), width + 1)
        self.heads = nn.Buffer(torch.empty(shape).uniform_(-(width**-0.5), width**-0.5))
        self.log_weights = nn.Buffer(torch.zeros(len(task.domains), len(task.domains)))

    def resets_optimizer(self, step: Step) -> bool:
        return False

    def terms(self, step: Step) -> Terms:
        batch = step.batch
        if not self.is_warm(step) or len(batch.present) < 2:
            return {}
        inputs = F.pad(step.features, (0, 1), value=1.0)  # a head's last column is its bias
        targets = F.one_hot(batch.labels, self.heads.shape[1]).to(inputs.dtype)
        pieces = zip(batch.by_domain(inputs), batch.by_domain(targets), strict=True)
        examples = dict(zip(batch.present, pieces, strict=True))
        transfers, matches = zip(*(self._from(own, examples) for own in examples), strict=True)
        return {
            "transfer": torch.stack(transfers).mean(),
            "match": Term(torch.stack(matches).mean(), -self.options.match_weight),
        }

    def _from(self, own: int, examples: dict[int, tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
        """The risk elsewhere of one domain's head, and how the head's refitting would change it."""
        others = [domain for domain in examples if domain != own]
        with torch.no_grad():
            head = self.heads[own].clone()
            for _ in range(_FITTING_STEPS):
                head -= _FITTING_LR * _gradient(head, *examples[own])
            self.heads[own] = head
        weights = torch.stack([self.log_weights[own, domain] for domain in others]).softmax(0)
        risks = [F.cross_entropy(examples[d][0] @ head.T, examples[d][1]) for d in others]
        weighted = weights * torch.stack(risks)
        with torch.no_grad():
            for domain, risk in zip(others, weighted, strict=True):
                self.log_weights[own, domain] += self.options.eta * risk
            elsewhere = torch.stack([_gradient(head, *examples[d]) for d in others], -1) @ weights
            direction = _inverse_hessian_times(elsewhere[:, :-1], head, examples[own][0])
        return weighted.sum(), (direction * _gradient(head, *examples[own])[:, :-1]).sum()


def _gradient(head: Tensor, inputs: Tensor, targets: Tensor) -> Tensor:
    """Of the mean cross-entropy, for a linear head."""
    return ((inputs @ head.T).softmax(1) - targets).T @ inputs / len(inputs)


def _inverse_hessian_times(vector: Tensor, head: Tensor, inputs: Tensor) -> Tensor:
    """The Neumann series Σ (I − H)ⁿ v in the head's weights, cut short once it diverges."""
    probabilities, features = (inputs @ head.T).softmax(1), inputs[:, :-1]
    total = term = vector
    for _ in range(_SERIES_TERMS):
        change = probabilities * (features @ term.T)
        product = (change - probabilities * change.sum(1, keepdim=True)).T @ features / len(inputs)
        term = (term - product) * (total.abs().max() <= _SERIES_LIMIT)
        total = total + term
    return total
