"""The part of a run that predicts, and so the part that is averaged and saved."""

from torch import Tensor, nn

from unseen.deep.backbones.encoder import Encoded, Encoder
from unseen.deep.core.batch import Batch


class Network(nn.Module):
    """An encoder and a head. A method that predicts differently supplies a subclass."""

    uses_other_images = False
    """Whether an image's prediction depends on the rest of its batch."""

    def __init__(self, encoder: Encoder, head: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder
        self.head = head

    def forward(self, inputs: Tensor) -> Tensor:
        """Logits for inputs from a domain that may never have been seen."""
        return self.head(self.encoder(inputs))

    def trained_weights(self) -> list[nn.Parameter]:
        return [weight for weight in self.parameters() if weight.requires_grad]

    def validate(self, inputs: Tensor, domain: int) -> Tensor:
        """Logits for validation inputs from one source domain."""
        return self(inputs)

    def embed(self, inputs: Tensor) -> Tensor:
        """Features at prediction time, for analyses and for spotting unfamiliar images."""
        return self.encoder(inputs)

    def present(self, inputs: Tensor, batch: Batch) -> Tensor:
        """What the encoder is given in training, for inputs whose rows follow `batch`."""
        return inputs

    def training_logits(self, encoded: Encoded, batch: Batch) -> Tensor:
        """Logits for a step's shared pass. Override it to read more than the features."""
        return self.classify(encoded.features, batch)

    def classify(self, features: Tensor, batch: Batch) -> Tensor:
        """Logits in training, for features whose rows follow `batch`."""
        return self.head(features)
