"""Masking each weight's gradient by how well the domains agree on it."""

from collections.abc import Callable

from torch import Tensor

from unseen.deep.core import Family, Method, Need, Step


class MaskedGradients(Method):
    family = Family.GRADIENTS
    needs = frozenset({Need.DOMAINS, Need.ONE_PROCESS})

    def mask(self, agreement: Tensor, gradients: Tensor) -> Tensor:
        """From 0 to 1 for each entry. `agreement` is the size of the domains' mean sign."""
        raise NotImplementedError

    def gradients(self, step: Step, objective: Callable[[Step], Tensor]) -> None:
        weights = step.network.trained_weights()
        for weight, gradients in zip(weights, step.domain_gradients(objective), strict=True):
            mask = self.mask(gradients.sign().mean(0).abs(), gradients)
            # Rescaled, so that a layer with few open entries does not learn more slowly.
            weight.grad = mask * gradients.mean(0) / (mask.mean() + 1e-10)
