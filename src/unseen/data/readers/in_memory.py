"""Data that is already in Python: arrays, lists of images, and PyTorch data sets."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from unseen.data.images.sequences import MemoryImages
from unseen.data.names import cell_text, column_text
from unseen.data.readers.listing import ONE_DOMAIN, Listing
from unseen.data.readers.targets.labels import sets_from_columns, sets_from_lists
from unseen.support.errors import UserError


def list_memory(items: Any, labels: Any, target: str | None) -> Listing:
    """Images with `labels`, or (image, label) or (image, label, domain) items."""
    if hasattr(items, "iloc"):  # A Series is indexed by its labels, not by position.
        items = items.tolist()
    if not (hasattr(items, "__getitem__") and hasattr(items, "__len__")):
        raise UserError(
            f"Cannot read data from a {type(items).__name__}. Give a path, a DataFrame, "
            "an array or list of images, or a data set that has a length and can be indexed."
        )
    count = len(items)
    if not count:
        raise UserError("The data has no images.")
    first = items[0]
    in_tuples = isinstance(first, tuple) or (isinstance(first, list) and labels is None)
    domains = [ONE_DOMAIN] * count
    if labels is None and not (in_tuples and len(first) > 1):
        raise UserError("These images have no labels. Pass labels=, with one for each image.")
    if in_tuples and len(first) > 3:
        raise UserError(
            f"Each item has {len(first)} parts. Give (image, label) or (image, label, domain)."
        )
    if in_tuples and (labels is None or len(first) == 3):
        notes = [items[row][1:3] for row in range(count)]
        if labels is None:
            labels = [note[0] for note in notes]
            labels = labels if target == "labels" else _class_names(items, column_text(labels))
        if len(first) == 3:
            domains = [cell_text(note[1]) for note in notes]

    found = Listing("memory", domains=domains)
    if target == "labels" and hasattr(labels, "columns"):
        cells = {str(name): per_image("labels", labels[name], count) for name in labels.columns}
        found.label_sets = list(sets_from_columns(cells, cells))
        found.labels = [""] * count
    elif target == "labels" and not isinstance(labels, str) and hasattr(labels, "__len__"):
        found.labels = per_image("labels", list(labels), count)
        found.label_sets = sets_from_lists(list(labels))
    else:
        found.labels = per_image("labels", labels, count)
    if isinstance(first, str | os.PathLike):
        found.paths = [str(Path(path).expanduser().absolute()) for path in items]
    else:
        found.paths = [f"image {row}" for row in range(count)]
        found.images = MemoryImages(items, 0 if in_tuples else None)
    return found


def annotate(found: Listing, domains: Any, groups: Any, factors: Mapping[str, Any] | None) -> None:
    count = len(found.paths)
    if domains is not None:
        found.domains = per_image("domains", domains, count)
    if groups is not None:
        found.groups = per_image("groups", groups, count)
    for name, values in (factors or {}).items():
        found.factors[name] = per_image(f"factors[{name!r}]", values, count)


def per_image(argument: str, values: Any, count: int) -> list[str]:
    if isinstance(values, str) or not hasattr(values, "__len__"):
        raise UserError(f"{argument} must hold one value for each image, not {values!r}.")
    shape = tuple(getattr(values, "shape", ()))
    if len(shape) > 1 and shape[1:] != (1,):
        raise UserError(
            f"{argument} has shape {shape}, but must hold one value for each image. "
            'For one-hot rows, pass their argmax. For several labels, add target="labels".'
        )
    if len(values) != count:
        raise UserError(f"There are {count} images but {len(values)} {argument}. Give one each.")
    return column_text(values.to_numpy() if hasattr(values, "iloc") else values)


def _class_names(items: Any, labels: list[str]) -> list[str]:
    """torchvision's data sets give numbers, and keep the names in `classes`."""
    while not hasattr(items, "classes") and hasattr(items, "dataset"):  # a Subset
        items = items.dataset
    names = {str(code): cell_text(name) for code, name in enumerate(getattr(items, "classes", ()))}
    return [names[label] for label in labels] if names.keys() >= set(labels) else labels
