"""From a reader's listing to the data that the user asked for, step by step."""

from dataclasses import replace
from typing import Literal

from unseen.data.benchmarks.catalogue import Benchmark, domain_counts, recognise
from unseen.data.checks import ABOUT_TRAINING
from unseen.data.columns import column_values, optional_column
from unseen.data.dataset import Dataset, Problem
from unseen.data.filters import filtered
from unseen.data.from_listing import build
from unseen.data.groups import recognised_groups
from unseen.data.names import SPREADSHEET_ERRORS
from unseen.data.options import DataOptions
from unseen.data.readers.listing import Listing
from unseen.data.readers.targets.classes import other_readings
from unseen.data.readers.targets.grades import read_grades
from unseen.data.readers.targets.labels import read_labels, with_label_sets
from unseen.data.readers.targets.numbers import read_numbers
from unseen.data.readers.targets.truth import Truth
from unseen.data.renames import (
    Renames,
    descriptions_of,
    one_spelling,
    with_new_names,
    without_unlabelled,
)
from unseen.data.test_split import groups_in_test, rows_to_test
from unseen.support.errors import UserError
from unseen.support.progress import log

Purpose = Literal["training", "adapting", "scoring"]

_NOTES_SHOWN = 4


def dataset_from(
    found: Listing,
    options: DataOptions,
    source: str,
    purpose: Purpose,
    benchmark: Benchmark | None = None,
) -> Dataset:
    """Filter, rename, group, parse the target, set the test split aside, and decode."""
    target = options.target or "class"
    found = _with_named_columns(found, options)
    found = with_label_sets(found) if target == "labels" else replace(found, label_sets=None)
    renames, listed = Renames.of(options.rename, found), found.label_names()
    found.problems += renames.unused(found)
    found = without_unlabelled(_chosen(found, options, renames), renames)
    found = with_new_names(found, "domains", renames.domains)
    if target != "labels":
        found = with_new_names(found, "labels", renames.classes)
    if purpose != "training" and target != "labels":  # as whoever labels a sample may leave some
        blank = [row for row, text in enumerate(found.labels) if not (text or row in found.faults)]
        found = found.without(blank, "no_label", "as they have no label")
    if not found.paths:
        why = "".join(f" {problem.message}" for problem in found.problems if problem.left_out)
        raise UserError(f"No image is left to use.{why}")
    found = _with_groups(found, options)
    found, is_test = _with_test_rows(found, options, purpose == "scoring")

    if target in ("class", "grade"):
        found.labels = one_spelling(found, target, found.labels, found.distinct_labels)
    found.domains = one_spelling(found, "domain", found.domains)
    found.factors = {name: one_spelling(found, name, v) for name, v in found.factors.items()}
    truth = _truth(found, options, renames)
    outputs = truth.outputs if truth else sorted(set(found.labels) - {""})
    phrases = descriptions_of(options.describe, outputs, listed, renames)

    benchmark, is_whole = _as_benchmark(found, benchmark) if truth is None else (None, False)
    data = build(
        found, source, accept_truncated=is_whole, target=target, truth=truth, is_test=is_test
    )
    return replace(
        data,
        benchmark=benchmark.name if benchmark else None,
        descriptions={name: text for name, text in phrases.items() if name in data.outputs},
        problems=(*data.problems, *groups_in_test(data)),
        class_renames=renames.classes,
        test=data.test and replace(data.test, class_renames=renames.classes),
    )


def as_asked(found: Listing, options: DataOptions) -> Listing:
    """Filter and group images that need no labels. Their order stays as it is."""
    found = _with_named_columns(found, options)
    found = _chosen(found, options, Renames.of(options.rename, found))
    if not found.paths:
        raise UserError("No image is left after --keep and --drop. Loosen them.")
    found = _with_groups(found, options)
    return replace(found, problems=[p for p in found.problems if p.kind not in ABOUT_TRAINING])


def _with_named_columns(found: Listing, options: DataOptions) -> Listing:
    """Fill the roles that the reader left open."""
    for note in list(dict.fromkeys(found.notes))[:_NOTES_SHOWN]:
        log.info("%s", note)
    columns = options.columns
    # One config file serves training and prediction, whose images may lack those columns.
    look_up = column_values if options.needs_labels else optional_column
    for role in ("label", "domain"):
        is_open = (name := getattr(columns, role)) is not None and role not in found.roles.values()
        if is_open and (values := look_up(found, name)):
            setattr(found, f"{role}s", values)
    found.factors |= {name: values for name in columns.factors if (values := look_up(found, name))}
    if columns.group is not None:
        found.groups = column_values(found, columns.group)
    if options.per is not None:
        found.per = column_values(found, options.per)
    return found


def _chosen(found: Listing, options: DataOptions, renames: Renames) -> Listing:
    """Without the rows that are filtered out. A failed formula, such as #N/A, is never a name."""
    for kind, values in (("domain", found.domains), ("label", found.labels)):
        for row, value in enumerate(values if options.needs_labels else ()):
            if value in SPREADSHEET_ERRORS:
                cause = f"the {kind} is {value}, from a failed formula"
                found.faults[row] = "spreadsheet_error", cause

    def emptied(name: str, values: list[str]) -> list[str]:
        if errors := [value for value in values if value in SPREADSHEET_ERRORS]:
            message = f"{len(errors)} cells of the {name} hold {errors[0]}, and count as empty."
            found.problems.append(Problem("spreadsheet_error", name, message))
        return ["" if value in SPREADSHEET_ERRORS else value for value in values]

    found.groups = found.groups and emptied("group", found.groups)
    found.per = found.per and emptied("column of --per", found.per)
    found.factors = {name: emptied(name, values) for name, values in found.factors.items()}
    return filtered(found, options.keep, options.drop, renames)


def _with_groups(found: Listing, options: DataOptions) -> Listing:
    """The user's groups, or else the larger of recognised ones and the units of `per`."""
    found.per = found.per and one_spelling(found, "unit", found.per)
    if found.groups is None and not options.names_no_group:
        groups, note = recognised_groups(found, options.target in (None, "class", "grade"))
        if groups and not (found.per and _count(found.per) <= _count(groups)):
            log.info("%s", note)
            found.groups = groups
    found.groups = one_spelling(found, "group", found.groups) if found.groups else found.per
    return found


def _count(ids: list[str]) -> int:
    return len(set(ids) - {""}) + ids.count("")


def _with_test_rows(
    found: Listing, options: DataOptions, only_test: bool
) -> tuple[Listing, list[bool] | None]:
    is_test = rows_to_test(found, options)
    if is_test is None:
        return found, None
    rows = [row for row, test in enumerate(is_test) if test]
    sets = found.label_sets or [None] * len(is_test)
    if not any(found.labels[row] or ((each := sets[row]) and each.known) for row in rows):
        return found.without(rows, "unlabelled", "as a test split that has no labels"), None
    if only_test:
        rows = [row for row, test in enumerate(is_test) if not test]
        why, way_out = "as only the test split is scored", "--use-test scores them all."
        return found.without(rows, "outside_test", why, way_out), None
    return found, is_test


def _truth(found: Listing, options: DataOptions, renames: Renames) -> Truth | None:
    """None for classes, which are the labels as they are."""
    match options.target:
        case "labels":
            return read_labels(found, renames.classes)
        case "grade":
            return read_grades(found, options.grades)
        case "number":
            return read_numbers(found, options.decimal_mark)
        case None:
            found.problems += other_readings(found)
    return None


def _as_benchmark(found: Listing, named: Benchmark | None) -> tuple[Benchmark | None, bool]:
    """The benchmark that this is, and whether it may hold truncated files as its protocol does."""
    if (benchmark := named or recognise(found)) is None:
        return None, False
    counts = domain_counts(found, benchmark)
    is_whole = named is not None or benchmark.is_whole(counts)  # and no selection from it
    if is_whole and (differences := benchmark.differences(counts)):
        message = (
            f"This copy of {benchmark.name} differs from the one behind the published figures: "
            f"{differences}."
        )
        found.problems.append(Problem("benchmark_differs", benchmark.name, message))
    return benchmark, is_whole
