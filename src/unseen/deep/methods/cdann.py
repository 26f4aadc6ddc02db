from torch import Tensor, nn

from unseen.deep.core import Batch, Setup, register
from unseen.deep.methods.parts.adversary import DomainAdversary
from unseen.deep.methods.parts.rows import class_counts


@register
class Cdann(DomainAdversary):
    """Hides the domain within each class, from a discriminator that is told the class."""

    name = "cdann"
    paper = (
        "Li et al., Deep Domain Generalization via Conditional Invariant Adversarial Networks, "
        "ECCV 2018"
    )
    domainbed_name = "CDANN"

    def build(self, setup: Setup) -> None:
        super().build(setup)
        self.class_embedding = nn.Embedding(len(setup.task.classes), setup.network.encoder.width)

    def shown(self, features: Tensor, batch: Batch) -> Tensor:
        return features + self.class_embedding(batch.labels)

    def average(self, losses: Tensor, batch: Batch) -> Tensor:
        return (losses / class_counts(batch.labels)).sum() / self.class_embedding.num_embeddings
