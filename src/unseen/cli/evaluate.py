import json
from typing import Annotated, Any

import typer

from unseen.cli.flags import Data, DataFlags, Device, Json, ModelFolder
from unseen.support.tables import aligned, percent

_COLUMNS = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced",
    "macro_f1": "macro F1",
    "auroc": "AUROC",
    "sensitivity": "sens.",
    "specificity": "spec.",
    "calibration_error": "ECE",
    "unfamiliar": "unfamiliar",
}
_MOST_CLASSES_PRINTED = 15


def evaluate(
    model: ModelFolder,
    data: Data,
    data_flags: DataFlags,
    domain: Annotated[
        list[str] | None, typer.Option(help="Score only this domain. Repeatable.")
    ] = None,
    positive: Annotated[
        str | None, typer.Option(metavar="CLASS", help="Of two classes.  [default: the second]")
    ] = None,
    as_json: Json = False,
    device: Device = "auto",
) -> None:
    """Score a model on labelled images: overall, for each domain and for the worst."""
    from unseen import load_data, load_model
    from unseen.inference import evaluation
    from unseen.training.device import pick_device

    loaded = load_model(model).to(pick_device(device))
    labelled = load_data(data, **data_flags.arguments())
    scores = evaluation.evaluate(loaded, labelled, domains=domain or (), positive=positive)
    print(json.dumps(scores, indent=2) if as_json else "\n\n".join(_sections(scores)))


def _sections(scores: dict[str, Any]) -> list[str]:
    named = [(name + " *" * one["source"], one) for name, one in scores["domains"].items()]
    named += [("all", scores), (f"worst ({scores['worst']['domain']})", scores["worst"])]
    rows = [[name, one["images"], *(percent(one[key]) for key in _COLUMNS)] for name, one in named]
    sections = [aligned([["In percent", "images", *_COLUMNS.values()], *rows])]
    if any(one["source"] for one in scores["domains"].values()):
        sections.append("* A training domain. Images that the model was trained on flatter it.")
    if scores["positive"] is not None:
        sections.append(f"The positive class is {scores['positive']!r}.")
    if scores["threshold"] is not None:
        rates = [[name, *map(percent, one["at_threshold"].values())] for name, one in named]
        title = f"At the sources' threshold, {scores['threshold']:.3f}"
        sections.append(aligned([[title, "sens.", "spec."], *rates]))
    if len(known := scores["model_classes"]) <= _MOST_CLASSES_PRINTED:
        names = [*known, *(f"{name} (unknown)" for name in scores["unknown_classes"])]
        counts = [[name, *row] for name, row in zip(names, scores["confusion"], strict=True)]
        sections.append(aligned([["True \\ predicted", *known], *counts]))
    else:
        sections.append("--json gives the confusion matrix and each class's scores.")
    return sections
