"""What is done with a trained model. Each takes its folder, or the result of `load_model`."""

from pathlib import Path
from typing import Any

from unseen.api.arguments import Names, Place, check_reading, model_of, names_in
from unseen.data.load import load_data
from unseen.data.unlabelled import images_in
from unseen.model import evaluation
from unseen.model.embeddings import Embeddings, embeddings_of, require_replaceable
from unseen.model.explanations import Explanations, explanations_of
from unseen.model.model import Model
from unseen.report.evaluation import Evaluation, evaluation_page
from unseen.report.files import require_our_page
from unseen.support.files import write_text
from unseen.support.progress import log


def evaluate(
    model: Model | Place,
    data: Any,
    *,
    domain: Names | None = None,
    metric: str | None = None,
    positive: str | int | None = None,
    specificity: float | None = None,
    sensitivity: float | None = None,
    by: Names | None = None,
    page: Place | None = None,
    device: str | None = None,
    **reading: Any,
) -> Evaluation:
    """Score a model on labelled images. The result is a dict, and prints as tables.

    `data` and `reading` are what `load_data` takes. `domain` names the only ones to score, and
    `page` an HTML file to write.
    """
    check_reading(reading)
    if page is not None:
        require_our_page(Path(page))
    loaded, labelled = model_of(model, device), load_data(data, **reading)
    scores = evaluation.evaluate(
        loaded,
        labelled,
        domains=names_in(domain),
        metric=metric,
        positive=None if positive is None else str(positive),
        specificity=specificity,
        sensitivity=sensitivity,
        by=names_in(by),
    )
    if page is not None:
        name = "A model" if isinstance(model, Model) else Path(model).resolve().name
        write_text(Path(page), evaluation_page(scores, f"{name} on {labelled.name}"))
        log.info("Wrote %s.", page)
    return Evaluation(scores)


def export(model: Model | Place, out: Place, *, unfamiliar: bool = False) -> Path:
    """Write one ONNX file, once onnxruntime has agreed with the model on it.

    Its output is `logits`. `unfamiliar` adds that flag as a second one.
    """
    from unseen.model.export import export_onnx

    loaded = model_of(model, None if isinstance(model, Model) else "cpu")
    difference = export_onnx(loaded, Path(out), unfamiliar=unfamiliar)
    log.info("onnxruntime's logits match the model's to %.0e.", difference)
    if loaded.network.uses_other_images:
        log.warning("This model reads its whole batch: give it mixed images of one site at a time.")
    return Path(out)


def explain(
    model: Model | Place,
    images: Any,
    *,
    out: Place | None = None,
    label: str | int | None = None,
    skip_bad: bool = False,
    device: str | None = None,
    **table: Any,
) -> Explanations:
    """For each image, a heatmap of what speaks for the model's answer, or else for `label`.

    `images`, `skip_bad` and `table` are as in `Model.classify`. The folder `out` gets a PNG each.
    """
    return explanations_of(
        model_of(model, device),
        images_in(images, **table),
        out=None if out is None else Path(out),
        label=None if label is None else str(label),
        skip_bad=skip_bad,
    )


def embed(
    model: Model | Place,
    images: Any,
    *,
    out: Place | None = None,
    skip_bad: bool = False,
    device: str | None = None,
    **table: Any,
) -> Embeddings:
    """The `paths` and `features` of the images, which `out` gets as an .npz file.

    `images`, `skip_bad` and `table` are as in `Model.classify`.
    """
    if out is not None:
        require_replaceable(Path(out))
    found = embeddings_of(model_of(model, device), images_in(images, **table), skip_bad)
    if out is not None:
        found.save(out)
    return found
