"""`train` and `predict` as a scikit-learn estimator."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from unseen.api.runs import loaded, overrides_of
from unseen.data.dataset import Dataset
from unseen.data.names import column_text, name_key
from unseen.data.unlabelled import as_dataset, images_in
from unseen.deep.assemble import frozen_part
from unseen.deep.backbones.layers import twin
from unseen.deep.features.cached import frozen_rows
from unseen.deep.training.build import build
from unseen.deep.training.calibrate import calibrate, validation_outputs
from unseen.deep.training.device import pick_device
from unseen.deep.training.fit import Keeper, fit, refit
from unseen.learners.registry import AUTO
from unseen.model.model import Model
from unseen.model.trained_on import short_hashes
from unseen.runs.argument_checks import check_arguments
from unseen.runs.plan import Plan
from unseen.study.auto.shortlist import choose, shortlist
from unseen.support.errors import UserError
from unseen.support.faults import explained
from unseen.support.progress import log


class Classifier(ClassifierMixin, BaseEstimator):
    """An image classifier that writes no folder. Its parameters are those of `train`.

    `X` holds paths, PIL images or arrays, or is a DataFrame with a column of them. Frozen features
    go through the cache, so folds and searches compute each image's only once.

    After `fit`, `classes_` has the labels and `model_` the model that `load_model` would give.
    """

    def __init__(
        self,
        method: str = AUTO,
        *,
        preset: str | None = None,
        backbone: str | torch.nn.Module | None = None,
        image_size: int | None = None,
        steps: int | None = None,
        settings: Mapping[str, Any] | None = None,
        device: str | None = None,
        seed: int = 0,
    ) -> None:
        self.method = method
        self.preset = preset
        self.backbone = backbone
        self.image_size = image_size
        self.steps = steps
        self.settings = settings
        self.device = device
        self.seed = seed

    def fit(self, X: Any, y: Any, domains: Any = None, groups: Any = None) -> Self:
        """`domains` names each image's site. `groups` keep a patient, say, out of validation."""
        given = overrides_of(self.settings, self.backbone, self.image_size, self.steps, self.device)
        check_arguments([self.method], self.preset, given)
        classes, codes = np.unique(_labels(y), return_inverse=True)
        names = _names(classes)
        found = images_in(_samples(X))
        data = loaded(
            found.paths if found.images is None else found.images,
            {"labels": np.array(names)[codes], "domains": domains, "groups": groups},
        )
        wanted = shortlist(data, self.method, seed=self.seed, preset=self.preset, overrides=given)
        with explained():
            self.model_ = _fitted_model(data, choose(data, wanted))
        keys = list(map(name_key, names))
        self._columns = np.array([keys.index(name_key(name)) for name in self.model_.classes])
        self.classes_ = classes
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The model's own decision. A rare class is called even where it is not the likeliest."""
        probabilities = self._probabilities(X)
        return self.classes_[self._columns[self.model_.calibration.decide(probabilities)]]

    def predict_proba(self, X: Any) -> np.ndarray:
        """Calibrated probabilities, with a column for each of `classes_`."""
        known = self._probabilities(X)
        probabilities = np.zeros((len(known), len(self.classes_)))
        probabilities[:, self._columns] = known
        return probabilities / probabilities.sum(1, keepdims=True)

    @torch.no_grad()
    def _probabilities(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        model, samples = self.model_, _samples(X)
        if model.backbone is None or not len(samples):
            return model.probabilities(samples)
        data, device = as_dataset(images_in(samples)), pick_device(model.task.settings.device)
        features = frozen_rows(data, model.backbone, device=device)
        probabilities = np.zeros((len(data), len(model.classes)), np.float32)
        for batch in model.batches(len(data)):
            inputs = torch.from_numpy(features[np.array(batch)]).to(model.device)
            probabilities[batch] = model.calibration.probabilities(model.network(inputs))
        return probabilities

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.one_d_array = tags.input_tags.three_d_array = tags.input_tags.string = True
        return tags


class _Warning(Keeper):
    def warn(self, note: str) -> None:
        log.warning("%s", note)


def _fitted_model(data: Dataset, plan: Plan) -> Model:
    built, keeper = build(data, plan, alone=True), _Warning()
    for note in plan.notes:
        keeper.warn(note)
    fit(built, plan.name, keeper)
    calibration = calibrate(built, validation_outputs(built))
    refit(built)
    frozen = twin(frozen_part(built.task, built.backbone))  # other fits share the original
    model = Model(built.task, frozen, built.network, calibration, built.backbone)
    model.trained_on = np.unique(short_hashes(data.digests[built.split.sources]))
    return model.eval().to("cpu" if model.backbone else built.examples.feed.device)


def _samples(X: Any) -> Any:
    """An array's first axis counts the images, even where it could be one image's colours."""
    if isinstance(X, np.ndarray | torch.Tensor):
        if X.ndim == 2 and X.shape[1] > 1:
            raise UserError(
                f"X has shape {tuple(X.shape)}, and rows of numbers are not images. Give paths, "
                "or reshape it to N×H×W or N×H×W×C."
            )
        return list(X[:, 0] if X.ndim == 2 else X)
    if hasattr(X, "columns") and X.shape[1] == 1:
        return X.iloc[:, 0]
    return X


def _labels(y: Any) -> np.ndarray:
    labels = column_or_1d(y, warn=True)
    if missing := column_text(labels).count(""):
        raise UserError(f"{missing} of the labels in y are missing. Leave those images out.")
    check_classification_targets(labels)
    return labels


def _names(classes: np.ndarray) -> list[str]:
    """Text, which a backbone may read. Labels such as A and a would be taken for one class."""
    names = column_text(classes)
    if len(set(map(name_key, names))) == len(names):
        return names
    return [f"{name} ({number})" for number, name in enumerate(names, 1)]
