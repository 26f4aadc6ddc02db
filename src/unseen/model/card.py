"""The model card: one page that a committee can file, in Markdown and HTML."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path

from unseen.linear.calibration import Calibration
from unseen.linear.statistics import FEWEST_IMAGES
from unseen.model.about import About, Performance
from unseen.model.model import Model
from unseen.support.errors import listing
from unseen.support.files import write_text
from unseen.support.outputs import is_output, output_file
from unseen.support.pages import fill_page
from unseen.support.progress import log
from unseen.support.tables import (
    Grid,
    counted,
    inert,
    markdown,
    percent,
    render,
    with_interval,
    wrap,
)
from unseen.targets import TARGETS, Target

CARD, CARD_PAGE = "README.md", "card.html"
_MOST_NAMES = 10
_MOST_TESTS = 3
_LOW_PREVALENCES = (0.1, 0.01)
_COMMANDS = (
    "unseen evaluate THIS_FOLDER LABELLED_DATA\n"
    "unseen predict THIS_FOLDER IMAGES --out predictions.csv"
)

Part = str | list[str] | Grid
"""A paragraph, a list or a table."""


def write_card(folder: Path, model: Model) -> None:
    about, verdict = model.about, model.about.verdict
    title, facts = f"Model card: {model.target.subject(about.classes)}", _facts(about)
    parts: dict[str, list[Part]] = {
        "At a new site": [verdict.details],
        "What to try": [verdict.advice],
        "Adapted to one site": [about.adaptation],
        "Performance" + " (%)" * (about.target == "class"): list(_performance(model)),
        "Limits": [list(_limits(model))],
        "What this folder holds": [list(_contents(model))],
    }
    sections = {heading: content for heading, content in parts.items() if any(content)}

    lines = [f"# {inert(title)}", _in_markdown([f"{name}: {fact}" for name, fact in facts.items()])]
    lines.append(f"> {inert(verdict.headline)}")
    for heading, content in sections.items():
        lines += [f"## {heading}", *map(_in_markdown, content)]
    lines += ["## Test it, then use it", f"```sh\n{_COMMANDS}\n```"]
    _write_keeping_edits(folder / CARD, "\n\n".join(lines) + "\n")
    page = {"title": title, "facts": facts, "verdict": verdict, "sections": sections}
    _write_keeping_edits(folder / CARD_PAGE, fill_page("unseen.model", "card.html", **page))


def summary(about: About, calibration: Calibration) -> str:
    """For a terminal: the scores, the verdict, and what to try if it is weak."""
    verdict, tests = about.verdict, about.performance
    promise = [calibration.promise(about.classes)] if calibration.point.rate else []
    advice = ["What to try:", *(f"- {line}" for line in verdict.advice)] if verdict.advice else []
    grid = performance_grid(tests, TARGETS[about.target])
    table = render([replace(grid, notes=[])]) if tests else ""
    texts = (
        "\n".join(map(wrap, p)) for p in ([verdict.headline], verdict.details + promise, advice)
    )
    return "\n\n".join(filter(None, [table, *texts]))


def taught(about: About) -> str:
    plural = TARGETS[about.target].plural
    return "a number" if about.target == "number" else f"{len(about.classes)} {plural}"


def performance_grid(tests: list[Performance], target: Target) -> Grid:
    rows = [
        [
            *(test.title, str(test.tested)),
            *(metric.shown(*test.scores.get(metric.name, [None])) for metric in target.leading),
            *(percent(test.referred), percent(test.error_among_answers)),
        ]
        for test in tests
    ]
    headings = (metric.heading for metric in target.leading)
    header = ["Tested on", "Images", *headings, "Referred", "Error in the rest"]
    note = (
        f"Brackets hold 95% intervals. {target.legend} Referred images are left to a person. No "
        "image was scored by a model that trained on it."
    )
    return Grid(f"Scores {target.percent}", header, rows, [note])


def predictive_values(found: float, cleared: float, prevalence: float) -> list[float | None]:
    """Positive and negative, from sensitivity and specificity. None for an answer never given."""
    hits, false_alarms = found * prevalence, (1 - cleared) * (1 - prevalence)
    passes, misses = cleared * (1 - prevalence), (1 - found) * prevalence
    pairs = (hits, false_alarms), (passes, misses)
    return [right / (right + wrong) if right + wrong else None for right, wrong in pairs]


def _write_keeping_edits(path: Path, text: str) -> None:
    """People add to a model card. The new card must be written, so theirs gets another name."""
    if path.exists() and not is_output(path):
        names = (path.with_stem(f"{path.stem}.edited-{number}") for number in count(1))
        kept = path.rename(next(name for name in names if not name.exists()))
        log.warning("%s was edited, so it is kept as %s beside the new one.", path, kept.name)
    with output_file(path) as scratch:
        write_text(scratch, text)


def _in_markdown(part: Part) -> str:
    if isinstance(part, Grid):
        return markdown(part)
    return inert(part) if isinstance(part, str) else "\n".join(f"- {inert(line)}" for line in part)


def _facts(about: About) -> dict[str, str]:
    sizes = [size for size in about.sources.values() if size is not None]
    images = counted(sum(sizes), "image") if len(sizes) == len(about.sources) else "images"
    patients = "patients not recorded"
    if about.patients:
        patients = f"{about.patients:,} patients or other groups"
    joint = "in" if TARGETS[about.target].has_classes else "with"
    sites = (name if n is None else f"{name} ({n:,})" for name, n in about.sources.items())
    return {
        "Made": f"{f'on {about.date}, ' if about.date else ''}with unseen {about.version}",
        "Intended use": about.intended_use or "not stated",
        "Training data": f"{images} {joint} {taught(about)}; {patients}; "
        f"{counted(len(about.sources), 'site')}: {listing(sites, _MOST_NAMES)}",
        "Method": f"{about.method} on {about.backbone}, at {about.image_size} pixels, "
        f"with the view {about.view}",
    }


def _performance(model: Model) -> Iterator[Part]:
    if not (tests := model.about.performance):
        yield "This folder holds no scores. Measure them with `unseen evaluate`."
        return
    positive = model.rule.calibration.point.positive
    grid = performance_grid(tests, model.target)
    yield replace(grid, title="" if model.about.target == "class" else grid.title)
    if tests[0].recalls:
        yield _class_grid(model.about, positive)
    if (
        model.target.has_classes
        and len(model.classes) == 2
        and set(tests[0].recalls) >= set(model.classes)
    ):
        yield _predictive_grid(model.classes, tests[0], positive)


def _class_grid(about: About, positive: int | None) -> Grid:
    tests, titles = about.performance[:_MOST_TESTS], {name: name for name in about.classes}
    if positive is not None:
        found, other = about.classes[positive], about.classes[1 - positive]
        titles = {found: f"{found} (sensitivity)", other: f"{other} (specificity)"}
    names = sorted(titles, key=lambda name: tests[0].recalls.get(name, (0,)))
    rows = [
        [titles[name], *(with_interval(*test.recalls.get(name, ())) for test in tests)]
        for name in names[:_MOST_NAMES]
    ]
    target = TARGETS[about.target]
    notes = [f"Recall is the share of a {target.noun}'s images that get the right answer."]
    header, first = (
        [target.noun.capitalize(), *(f"Recall: {test.title}" for test in tests)],
        tests[0],
    )
    if len(names) > 2 or not target.has_classes:
        header += ["Prevalence", "Predictive value"]
        for row, name in zip(rows, names, strict=False):
            share = first.images.get(name, 0) / first.tested
            row += [percent(share), with_interval(*first.precisions.get(name, ()))]
        notes[0] += (
            f" The predictive value is how often that answer is right, at the prevalence in "
            f'"{first.title}".'
        )
    if len(names) > _MOST_NAMES:
        notes.append(f"These are the weakest of {len(names)} {target.plural}.")
    return Grid("", header, rows, notes)


def _predictive_grid(classes: list[str], test: Performance, positive: int | None) -> Grid:
    """For the positive class, or else the rarer."""
    sought = min(classes, key=test.images.__getitem__) if positive is None else classes[positive]
    other = classes[1 - classes.index(sought)]
    tested = test.images[sought] / sum(test.images.values())
    rows: list[list[str]] = []
    for prevalence in (tested, *_LOW_PREVALENCES):
        rates = zip(test.recalls[sought], test.recalls[other], strict=True)
        cells = [
            with_interval(mean, low or 0, 1 if high is None else high)
            for mean, low, high in zip(
                *(predictive_values(*pair, prevalence) for pair in rates), strict=True
            )
        ]
        rows.append([f"{percent(prevalence)}%" + ", as tested" * (not rows), *cells])
    note = (
        f"How often each answer is right, with no referral, if the recalls of "
        f'"{test.title}" hold. The brackets follow from the ends of those intervals.'
    )
    header = [f"Prevalence of {sought}", *(f"Predictive value of {c}" for c in (sought, other))]
    return Grid("", header, rows, [note])


def _limits(model: Model) -> Iterator[str]:
    rule, calibration = model.rule, model.rule.calibration
    if calibration.point.rate:
        yield calibration.promise(model.classes)
    yield (
        f"It refers unclear images, aiming at {100 * rule.max_error:g}% errors or fewer among the "
        "rest. That is an aim, not a guarantee: test it at your site."
    )
    if model.target.mistake:
        yield model.target.mistake
    if rule.input_check:
        yield "It also refers images unlike its training images, though it may miss some."
    else:
        yield "It has no input check, so it cannot tell when an image is of another kind."
    if not calibration.images:
        yield "Its confidence is not calibrated, as there were no images to calibrate it on."
    elif calibration.shares:
        pairs = sorted(zip(calibration.shares, model.classes, strict=True))
        shares = listing(f"{name} {percent(share)}%" for share, name in pairs)
        yield f"Its confidence assumes these shares of the classes: {shares}."
    elif model.target.has_classes:
        yield "Its confidence assumes that the classes are about equally common."
    if model.uses_other_images:
        yield "An image's label depends on the others in its batch: give it one site at a time."
    yield from model.about.notes


def _contents(model: Model) -> Iterator[str]:
    yield "The model's weights and thresholds, and the names and counts of its sites and classes."
    if model.statistics or model.rule.input_check:
        yield "Averages and spreads of image features, each over at least five images."
    if model.rule.calibration.validation is not None:
        yield "A sorted list of scores with their classes, not linked to any image."
    if model.about.target == "number":
        yield "The range of the training numbers, and a sorted list of errors, linked to no image."
    if model.trained_on is not None:
        yield (
            "A short hash of each training image. Someone who already has an image can tell "
            "whether it was used."
        )
    if rare := [name for name, n in model.about.class_counts.items() if 0 < n < FEWEST_IMAGES]:
        yield f"Weights for {listing(rare)} that were fitted to fewer than five images of each."
    yield "It holds no image, file name, path or patient id, and no single image's features."
