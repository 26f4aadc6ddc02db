"""`train` and `predict` as scikit-learn estimators."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from unseen.api.models import as_module
from unseen.api.runs import loaded, overrides_of
from unseen.data.names import column_text, name_key
from unseen.data.unlabelled import images_in
from unseen.learners.registry import AUTO
from unseen.linear.decision import Decisions
from unseen.runs.private import anonymised
from unseen.study.argument_checks import check_arguments
from unseen.study.auto.shortlist import choose, shortlist
from unseen.study.run import model_in_memory
from unseen.support.errors import UserError
from unseen.support.faults import explained


class _Estimator(BaseEstimator):
    def __init__(
        self,
        method: str = AUTO,
        *,
        preset: str | None = None,
        backbone: Any = None,
        image_size: int | None = None,
        steps: int | None = None,
        settings: Mapping[str, Any] | None = None,
        device: str | None = None,
        seed: int | None = 0,
    ) -> None:
        self.method = method
        self.preset = preset
        self.backbone = backbone
        self.image_size = image_size
        self.steps = steps
        self.settings = settings
        self.device = device
        self.seed = seed

    def _fit(self, X: Any, target: str, labels: Any, domains: Any, groups: Any) -> None:
        given = overrides_of(self.settings, self.backbone, self.image_size, self.steps, self.device)
        check_arguments([self.method], self.preset, given)
        found = images_in(_samples(X))
        data = loaded(
            found.paths if found.images is None else found.images,
            {"labels": labels, "domains": domains, "groups": groups, "target": target},
        )
        data = anonymised(data)
        seed = int(np.random.default_rng().integers(2**31)) if self.seed is None else self.seed
        wanted = shortlist(data, self.method, seed=seed, preset=self.preset, overrides=given)
        with explained():
            self.model_ = as_module(model_in_memory(data, choose(data, wanted)))

    def _decisions(self, X: Any) -> Decisions:
        check_is_fitted(self)
        return self.model_.decisions(_samples(X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.one_d_array = tags.input_tags.three_d_array = tags.input_tags.string = True
        return tags


class Classifier(ClassifierMixin, _Estimator):
    """A scikit-learn image classifier, which writes no folder.

    Its parameters are those of `train`. With `seed=None`, each fit draws a seed. Frozen features
    are cached, so folds and searches compute each image's only once.

    Attributes:
        classes_: After `fit`, the labels.
        model_: After `fit`, the model that `load_model` would give.

    Example:
        >>> Classifier().fit(paths, labels, domains=hospitals).predict(new_paths)
    """

    def fit(self, X: Any, y: Any, domains: Any = None, groups: Any = None) -> Self:
        """Train on the images, and return this estimator.

        Args:
            X: Paths, PIL images or arrays, or a DataFrame with a column of them.
            y: Each image's class. For several labels, a column of 1, 0 and NaN (unknown) for each.
                The default backbone reads the names of classes, and of a DataFrame's columns.
            domains: Each image's site.
            groups: Each image's patient. A patient is never in both training and validation.
        """
        if len(shape := getattr(y, "shape", None) or np.shape(y)) == 2 and shape[1] > 1:
            classes = np.asarray(getattr(y, "columns", range(shape[1])))
            names = _names(classes)
            self._fit(X, "labels", _label_columns(y, names), domains, groups)
        else:
            classes, codes = np.unique(_labels(y), return_inverse=True)
            names = _names(classes)
            self._fit(X, "class", np.array(names)[codes], domains, groups)
        keys = list(map(name_key, names))
        self._columns = np.array([keys.index(name_key(name)) for name in self.model_.classes])
        self.classes_ = classes
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The model's labels. It can pick a rare class that is not the most probable one."""
        labels = self._decided(X).labels
        return self.classes_[labels] if labels.ndim == 1 else labels.astype(int)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Calibrated probabilities, with a column for each of `classes_`."""
        chances = self._decided(X).probabilities.astype(float)
        return chances / (chances.sum(1, keepdims=True) if self.model_.target.has_classes else 1)

    def _decided(self, X: Any) -> Decisions:
        found = self._decisions(X)
        return self.model_.target.renumbered(found, self._columns, len(self.classes_))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class Regressor(RegressorMixin, _Estimator):
    """Predicts a number for each image. It takes the parameters and the `X` of `Classifier`.

    Example:
        >>> Regressor().fit(paths, ages, domains=clinics).predict_interval(new_paths)
    """

    def fit(self, X: Any, y: Any, domains: Any = None, groups: Any = None) -> Self:
        """As `Classifier.fit`, with a number for each image in `y`."""
        numbers = column_or_1d(y, warn=True)
        if numbers.dtype.kind not in "biuf" or not np.isfinite(numbers).all():
            raise UserError("y must hold a number for every image. Leave out those that have none.")
        self._fit(X, "number", numbers.astype(float), domains, groups)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """A number for each image."""
        return self._decisions(X).labels

    def predict_interval(self, X: Any) -> np.ndarray:
        """A low and a high end for each image. A share `max_error` should fall outside them."""
        return self._decisions(X).probabilities


def _label_columns(y: Any, names: list[str]) -> pd.DataFrame:
    marks = np.asarray(y.toarray() if hasattr(y, "toarray") else y)
    if marks.dtype.kind not in "biuf" or not np.isin(marks[~np.isnan(marks)], (0, 1)).all():
        raise UserError("With several columns, y holds 1, 0, or NaN for a label that is unknown.")
    return pd.DataFrame(marks.astype(float), columns=names)


def _samples(X: Any) -> Any:
    """An array's first axis counts the images, even where it could be one image's colours."""
    if hasattr(X, "ndim") and not hasattr(X, "iloc"):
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
