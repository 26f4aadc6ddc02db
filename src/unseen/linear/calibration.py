"""What source validation data teaches about a model's outputs: how far to trust them."""

import json
import math
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from unseen.deep.tensor_files import load_tensors, save_tensors
from unseen.linear.operating_point import OperatingPoint
from unseen.support.errors import UserError
from unseen.support.files import require_format

FORMAT = 2
CALIBRATION_FILE = "calibration.safetensors"
FALSE_ALARMS = 0.02
"""The share of source validation images that count as unfamiliar."""
_FEWEST_IMAGES = 20
_NEIGHBOURS = 3
_COLDEST, _HOTTEST = 0.05, 100.0
_UNEQUAL = 1.5
"""From this ratio of the largest class to the smallest, probabilities allow for their shares."""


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

    def distances(self, features: Tensor, ignoring: Tensor | None = None) -> Tensor:
        """`ignoring` marks the references that each image may not be compared with."""
        cosines = F.normalize(features - self.centre, dim=1) @ self.references.float().T
        if ignoring is not None:
            cosines = cosines.masked_fill(ignoring, -1)
        return 1 - cosines.topk(min(_NEIGHBOURS, len(self.references))).values.mean(1)

    def flags(self, features: Tensor) -> Tensor:
        return self.distances(features) > self.limit


@dataclass(frozen=True)
class Calibration:
    images: int = 0
    """How many validation images it was fitted on."""
    temperature: float = 1.0
    threshold: float | None = None
    """With two classes: the probability from which to call the second. It decides the label only
    if `point` has a rate."""
    familiarity: Familiarity | None = None
    shares: list[float] | None = None
    """The shares of the classes for which the probabilities hold, unless they are equal."""
    shift: list[float] | None = None
    """What is added to the logits for those shares."""
    point: OperatingPoint = field(default_factory=OperatingPoint)
    validation: Tensor | None = None
    """With two classes: the validation images' probabilities of the second, and their labels."""

    @classmethod
    def fit(
        cls,
        logits: Tensor,
        labels: Tensor,
        familiarity: Familiarity | None,
        point: OperatingPoint | None = None,
        counts: np.ndarray | None = None,
    ) -> "Calibration":
        """`counts` give the classes' shares in use; by default, those of `labels`."""
        if counts is None:
            counts = np.bincount(labels.numpy(), minlength=logits.shape[1]).clip(1)
        fitted = cls(len(labels), fit_temperature(logits, labels), familiarity=familiarity)
        if counts.max() >= _UNEQUAL * counts.min():
            shares = torch.from_numpy(counts / counts.sum())
            temperature, shift = fit_for_shares(logits, labels, shares, fitted.temperature)
            fitted = replace(fitted, temperature=temperature, shares=shares.tolist(), shift=shift)
        if logits.shape[1] != 2:
            return fitted
        second = torch.from_numpy(fitted.probabilities(logits)[:, 1])
        fitted = replace(fitted, validation=torch.stack([second, labels.float()]))
        return fitted.at(point or OperatingPoint())

    def at(self, point: OperatingPoint) -> "Calibration":
        """With another operating point, which is again set on the validation images."""
        if self.validation is not None:
            threshold = point.threshold(*self.validation.double().numpy())
            return replace(self, point=point, threshold=threshold)
        if point.rate:
            raise UserError(
                f"This model keeps no validation scores on which to set {point}. Train it again "
                "with that flag, or read the rates at other thresholds from `roc` in --json."
            )
        return replace(self, point=point)

    def logits(self, raw: Tensor) -> Tensor:
        """As a model gives them out. They have the shift only under an operating point."""
        scaled = raw / self.temperature
        return scaled + scaled.new_tensor(self.shift) if self.point.rate and self.shift else scaled

    def probabilities(self, logits: Tensor) -> np.ndarray:
        scaled = logits.float().cpu() / self.temperature
        return (scaled + torch.tensor(self.shift or 0.0)).softmax(1).numpy()

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """Each image's class. A rare one is called as readily as others, though less surely."""
        if self.point.rate:
            return (probabilities[:, 1].astype(float) >= self.threshold).astype(np.int64)
        return (probabilities / np.exp(self.shift or 0.0)).argmax(1)

    def save(self, folder: Path) -> None:
        near, numbers = self.familiarity, dict(vars(self))
        numbers |= {"familiarity": near and near.limit, "point": asdict(self.point)}
        tensors = {"centre": near.centre, "references": near.references} if near else {}
        if (validation := numbers.pop("validation")) is not None:
            tensors["validation"] = validation
        header = {"calibration": json.dumps(numbers | {"format": FORMAT})}
        save_tensors(folder / CALIBRATION_FILE, tensors, header)

    @classmethod
    def load(cls, folder: Path) -> "Calibration":
        """The folder's calibration, or one that changes nothing if it has none."""
        path = folder / CALIBRATION_FILE
        if not path.exists():
            return cls()
        tensors, header = load_tensors(path)
        numbers = json.loads(header["calibration"])
        require_format(path, numbers.pop("format"), FORMAT)
        numbers["point"] = OperatingPoint(**numbers.get("point", {}))
        numbers["validation"], limit = tensors.pop("validation", None), numbers.pop("familiarity")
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


def fit_for_shares(
    logits: Tensor, labels: Tensor, shares: Tensor, start: float
) -> tuple[float, list[float]]:
    """A temperature, and a multiple of the log shares to add, with the least cross-entropy.

    A model that trained on equal classes needs the log shares once, and one that saw them as they
    come needs none. Where the images cannot tell, it is once.
    """
    from scipy.optimize import minimize

    prior = shares.log() - shares.log().mean()
    weights = (shares / labels.bincount(minlength=len(shares)))[labels]
    targets = F.one_hot(labels, len(shares)).double().lerp(shares, 1 / (len(labels) + 2))

    def loss(values: np.ndarray) -> float:
        scaled = logits.double() / (start * math.exp(values[0])) + values[1] * prior
        each = F.cross_entropy(scaled, targets, reduction="none")
        return float(each @ weights / weights.sum()) + (values[1] - 1) ** 2 / (2 * len(labels))

    warmer, multiple = minimize(loss, [0, 1], bounds=[(-5, 5), (-1, 3)], tol=1e-10).x
    return start * math.exp(warmer), (multiple * prior).tolist()
