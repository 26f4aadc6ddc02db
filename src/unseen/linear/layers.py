"""The two linear maps that a model stores: its head, and a correction for one site."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Linear:
    weight: np.ndarray
    """Classes × features."""
    bias: np.ndarray

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return features @ self.weight.T + self.bias

    def in_float32(self, has_classes: bool = True) -> "Linear":
        """As it is stored. What all classes share decides nothing, and would cost precision."""
        weight, bias = (each - each.mean(0) * has_classes for each in (self.weight, self.bias))
        return Linear(weight.astype(np.float32), bias.astype(np.float32))


@dataclass(frozen=True)
class Correction:
    """An adapted model's logits, from the features and the logits of the first model."""

    weight: np.ndarray
    """Classes × features."""
    mixing: np.ndarray
    """Classes × the first model's classes."""
    bias: np.ndarray

    def __call__(self, features: np.ndarray, logits: np.ndarray) -> np.ndarray:
        return features @ self.weight.T + logits @ self.mixing.T + self.bias
