"""What `monitor` found, as text and as a page."""

from collections.abc import Iterable
from typing import Any

from PIL import Image

from unseen.stats.drift import FEWEST_GROUPS
from unseen.support import notebook
from unseen.support.pages import fill_page
from unseen.support.tables import Grid, percent, render, wrap

_MOST_CLASS_ROWS = 20
_SIDE = 320
_NO_ACCURACY = (
    "This check cannot measure accuracy: a model can fail with no visible change, and survive a "
    "large one. To measure it, label images with `unseen sample`, and run `unseen evaluate`."
)


class Monitoring(dict[str, Any]):
    """What `monitor --json` prints. Print it for the summary."""

    def __repr__(self) -> str:
        finding = wrap(". ".join(_finding(self)))
        return "\n\n".join([finding, render([_grid(self)]), wrap(_NO_ACCURACY)])

    def _repr_html_(self) -> str:
        return notebook.fragment(". ".join(_finding(self)), _grid(self), _NO_ACCURACY)


def monitoring_page(found: dict[str, Any], pictures: Iterable[Image.Image], title: str) -> str:
    addresses = [notebook.jpeg_address(picture, _SIDE) for picture in pictures]
    return fill_page(
        "unseen.report",
        "monitoring.html",
        title=title,
        look="mixed" if found["drift"] else "",
        finding=[part.replace("`", "") for part in _finding(found)],
        limits=_NO_ACCURACY.replace("`", ""),
        grid=_grid(found),
        pictures=list(zip(found["most_changed"], addresses, strict=True)),
    )


def _finding(found: dict[str, Any]) -> tuple[str, str]:
    """A heading, and what it rests on."""
    too_few = (
        f"A full test needs {FEWEST_GROUPS} different images or patients in a batch. If the groups "
        "are not patients, give --group-column none."
    )
    if found["test"] == "features":
        other = (
            "the earlier batch" if found["reference"] else "the images that the model learned from"
        )
        amount = "more" if found["drift"] else "no more"
        reason = f"This batch differs from {other} by {amount} than chance explains."
    else:
        no_averages = "For a full test, give an earlier batch with --reference, or train again."
        way_out = too_few if found["reference"] or found["groups"] < FEWEST_GROUPS else no_averages
        if found["test"] is None:
            return "Not tested for change", way_out
        reason = f"Only the share of unfamiliar images could be tested. {way_out}"
    changed = "The images or the class mix have changed"
    return changed if found["drift"] else "No change found", reason


def _grid(found: dict[str, Any]) -> Grid:
    batches = {"This batch": found} | (
        {"Earlier": found["reference"]} if found["reference"] else {}
    )

    def row(name: str, values: list[float | None]) -> list[str]:
        return [f"{name} (%)", *map(percent, values)]

    each = batches.values()
    rows = [["Images", *(f"{one['images']:,}" for one in each)]]
    if any(one["unreadable"] for one in each):
        rows.append(["Unreadable files", *(f"{one['unreadable']:,}" for one in each)])
    rows += [
        row(key.capitalize(), [one[key] for one in each]) for key in ("unfamiliar", "referred")
    ]
    commonest = sorted(found["mix"], key=lambda name: -sum(one["mix"][name] for one in each))
    is_ordered = found["target"] in ("grade", "number")
    for name in (list(found["mix"]) if is_ordered else commonest)[:_MOST_CLASS_ROWS]:
        rows.append(row(f"Answered {name}", [one["mix"][name] for one in each]))
    notes = ["--json gives every class."] * (len(commonest) > _MOST_CLASS_ROWS)
    if found["stable"] is not None:
        rows.append([*row("Stable answers", [found["stable"]]), *[""] * (len(batches) - 1)])
        notes.append(
            "A stable answer stays the same when the batch's average scores are moved to the usual "
            "ones. A low share means that the images or the class mix have changed."
        )
    return Grid("", ["", *batches], rows, notes)
