"""The model card: what someone who is handed a run's folder should know."""

from collections.abc import Iterable
from pathlib import Path

from unseen.inference.calibration import FALSE_ALARMS, Calibration
from unseen.runs.record import Outcome, RunRecord
from unseen.runs.stored import StoredRun
from unseen.support.errors import listing
from unseen.support.files import write_text
from unseen.support.tables import Grid, inert, markdown

CARD = "README.md"
_MOST_NAMES = 40
_MODEL_SETTINGS = ("preset", "backbone", "weights", "image_size", "pooling")
_DESCENT_SETTINGS = ("steps", "batch_size", "lr")


def write_card(
    folder: Path, outcome: Outcome, calibration: Calibration, uses_other_images: bool
) -> None:
    record, classes = StoredRun(folder).record, outcome.classes
    sections = [
        f"# Image classifier for {inert(record.data.name)}",
        f"Trained by unseen {record.versions['unseen']} to tell {len(classes)} classes apart: "
        f"{inert(listing(classes, _MOST_NAMES))}. This folder is all that prediction needs.",
        "```sh\nunseen predict THIS_FOLDER IMAGES --out predictions.csv\n"
        "unseen evaluate THIS_FOLDER LABELLED_DATA\n"
        "unseen export THIS_FOLDER --out model.onnx\n```",
        "## Data",
        _data(record),
        "## Settings",
        _settings(record, outcome),
        "## Measured accuracy",
        _accuracy(outcome),
        "## Limits",
        "\n".join(f"- {line}" for line in _limits(record, outcome, calibration, uses_other_images)),
    ]
    write_text(folder / CARD, "\n\n".join(sections) + "\n")


def _data(record: RunRecord) -> str:
    rows = [
        [name, "held out" if name in record.holdout else "source", str(sum(counts.values()))]
        for name, counts in record.data.counts.items()
    ]
    return markdown(Grid("", ["Domain", "Role", "Images"], rows))


def _settings(record: RunRecord, outcome: Outcome) -> str:
    chosen = f", chosen by auto: {outcome.choice.chosen}" if outcome.choice else ""
    names = _MODEL_SETTINGS + (() if record.closed_form else _DESCENT_SETTINGS)
    shown = {"method": record.recipe + chosen, "seed": record.seed}
    shown |= {name: getattr(record.settings, name) for name in names} | record.overrides
    rows = [[name, str(value)] for name, value in shown.items() if value is not None]
    return markdown(Grid("", ["Setting", "Value"], rows)) + "\n\n`config.json` holds them all."


def _accuracy(outcome: Outcome) -> str:
    rows = [
        [f"{name} (held out)", f"{score.accuracy:.1%}", f"{score.balanced_accuracy:.1%}"]
        for name, score in outcome.domains.items()
    ]
    if (source := outcome.source_accuracy) is not None:
        rows.insert(0, ["The sources' validation images", f"{source:.1%}", ""])
    return (
        markdown(Grid("", ["On", "Accuracy", "Balanced"], rows)) if rows else "None was measured."
    )


def _limits(
    record: RunRecord, outcome: Outcome, calibration: Calibration, uses_other_images: bool
) -> Iterable[str]:
    if not record.holdout:
        yield (
            "No domain was held out, so nothing here says how it does at a new site. "
            "`unseen compare` estimates that."
        )
    yield "Every image gets one of the classes above, even if it shows none of them."
    if calibration.images:
        yield (
            f"Confidence was calibrated on {calibration.images} source validation images "
            f"(temperature {calibration.temperature:.2f}). At a new site it is usually too high."
        )
    else:
        yield "There were no validation images, so confidence is not calibrated."
    if calibration.threshold is not None:
        yield (
            "The label is the likelier class. On source validation, sensitivity + specificity was "
            f"highest calling {inert(outcome.classes[1])} from a probability of "
            f"{calibration.threshold:.3f}."
        )
    if calibration.familiarity:
        yield (
            f"The `unfamiliar` flag marks about {FALSE_ALARMS:.0%} of images like the sources'. "
            "An image without it can still be mislabelled."
        )
    else:
        yield "There were too few validation images to learn which images are unfamiliar."
    if uses_other_images:
        yield "An image's label depends on the others in its batch: give it one site at a time."
    if problems := record.data.problems:
        kinds = listing(sorted({problem.kind for problem in problems}), _MOST_NAMES)
        yield f"The data had problems, listed in `config.json`: {inert(kinds)}."
    yield from map(inert, outcome.notes)
