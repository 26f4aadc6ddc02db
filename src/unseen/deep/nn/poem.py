from torch import Tensor, nn

from unseen.deep.losses.decorrelation import Decorrelation
from unseen.deep.losses.polarization import poem
from unseen.support.errors import UserError


class Poem(nn.Module):
    """A class encoder and a domain encoder, with the heads that POEM's Eq. 8 trains them by.

    After training, its `classifier` is all that prediction needs.

    Args:
        class_encoder: Gives the features from which the class is predicted.
        domain_encoder: A separate module, whose features predict the domain.
        width: How many features each encoder gives for an input.
        classes: The number of classes.
        domains: The number of domains.
        decorrelation: The weight of `losses.Decorrelation`, which is not in the paper.

    Example:
        >>> poem = Poem(encoder, copy.deepcopy(encoder), width=64, classes=7, domains=3)
        >>> poem(images, labels, domains).backward()
    """

    def __init__(
        self,
        class_encoder: nn.Module,
        domain_encoder: nn.Module,
        *,
        width: int,
        classes: int,
        domains: int,
        decorrelation: float = 0.0,
    ) -> None:
        super().__init__()
        if class_encoder is domain_encoder:
            raise UserError("Poem needs two encoders, and was given one twice. Copy it first.")
        self.width, self.decorrelation_weight = width, decorrelation
        self.classifier = nn.Sequential(class_encoder, nn.Linear(width, classes))
        self.domain_classifier = nn.Sequential(domain_encoder, nn.Linear(width, domains))
        self.discriminator = nn.Linear(width, 2)
        if decorrelation:
            self.decorrelation = Decorrelation(width, width, classes)

    def forward(
        self, inputs: Tensor, labels: Tensor | None = None, domains: Tensor | None = None
    ) -> Tensor:
        """Class logits or, given labels and domains that count from 0, the loss."""
        if labels is None and domains is None:
            return self.classifier(inputs)
        if labels is None or domains is None:
            raise UserError("Poem's loss needs both the labels and the domains.")
        pairs = (self.classifier, self.domain_classifier)
        features = [encoder(inputs) for encoder, _ in pairs]
        if any(z.shape != (len(inputs), self.width) for z in features):
            raise UserError(
                f"Poem's encoders must each give {self.width} features for an input, and gave "
                f"{tuple(features[0].shape)} and {tuple(features[1].shape)}."
            )
        logits = [head(z) for (_, head), z in zip(pairs, features, strict=True)]
        guesses = [self.discriminator(z) for z in features]
        loss = poem(features, logits, [labels, domains], guesses)
        if self.decorrelation_weight:  # halved, as are Eq. 8's terms
            loss = loss + self.decorrelation_weight / 2 * self.decorrelation(*features, labels)
        return loss
