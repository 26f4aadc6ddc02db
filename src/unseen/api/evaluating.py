"""`unseen.evaluate`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from unseen.api.arguments import Names, Place, check_reading, model_of, names_in, reading_for
from unseen.data.load import load_for_scoring
from unseen.model import evaluation
from unseen.model.asked_point import asked_point, rule_at
from unseen.model.model import Model
from unseen.model.requirements import Required, requirements_of
from unseen.report.evaluation import Evaluation, evaluation_page
from unseen.support.files import write_text
from unseen.support.outputs import output_file, require_replaceable
from unseen.support.progress import log
from unseen.targets.units import require_per


def evaluate(
    model: Model | Place,
    data: Any,
    *,
    require: Required | None = None,
    domain: Names | None = None,
    metric: str | None = None,
    positive: str | int | None = None,
    specificity: float | None = None,
    sensitivity: float | None = None,
    max_error: float | None = None,
    pool: str | None = None,
    by: Names | None = None,
    page: Place | None = None,
    device: str | None = None,
    **reading: Any,
) -> Evaluation:
    """Score a model on labelled images, and test it against your requirements.

    Args:
        model: A model's folder, or the result of `load_model`.
        data: What `load_data` takes. If it has a test split, only that is scored.
        require: An acceptance test, such as `{"accuracy": 0.9, "recall:melanoma": 0.8}`.
        domain: The only domains to score.
        metric: What decides which domain is the worst.
        positive: Of two classes, the one to detect.
        specificity: A rate to set the threshold for, on the scores that the model stores.
        sensitivity: The same, in place of `specificity`.
        max_error: The error rate allowed among the answers that are not referred.
        pool: With `per`, "mean" or "any": how the images of a patient or part are joined.
        by: Columns whose subgroups are also scored.
        page: An HTML file to write, with the curves.
        device: Where a trained network runs.
        **reading: The other arguments of `load_data`.

    Returns:
        A dict with the keys of `unseen evaluate --json`. It prints as tables.

    Example:
        >>> evaluate("model", "labels.csv", require={"accuracy": 0.9})["decision"]
    """
    check_reading(reading)
    if page is not None:
        require_replaceable(Path(page))
    loaded = model_of(model, device).with_max_error(max_error).with_pool(pool)
    point = asked_point(loaded, loaded.classes, positive, specificity, sensitivity)
    loaded = replace(loaded, rule=rule_at(loaded.rule, point))
    requirements = requirements_of(require or (), loaded.classes, point.positive, loaded.target)
    labelled = load_for_scoring(data, **reading_for(loaded, data, reading))
    require_per(pool, labelled.per)
    scores = evaluation.evaluate(
        loaded,
        labelled,
        domains=names_in(domain),
        metric=metric,
        by=names_in(by),
        requirements=requirements,
    )
    if page is not None:
        name = "A model" if isinstance(model, Model) else Path(model).resolve().name
        with output_file(Path(page)) as scratch:
            write_text(scratch, evaluation_page(scores, f"{name} on {labelled.name}"))
        log.info("Wrote %s.", page)
    return Evaluation(scores)
