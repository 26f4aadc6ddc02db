"""`unseen.sample` and `unseen.monitor`, for a site that has images but no labels yet."""

from collections import Counter
from itertools import islice
from pathlib import Path
from typing import Any

from unseen.api.arguments import Place, check_reading, model_of
from unseen.data.checks import warn_of
from unseen.data.images.sequences import FileImages
from unseen.data.readers.listing import Listing
from unseen.data.unlabelled import images_in
from unseen.model import monitoring
from unseen.model.model import Model
from unseen.model.sampling import absolute_paths, draw, group_codes
from unseen.report.site_monitor import Monitoring, monitoring_page
from unseen.report.site_sample import PAGE, TABLE, Sample, write_picture, write_sample
from unseen.support.errors import UserError
from unseen.support.files import write_text
from unseen.support.outputs import output_file, require_replaceable
from unseen.support.progress import log, progress
from unseen.support.tables import counted


def sample(
    model: Model | Place,
    images: Any,
    *,
    count: int,
    out: Place,
    add_to: Place | None = None,
    seed: int = 0,
    **reading: Any,
) -> Sample:
    """Draw images at random for a person to label, one for each patient where that is known.

    Args:
        model: A model's folder, or the result of `load_model`. It gives the classes.
        images: Image files, folders, or a table or DataFrame that lists files.
        count: How many to draw.
        out: The folder that gets `labels.csv` and the labelling page, `index.html`.
        add_to: An earlier sample's labels. They are kept, and `count` other images are added.
        seed: Another seed gives another draw.
        **reading: The arguments of `load_data`, such as `group_column`.

    Returns:
        The `paths` that were drawn, and the files `labels` and `page`.

    Example:
        >>> print(sample("model", "new-scans", count=100, out="to-label"))
    """
    folder = Path(out)
    if count < 1:
        raise UserError(f"--count is the number of images to draw, such as 100, not {count}.")
    if folder.is_file():
        raise UserError(f"{folder} is a file. Give --out a folder.")
    for name in (TABLE, PAGE):
        require_replaceable(folder / name)
    loaded, listed = model_of(model, None), _listed(images, reading)
    if not isinstance(listed.images, FileImages | None) or not listed.paths:
        raise UserError(f"{TABLE} names files. Save the images, and give their folder.")
    earlier = [] if add_to is None else _labels_in(Path(add_to))
    paths, pictures, passed_over = [], [], Counter[str]()
    drawn = draw(loaded, listed, seed, [path for path, _ in earlier], passed_over)
    with progress("Drawing images", count) as advance:
        for path, digest, picture in islice(drawn, count):
            paths.append(path)
            pictures.append(write_picture(folder, digest, picture))
            advance(1)
    for why, number in passed_over.items():
        log.warning("Passed over %s %s.", counted(number, "image"), why)
    if not paths:
        raise UserError("There is no image left to draw. Give images that are new to the model.")
    if (groups := group_codes(listed).max() + 1) < len(listed.paths):
        log.info(
            "The images are in %s, and at most one is drawn from each. To ignore the groups, "
            "give --group-column none.",
            counted(groups, "group"),
        )
    if len(paths) < count:
        log.warning(
            "Only %d of the %d images that you asked for could be drawn.", len(paths), count
        )
    write_sample(
        found := Sample(folder, paths, earlier),
        pictures,
        loaded.about.grades or loaded.classes,
        loaded.about.target,
    )
    return found


def monitor(
    model: Model | Place,
    images: Any,
    *,
    reference: Any = None,
    page: Place | None = None,
    max_error: float | None = None,
    device: str | None = None,
    **reading: Any,
) -> Monitoring:
    """Check whether a batch of images has changed. With no labels, it cannot measure accuracy.

    Args:
        model: A model's folder, or the result of `load_model`.
        images: What `Model.classify` takes.
        reference: An earlier batch to compare with. The default is the model's sources.
        page: An HTML file to write, with the most changed images.
        max_error: The error rate allowed among the answers that are not referred.
        device: Where a trained network runs.
        **reading: The arguments of `load_data`, such as `group_column`, for both batches.

    Returns:
        A dict with the keys of `unseen monitor --json`. It prints as a summary.

    Example:
        >>> monitor("model", "scans/june", reference="scans/may")["drift"]
    """
    if page is not None:
        require_replaceable(Path(page))
    loaded, listed = model_of(model, device).with_max_error(max_error), _listed(images, reading)
    earlier = None if reference is None else _listed(reference, reading)
    found, rows = monitoring.monitor(loaded, listed, earlier)
    if page is not None:
        pictures = (loaded.about.intensity.apply(listed.read(row)) for row in rows)
        name = "A model" if isinstance(model, Model) else Path(model).resolve().name
        with output_file(Path(page)) as scratch:
            write_text(scratch, monitoring_page(found, pictures, f"{name} on {listed.name}"))
        log.info("Wrote %s.", page)
    return Monitoring(found)


def _listed(images: Any, reading: dict[str, Any]) -> Listing:
    check_reading(reading)
    listed = images_in(images, **reading)
    warn_of(listed.problems)
    return listed


def _labels_in(table: Path) -> list[tuple[str, str]]:
    listed = images_in(table)
    if "label" not in listed.columns:
        raise UserError(
            f"{table} has no column `label`. Give --add-to an earlier sample's {TABLE}."
        )
    return list(zip(absolute_paths(listed), listed.columns["label"], strict=True))
