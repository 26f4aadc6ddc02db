"""DIR's Eq. 13: an image and its translation to another source domain get the same features."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from unseen.deep.core import (
    Batch,
    Family,
    Group,
    LogUniform,
    Method,
    Need,
    Setup,
    Sources,
    Step,
    Term,
    Terms,
    option,
)
from unseen.deep.losses import invariance
from unseen.deep.methods.translators.findings import record_findings, warn_of_label_shift
from unseen.deep.methods.translators.translator import InvertibleTranslator, Translate, Translator
from unseen.support.errors import UserError


class Dir(Method):
    """DIR with any translator: subclass it, and give it a `name` and `new_translator`."""

    paper = (
        "Nguyen, Tran, Gal and Baydin, Domain Invariant Representation Learning with Domain "
        "Density Transformations, NeurIPS 2021"
    )
    family = Family.TRANSLATION
    any_target = True
    needs = frozenset({Need.PIXELS, Need.DOMAINS})

    @dataclass(frozen=True)
    class Options:
        weight: float = option(1.0, "Weight of the penalty", LogUniform(0.1, 10))
        reduction: Literal["mean", "sum"] = option(
            "mean", "Over features: the authors' code takes the mean, Eq. 13 the sum"
        )
        destinations: Literal["uniform", "shared", "permuted"] = option(
            "uniform", "Drawn for each image, once for the batch, or the batch's domains shuffled"
        )
        classify: bool = option(False, "Also give the translations a classification loss")

    def new_translator(self, setup: Setup) -> Translate:
        """A `Translator`, which is then fitted on the sources, or a plain function."""
        raise NotImplementedError

    def build(self, setup: Setup) -> None:
        self.task = setup.task
        self.translator = self.new_translator(setup)

    def parameter_groups(self) -> Sequence[Group]:
        return ()

    def prepare(self, sources: Sources) -> None:
        warn_of_label_shift(sources, self.task)
        fitted = self.translator.fit(sources) if isinstance(self.translator, Translator) else {}
        record_findings(self.name, self.translate, sources, self.task, fitted)

    def terms(self, step: Step) -> Terms:
        # Two dropout masks would set even identical features apart.
        original = step.features_before_dropout
        translated = step.encode(self.translated_view(step.batch), dropout=False)
        penalty = invariance.dir(original, translated, self.options.reduction)
        return {self.name: Term(penalty, self.options.weight), **self.view_terms(step, translated)}

    def view_terms(self, step: Step, translated: Tensor) -> Terms:
        """Further terms on the translations' features. Eq. 13 has none."""
        if not self.options.classify:
            return {}
        logits = step.network.classify(step.network.encoder.dropout(translated), step.batch)
        return {f"{self.name}.classify": step.losses(logits).mean()}

    def translated_view(self, batch: Batch) -> Tensor:
        return self.translate(batch.inputs, batch.domains, self.draw_destinations(batch))

    def draw_destinations(self, batch: Batch) -> Tensor:
        device = batch.domains.device
        if self.options.destinations == "permuted":
            return batch.domains[torch.rand(len(batch), device=device).argsort()]
        draws = len(batch) if self.options.destinations == "uniform" else 1
        return torch.randint(len(self.task.domains), (draws,), device=device).expand(len(batch))

    @torch.no_grad()
    def translate(self, inputs: Tensor, *route: Tensor) -> Tensor:
        """The translator's output as the encoder may see it: without gradient, and in range."""
        # A copy, as a user's function may write into what it is given.
        translated = self.translator(inputs.clone(), *route)
        if not isinstance(translated, Tensor) or translated.shape != inputs.shape:
            got = tuple(translated.shape) if isinstance(translated, Tensor) else type(translated)
            raise UserError(
                f"The translator of {self.name} must return a tensor of its input's shape, "
                f"{tuple(inputs.shape)}, and returned {got}."
            )
        translated = translated.to(inputs)
        return translated.clamp(0, 1) if self.task.inputs == "pixels" else translated


class InvertibleDir(Dir):
    """DIR with an `InvertibleTranslator`, which can also go where no source domain is."""

    translator: InvertibleTranslator

    @dataclass(frozen=True)
    class Options(Dir.Options):
        extrapolate: float = option(
            0.0, "Land at 1 ± this times the destination's distance from the centre", most=3
        )

    def translated_view(self, batch: Batch) -> Tensor:
        if not self.options.extrapolate:
            return super().translated_view(batch)
        destinations = self.draw_destinations(batch)
        spread = self.options.extrapolate
        reach = batch.inputs.new_empty(len(batch)).uniform_(1 - spread, 1 + spread)
        return self.translate(batch.inputs, batch.domains, destinations, reach)
