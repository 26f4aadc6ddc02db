from dataclasses import dataclass
from typing import Literal

import torch
import torch.nn.functional as F
from torch import nn

from unseen.deep.core import Family, Method, Need, Setup, Step, Task, Term, Terms, option, register
from unseen.deep.losses.decorrelation import Decorrelation
from unseen.deep.losses.polarization import discrimination, disentangling
from unseen.support.errors import Unsuitable

DOMAIN_ENCODER = "domain"


def factor_encoder(factor: str) -> str:
    """The name of a factor's encoder. The prefix lets a factor be called "class" or "domain"."""
    return f"factor:{factor}"


@register
class Poem(Method):
    """Train an encoder per label (class, domain, factors) and push their features apart.

    Only the class encoder predicts, so the saved model costs what ERM's does.
    """

    name = "poem"
    any_target = True
    family = Family.FACTORS
    paper = (
        "Jo and Yoon, POEM: Polarization of Embeddings for Domain-Invariant Representations, "
        "AAAI 2023"
    )
    needs = frozenset({Need.DOMAINS})
    kept_for_analysis = True

    @dataclass(frozen=True)
    class Options:
        disentangling: bool = option(True, "Make the encoders' features orthogonal (Eq. 4)")
        discrimination: bool = option(True, "Make the encoders' features separable (Eq. 5)")
        gradient: Literal["paper", "released"] = option(
            "paper", "Eq. 8, or what the authors' released code descends"
        )
        trunk: str | None = option(None, "Last backbone stage that all encoders share")
        decorrelation: float = option(
            0.0, "Weight of a penalty on what the class features reveal of the others; try 0.2"
        )

    options: Options

    def check(self, task: Task) -> None:
        if self.options.decorrelation and not task.has_classes:
            raise Unsuitable(
                "poem.decorrelation works within classes. Set it to 0 for this target."
            )
        for factor, values in task.factors.items():
            if len(values) < 2:
                raise Unsuitable(
                    f"poem trains an encoder to tell the values of {factor!r} apart, and the "
                    "sources have only one. Leave that factor out."
                )

    def add_encoders(self, setup: Setup) -> None:
        task = setup.task
        self.outputs = {DOMAIN_ENCODER: len(task.domains)}
        self.outputs |= {factor_encoder(name): len(values) for name, values in task.factors.items()}
        self.encoders = nn.ModuleList(
            setup.add_encoder(name, self.options.trunk) for name in self.outputs
        )
        if not any(weight.requires_grad for weight in self.encoders.parameters()):
            way_out = "Share less with poem.trunk" if self.options.trunk else "Set width above 0"
            raise Unsuitable(f"poem's encoders have no weights of their own to train. {way_out}.")

    def build(self, setup: Setup) -> None:
        width = setup.network.encoder.width
        if any(setup.encoders[name].width != width for name in self.outputs):
            raise Unsuitable(
                "poem compares features of equal length, and another method in the recipe "
                "changes the class encoder's. Use them separately."
            )
        self.heads = nn.ModuleList(setup.new_head(count) for count in self.outputs.values())
        self.discriminator = nn.Linear(width, 1 + len(self.outputs))
        if self.options.decorrelation:
            others = width * len(self.outputs)
            self.decorrelation = Decorrelation(width, others, len(setup.task.classes))

    def terms(self, step: Step) -> Terms:
        batch = step.batch
        labels = {factor_encoder(name): values for name, values in batch.factors.items()}
        labels[DOMAIN_ENCODER] = batch.domains
        features = [step.features]
        terms = {}
        for name, head in zip(self.outputs, self.heads, strict=True):
            features.append(step.encoded(name).features)
            terms[f"{name}_task"] = Term(F.cross_entropy(head(features[-1]), labels[name]))

        # The values are means, which read well in a log. The weights restore Eq. 8's sums.
        count = len(features)
        released = self.options.gradient == "released"
        detached = [z.detach() for z in features]
        if self.options.disentangling:
            pairs = count * (count - 1) / (2 if released else 1)
            terms["disentangling"] = Term(disentangling(features), pairs)
        else:
            terms["disentangling"] = Term(disentangling(detached), 0.0)
        if self.options.discrimination:
            guesses = [self.discriminator(z) for z in (detached if released else features)]
            terms["discrimination"] = Term(discrimination(guesses), count)
        if weight := self.options.decorrelation:
            shared = self.decorrelation(features[0], torch.cat(features[1:], 1), batch.labels)
            terms["decorrelation"] = Term(shared, weight)
        return terms

    def loss_scale(self) -> float:
        # The released code back-propagates every term twice.
        return 2.0 if self.options.gradient == "released" else 1 / (1 + len(self.outputs))
