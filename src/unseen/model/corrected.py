"""The network of an adapted model: the first one, unchanged, and a linear layer after it."""

from torch import Tensor, nn

from unseen.deep.core import Network


class Correction(nn.Module):
    """New logits from the features and the first logits."""

    centre: Tensor
    weight: Tensor
    mixing: Tensor
    bias: Tensor

    def __init__(self, centre: Tensor, weight: Tensor, mixing: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.register_buffer("centre", centre)
        self.register_buffer("weight", weight)
        self.register_buffer("mixing", mixing)
        self.register_buffer("bias", bias)

    def forward(self, features: Tensor, logits: Tensor) -> Tensor:
        return (features - self.centre) @ self.weight.T + logits @ self.mixing.T + self.bias


class CorrectedNetwork(Network):
    def __init__(self, first: Network, correction: Correction, takes_features: bool) -> None:
        super().__init__(first.encoder, correction)
        self.first = first
        self.takes_features = takes_features
        self.uses_other_images = first.uses_other_images

    def forward(self, inputs: Tensor) -> Tensor:
        return read_out(self, inputs, self.takes_features)[1]

    def embed(self, inputs: Tensor) -> Tensor:
        return self.first.embed(inputs)


def uncorrected(network: Network) -> Network:
    return network.first if isinstance(network, CorrectedNetwork) else network


def read_out(network: Network, inputs: Tensor, takes_features: bool) -> tuple[Tensor, Tensor]:
    """The features that describe each image, and its logits, in one pass where that will do.

    Frozen features keep more of an image than an adapter does, so they are their own description.
    """
    if isinstance(network, CorrectedNetwork):
        features, logits = read_out(network.first, inputs, takes_features)
        return features, network.head(features, logits)
    if takes_features:
        return inputs, network(inputs)
    features = network.embed(inputs)
    return features, network.head(features) if type(network) is Network else network(inputs)
