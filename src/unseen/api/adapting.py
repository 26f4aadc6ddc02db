"""`adapt`: the call beneath the command of the same name."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from unseen.api.arguments import check_reading
from unseen.data.load import load_data
from unseen.data.unlabelled import images_in
from unseen.deep.training.device import pick_device
from unseen.linear.operating_point import OperatingPoint
from unseen.model.adaptation.adapt import adapt_model
from unseen.model.adaptation.outcome import Adaptation
from unseen.model.model import load_model
from unseen.support.errors import UserError
from unseen.support.progress import show_messages


def adapt(
    model: str | os.PathLike[str],
    data: Any = None,
    *,
    out: str | os.PathLike[str],
    unlabelled: Any = False,
    domain: str | Iterable[str] | None = None,
    positive: str | int | None = None,
    specificity: float | None = None,
    sensitivity: float | None = None,
    skip_bad: bool = False,
    device: str = "auto",
    **reading: Any,
) -> Adaptation:
    """Write a model for one new site to `out`. The folder `model` is left as it is.

    `data` is the site's labelled images: a `Dataset`, or what `load_data` takes with `reading`.
    `unlabelled` is further images (files, folders, tables, PIL images or arrays), or True if
    `data` is such images. Print the result, or give it to `load_model` or to `adapt` again.
    """
    show_messages()
    check_reading(reading)
    if isinstance(unlabelled, bool):
        data, unlabelled = (None, data) if unlabelled else (data, None)
    if data is None and unlabelled is None:
        raise UserError("Give the site's images: labelled ones, unlabelled ones, or both.")
    if data is None and domain is not None:
        raise UserError("--domain chooses among labelled images. Give only the site's files.")
    if not isinstance(model, str | os.PathLike):
        raise UserError("Give the model's folder, which holds the statistics that adapting needs.")
    loaded = load_model(model).to(pick_device(device))
    named = None if positive is None else str(positive)
    asked = OperatingPoint.of(loaded.classes, named, specificity, sensitivity)
    point = loaded.calibration.point.seen_from(asked.positive)
    return adapt_model(
        loaded,
        Path(model),
        Path(out),
        None if data is None else load_data(data, skip_bad=skip_bad, **reading),
        None if unlabelled is None else images_in(unlabelled),
        domains=[domain] if isinstance(domain, str) else list(domain or ()),
        point=replace(asked, positive=point.positive) if asked.rate else point,
        skip_bad=skip_bad,
    )
