"""What source validation data teaches about a model's outputs: how far to trust them."""

import json
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from unseen.support.files import require_format
from unseen.support.tensor_files import load_tensors, save_tensors

FORMAT = 1
CALIBRATION_FILE = "calibration.safetensors"
FALSE_ALARMS = 0.02
"""The share of source validation images that count as unfamiliar."""
_FEWEST_IMAGES = 20
_NEIGHBOURS = 3
_COLDEST, _HOTTEST = 0.05, 100.0


@dataclass(frozen=True)
class Familiarity:
    """Flags features that lie far from their nearest neighbours among some training images."""

    centre: Tensor
    references: Tensor
    limit: float

    @classmethod
    def fit(cls, train: Tensor, validation: Tensor) -> "Familiarity | None":
        """None if there are too few validation images to say what is far."""
        if len(validation) < _FEWEST_IMAGES:
            return None
        centre = train.mean(0)
        references = F.normalize(train - centre, dim=1).half()
        distances = cls(centre, references, math.inf).distances(validation)
        return cls(centre, references, distances.quantile(1 - FALSE_ALARMS).item())

    def distances(self, features: Tensor) -> Tensor:
        cosines = F.normalize(features - self.centre, dim=1) @ self.references.float().T
        return 1 - cosines.topk(min(_NEIGHBOURS, len(self.references))).values.mean(1)

    def flags(self, features: Tensor) -> Tensor:
        return self.distances(features) > self.limit


@dataclass(frozen=True)
class Calibration:
    images: int = 0
    """How many validation images it was fitted on."""
    temperature: float = 1.0
    threshold: float | None = None
    """With two classes: the probability from which to call the second."""
    familiarity: Familiarity | None = None

    @classmethod
    def fit(cls, logits: Tensor, labels: Tensor, familiarity: Familiarity | None) -> "Calibration":
        temperature = fit_temperature(logits, labels)
        threshold = None
        if logits.shape[1] == 2:
            second = (logits.double() / temperature).softmax(1)[:, 1]
            threshold = fit_threshold(second.numpy(), labels.numpy() == 1)
        return cls(len(labels), temperature, threshold, familiarity)

    def save(self, folder: Path) -> None:
        near = self.familiarity
        numbers = {**vars(self), "familiarity": near.limit if near else None, "format": FORMAT}
        tensors = {"centre": near.centre, "references": near.references} if near else {}
        save_tensors(folder / CALIBRATION_FILE, tensors, {"calibration": json.dumps(numbers)})

    @classmethod
    def load(cls, folder: Path) -> "Calibration":
        """The folder's calibration, or one that changes nothing if it has none."""
        path = folder / CALIBRATION_FILE
        if not path.exists():
            return cls()
        tensors, header = load_tensors(path)
        numbers = json.loads(header["calibration"])
        require_format(path, numbers.pop("format"), FORMAT)
        limit = numbers.pop("familiarity")
        return cls(**numbers, familiarity=Familiarity(**tensors, limit=limit) if tensors else None)


def fit_temperature(logits: Tensor, labels: Tensor) -> float:
    """The divisor of the logits with the least cross-entropy.

    As in Platt scaling, n images are taken to hide about one more mistake. Otherwise a small
    validation set without any would drive every confidence to 1.
    """
    from scipy.optimize import minimize_scalar  # slow to import, and prediction does without

    def loss(log_temperature: float) -> float:
        scaled = logits.double() / math.exp(log_temperature)
        return F.cross_entropy(scaled, labels, label_smoothing=1 / (len(labels) + 2)).item()

    # A discriminant of tight classes has logits in the thousands.
    hottest = _HOTTEST * max(1.0, logits.std(1).mean().item())
    return math.exp(minimize_scalar(loss, bounds=np.log([_COLDEST, hottest]), method="bounded").x)


def fit_threshold(scores: np.ndarray, positive: np.ndarray) -> float | None:
    """The cut with the highest sensitivity + specificity; of equals, the nearest to one half."""
    values = np.unique(scores)
    if positive.all() or not positive.any() or len(values) < 2:
        return None
    cuts = np.append((values[:-1] + values[1:]) / 2, 0.5)
    missed = np.searchsorted(np.sort(scores[positive]), cuts)
    cleared = np.searchsorted(np.sort(scores[~positive]), cuts)
    merit = cleared * positive.sum() - missed * (~positive).sum()  # in whole numbers, for ties
    best = cuts[merit == merit.max()]
    return float(best[np.abs(best - 0.5).argmin()])
