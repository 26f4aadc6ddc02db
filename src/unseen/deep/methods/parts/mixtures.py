"""CausIRL's penalty: any two mixtures of the domains should have features that look alike."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from unseen.deep.core import Family, LogUniform, Method, Need, Step, Term, Terms, option


class MixtureAlignment(Method):
    family = Family.ALIGNMENT
    paper = (
        "Chevalley et al., Invariant Causal Mechanisms through Distribution Matching, "
        "arXiv 2206.11646"
    )
    needs = frozenset({Need.DOMAINS, Need.PAIRS})
    domainbed_names = {"mmd_gamma": "weight"}

    @dataclass(frozen=True)
    class Options:
        weight: float = option(1.0, "Weight of the penalty", LogUniform(0.1, 10))

    def distance(self, mixtures: Sequence[Tensor]) -> Tensor:
        raise NotImplementedError

    def terms(self, step: Step) -> Terms:
        pieces = step.batch.by_domain(step.features)
        halves = [rows.tensor_split([int(torch.randint(len(rows), ()))]) for rows in pieces]
        mixtures = [torch.cat(side) for side in zip(*halves, strict=True)]
        if min(map(len, mixtures)) < 2:
            return {}
        return {self.name: Term(self.distance(mixtures), self.options.weight)}
