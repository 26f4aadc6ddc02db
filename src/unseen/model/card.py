"""The model card: what someone who is handed a run's folder should know."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from statistics import fmean

from unseen.linear.calibration import FALSE_ALARMS, Calibration
from unseen.linear.operating_point import OperatingPoint, positive_statement
from unseen.runs.record import Outcome, RunRecord
from unseen.runs.stored import StoredRun
from unseen.runs.verdicts import verdict_on
from unseen.support.errors import listing
from unseen.support.files import write_text
from unseen.support.tables import Grid, inert, markdown, percent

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
        *_verdict(record),
        "## Data",
        _data(record),
        "## Settings",
        _settings(record, outcome),
        "## Measured accuracy",
        *(inert(sentence) for sentence in measured(outcome, calibration.point)),
        _classes(outcome),
        "## Limits",
        "\n".join(f"- {line}" for line in _limits(record, outcome, calibration, uses_other_images)),
    ]
    write_text(folder / CARD, "\n\n".join(filter(None, sections)) + "\n")


def _verdict(record: RunRecord) -> list[str]:
    if record.holdout or not (sentences := verdict_on(record)):
        return []
    return [
        "## At a new site",
        "`unseen compare` held out this data's domains in turn, with these settings. Its verdict:",
        "\n".join(f"- {inert(sentence)}" for sentence in sentences),
    ]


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


def measured(outcome: Outcome, point: OperatingPoint) -> Iterator[str]:
    """A run's scores in sentences, with what they leave out."""
    validation, recalls = outcome.validation, {}
    if len(outcome.classes) == 2:
        yield positive_statement(outcome.classes, point)
    if validation:
        recalls, total = validation.recalls, sum(validation.images.values())
        if validation.missing:
            yield (
                f"Never validated: {listing(validation.missing, _MOST_NAMES)}. The validation "
                "images hold none, so nothing here says whether the model ever finds one."
            )
        only = f", of {listing(recalls)} only" if validation.missing else ""
        if len(recalls) > 1:
            yield (
                f"On {total} validation images of the training domains{only}: balanced accuracy "
                f"{fmean(recalls.values()):.1%}, "
                f"accuracy {sum(validation.correct.values()) / total:.1%}."
            )
        weakest = sorted(recalls, key=recalls.__getitem__)[: 2 if len(recalls) == 2 else 1]
        found = (f"{c} {validation.correct[c]} of {validation.images[c]}" for c in weakest)
        least = ", in its weakest class" if len(recalls) > 2 else ""
        yield f"Validation images labelled rightly{least}: {', '.join(found)}."
        if copies := validation.copies:
            yield (
                f"{len(copies)} of the validation images are near-duplicates of training images, "
                "which may flatter these figures. result.json lists them; --group-column keeps "
                "such images together."
            )
    elif outcome.source_accuracy is not None:
        yield f"Accuracy on the training domains' validation images: {outcome.source_accuracy:.1%}."
    elif not outcome.domains:
        yield "Nothing was measured: no image was kept for validation, and no domain held out."
    for name, score in outcome.domains.items():
        extra = "".join(f", {kind} {value:.1%}" for kind, value in score.extra.items())
        yield (
            f"Accuracy on held-out {name}: {score.accuracy:.1%}{extra}; "
            f"balanced accuracy {score.balanced_accuracy:.1%}."
        )


def _classes(outcome: Outcome) -> str:
    if not (validation := outcome.validation):
        return ""
    rows = [
        [name, str(count), percent(validation.recalls.get(name))]
        for name, count in validation.images.items()
    ]
    return markdown(Grid("", ["Class", "Validation images", "Recall (%)"], rows))


def _labelling(outcome: Outcome, calibration: Calibration) -> Iterator[str]:
    point, threshold = calibration.point, calibration.threshold
    if calibration.shares:
        pairs = sorted(zip(calibration.shares, outcome.classes, strict=True))
        shares = listing((f"{name} {share:.1%}" for share, name in pairs), _MOST_NAMES)
        yield f"Confidence holds where the classes have the sources' shares: {shares}."
        if not point.rate:
            yield (
                "The labels are not moved towards those shares, or a rare class would hardly be "
                "called. Its calls can therefore have a low confidence."
            )
    elif calibration.images:
        yield "Confidence holds where the classes are about equally common, as in the sources."
    if threshold is not None:
        positive = outcome.classes[point.positive_class]
        cut = f"from a probability of {threshold if point.positive_class else 1 - threshold:.3g}"
        if point.rate:
            yield (
                f"It calls {positive} {cut}, which was set for {point} on source validation. "
                "A new site may give another rate: evaluate it there."
            )
        else:
            yield (
                "No operating point was chosen. On source validation, sensitivity + specificity "
                f"was highest calling {positive} {cut}."
            )


def _limits(
    record: RunRecord, outcome: Outcome, calibration: Calibration, uses_other_images: bool
) -> Iterable[str]:
    if not record.holdout and not verdict_on(record):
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
    yield from map(inert, _labelling(outcome, calibration))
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
