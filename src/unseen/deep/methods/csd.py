from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import nn

from unseen.deep.core import Family, Method, Need, Setup, Step, Term, Terms, option, register
from unseen.deep.methods.parts.layers import last_linear, require_plain_head


@register
class Csd(Method):
    """Splits the head into a common part, which predicts, and low-rank domain-specific parts."""

    name = "csd"
    family = Family.FEATURES
    paper = (
        "Piratla et al., Efficient Domain Generalization via Common-Specific Low-Rank "
        "Decomposition, ICML 2020"
    )
    needs = frozenset({Need.DOMAINS})

    @dataclass(frozen=True)
    class Options:
        rank: int = option(2, "Weight matrices, the common one included", least=2)
        specific_weight: float = option(1.0, "Weight of the domain-specific heads' loss")
        orthogonality_weight: float = option(1.0, "Weight of the orthonormality penalty")

    def build(self, setup: Setup) -> None:
        require_plain_head(setup, self.name)
        task, count = setup.task, self.options.rank - 1
        self.specific = nn.ModuleList(setup.new_head(len(task.classes)) for _ in range(count))
        self.common_share = nn.Parameter(torch.tensor(0.1))
        self.domain_shares = nn.Parameter(torch.randn(len(task.domains), count) * 1e-4)

    def terms(self, step: Step) -> Terms:
        # Logits are linear in the weights, so mixing the heads' outputs mixes their matrices.
        specific = torch.stack([head(step.features) for head in self.specific], dim=1)
        shares = self.domain_shares.tanh()[step.batch.domains]
        logits = self.common_share.tanh() * step.logits + (shares[:, :, None] * specific).sum(1)

        heads = [step.network.head, *self.specific]
        by_class = torch.stack([last_linear(head).weight for head in heads], dim=1)
        gram = by_class @ by_class.transpose(1, 2)
        overlap = (gram - torch.eye(len(heads), device=gram.device)).square().mean()
        return {
            "specific": Term(
                F.cross_entropy(logits, step.batch.labels), self.options.specific_weight
            ),
            "orthogonality": Term(overlap, self.options.orthogonality_weight),
        }
