from dataclasses import dataclass

import torch.nn.functional as F

from unseen.deep.core import Family, LogUniform, Method, Need, Setup, Step, Terms, option, register
from unseen.deep.methods.parts.layers import adversarial_ramp, mlp, scale_gradient
from unseen.deep.methods.parts.texture import CODE_WIDTH, TextureCode


@register
class Adv(Method):
    """Trains features from which an adversary cannot recover the image's texture."""

    name = "adv"
    family = Family.ADVERSARY
    paper = (
        "Wang et al., Learning Robust Representations by Projecting Superficial Statistics Out, "
        "ICLR 2019"
    )
    needs = frozenset({Need.PIXELS})

    @dataclass(frozen=True)
    class Options:
        weight: float = option(0.1, "Strength of the reversed gradient", LogUniform(1e-3, 1))
        levels: int = option(16, "Grey levels of the co-occurrence matrix", least=2, most=256)
        width: int = option(256, "Adversary's hidden width", least=1)

    def build(self, setup: Setup) -> None:
        # Trained on the adversary's loss, the code would shrink to a constant.
        self.texture = TextureCode(self.options.levels).requires_grad_(False)
        self.adversary = mlp(setup.network.encoder.width, [self.options.width], CODE_WIDTH)

    def terms(self, step: Step) -> Terms:
        code = self.texture(step.batch.inputs)
        code = (code - code.mean(0)) / (code.var(0, correction=0).mean() + 1e-8).sqrt()
        weight = self.options.weight * adversarial_ramp(step.progress)
        features = scale_gradient(step.features, -weight)
        # Otherwise the encoder could raise a squared error without end by growing its features.
        guess = self.adversary(F.layer_norm(features, features.shape[1:]))
        return {"texture": F.mse_loss(guess, code)}
