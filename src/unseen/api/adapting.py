"""`adapt`: the call beneath the command of the same name."""

import os
from pathlib import Path
from typing import Any

from unseen.api.arguments import Names, Place, check_reading, model_of, names_in, reading_for
from unseen.data.dataset import Dataset
from unseen.data.load import load_labelled
from unseen.data.unlabelled import images_in
from unseen.model.adaptation.adapt import adapt_model
from unseen.model.adaptation.outcome import Adaptation
from unseen.model.asked_point import asked_point
from unseen.model.model import Model
from unseen.support.errors import UserError

_FOR_FINDING_FILES = ("path_column", "image_root", "encoding")


def adapt(
    model: Model | Place,
    data: Any = None,
    *,
    out: Place,
    unlabelled: Any = False,
    domain: Names | None = None,
    positive: str | int | None = None,
    specificity: float | None = None,
    sensitivity: float | None = None,
    max_error: float | None = None,
    skip_bad: bool = False,
    device: str = "auto",
    **reading: Any,
) -> Adaptation:
    """Write a model for one new site to `out`. The first model is left as it is.

    Args:
        model: A model or its folder. It may have been adapted before.
        data: The site's labelled images: a `Dataset`, or what `load_data` takes.
        out: A new or empty folder.
        unlabelled: Further images, in any form that `classify` takes; or True if `data` is such
            images.
        domain: Use only these domains of `data`.
        positive: With two classes, the one that is looked for.
        specificity: The rate to aim at, in place of the model's own operating point.
        sensitivity: The same, for the positive class.
        max_error: The error rate allowed among the answers that are not referred.
        skip_bad: Leave out unreadable images, and do not raise.
        device: Where a trained network runs.
        **reading: The arguments of `load_data`, such as `group_column`.

    Returns:
        The new folder, with what was found. Print it, or give it to `load_model`.

    Example:
        >>> print(adapt("model", "sample/labels.csv", out="model-east"))
    """
    check_reading(reading)
    if isinstance(unlabelled, bool):
        data, unlabelled = (None, data) if unlabelled else (data, None)
    if data is None and unlabelled is None:
        raise UserError("Give the site's images: labelled ones, unlabelled ones, or both.")
    if data is None and domain is not None:
        raise UserError("--domain chooses among labelled images. Use --keep, or name the files.")
    if isinstance(model, str | os.PathLike) and Path(model).resolve() == Path(out).resolve():
        raise UserError("The first model is never changed. Give --out a new folder.")
    opened = model_of(model, device).with_max_error(max_error)
    classes = (
        opened.classes[: opened.statistics.classes]
        if opened.statistics and opened.target.has_classes
        else opened.classes
    )
    # Beside labelled data, the other arguments describe that data.
    shared = {k: v for k, v in reading.items() if data is None or k in _FOR_FINDING_FILES}
    return adapt_model(
        opened,
        Path(out),
        None
        if data is None
        else _labelled(data, skip_bad=skip_bad, **reading_for(opened, data, reading)),
        None if unlabelled is None else images_in(unlabelled, **shared),
        domains=names_in(domain),
        point=asked_point(opened, classes, positive, specificity, sensitivity),
        skip_bad=skip_bad,
    )


def _labelled(data: Any, **reading: Any) -> Dataset:
    try:
        return load_labelled(data, **reading)
    except UserError as error:
        raise UserError(f"{error}\nImages with no label go with --unlabelled or --also.") from error
