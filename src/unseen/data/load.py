"""The one way in: any form of data becomes a checked `Dataset`."""

import difflib
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from unseen.data.benchmarks import catalogue as benchmarks
from unseen.data.benchmarks.mnist import (
    colored_mnist,
    full_rotated_mnist,
    mnist_file,
    rotated_mnist,
)
from unseen.data.benchmarks.spawrious import spawrious
from unseen.data.checks import find_problems, refusal
from unseen.data.dataset import Dataset
from unseen.data.estimated_domains import with_estimated_domains
from unseen.data.options import DataOptions, absolute
from unseen.data.prepare import Purpose, dataset_from
from unseen.data.readers.by_path import list_paths
from unseen.data.readers.image_files import is_image
from unseen.data.readers.in_memory import annotate, list_memory
from unseen.data.readers.listing import Listing
from unseen.data.readers.tables.find_files import Places
from unseen.data.readers.tables.frames import object_table
from unseen.data.readers.tables.read import list_table
from unseen.data.renames import Renames, descriptions_of
from unseen.support.errors import UserError, listing


def load_data(
    source: Any,
    *,
    labels: Any = None,
    domains: Any = None,
    groups: Any = None,
    factors: Mapping[str, Any] | None = None,
    path_column: str | None = None,
    label_column: str | Sequence[str] | None = None,
    domain_column: str | None = None,
    group_column: str | None = None,
    factor_columns: Sequence[str] = (),
    image_root: str | os.PathLike[str] | None = None,
    rename: Mapping[str, Any] | None = None,
    skip_bad: bool = False,
    estimate_domains: int | None = None,
    encoding: str | None = None,
    describe: Mapping[str, str] | None = None,
    keep: Mapping[str, Any] | Sequence[str] | None = None,
    drop: Mapping[str, Any] | Sequence[str] | None = None,
    path_template: str | None = None,
    levels: str | None = None,
    labels_from: str | None = None,
    test_split: Mapping[str, Any] | Sequence[str] | None = None,
    use_test: bool = False,
    target: str | None = None,
    grades: Sequence[Any] | None = None,
    per: str | None = None,
    decimal_mark: str | None = None,
) -> Dataset:
    """Read labelled images, decode each once, and check them.

    Args:
        source: A folder, archive, table, split list or benchmark's name, or a list of such paths
            with one for each site. Or a DataFrame, a PyTorch or Hugging Face data set, or images
            in an array or list.
        labels: For images in an array or list, the label of each. With `target="labels"`, a list
            of names or a row of 1, 0 and NaN for each.
        domains: For data in memory, each image's site.
        groups: For data in memory, each image's patient.
        factors: For data in memory, further nuisance factors by name.
        path_column: The table's column of images, if its name is unusual.
        label_column: Its column of labels, or several columns of 1 and 0.
        domain_column: Its column of sites.
        group_column: Its column of patients, or "none". The default is a recognised one.
        factor_columns: Its columns of further nuisance factors.
        image_root: What the table's paths are relative to.
        rename: New names by old ones. None drops a class, and "*" stands for all others.
        skip_bad: Leave out unusable rows and record them, in place of raising `UserError`.
        estimate_domains: Cluster data that has no domains into this many styles.
        encoding: The table's, if it is not UTF-8, UTF-16 or Windows-1252.
        describe: A phrase for each class, for backbones that read text.
        keep: Use only these rows, as in `{"site": ["oslo"]}`.
        drop: Leave out these rows.
        path_template: Builds paths from columns, as in "tiles/{slide}_{x}.png".
        levels: What the folders' levels are, as in "domain/class/group".
        labels_from: "folders" or "tables", where a folder has both.
        test_split: The test rows, as in `{"fold": [4]}`, if no name says which they are.
        use_test: Treat a test folder or split like the other images.
        target: "class", "labels", "grade" or "number". The default is "class", unless the labels
            could be something else.
        grades: The grades from the lowest to the highest, if they are words.
        per: The column of the patients or parts that get one answer each.
        decimal_mark: "." or ",", if the numbers do not show which it is.

    Returns:
        The data, with what the checks found in its `problems`. The images of a test folder or
        split are not among its own, but in its `test`.

    Example:
        >>> data = load_data("scans.csv", target="number", label_column="age")
    """
    arguments = {name: value for name, value in locals().items() if name != "source"}
    return _usable(source, DataOptions(**arguments), "training")


def load_labelled(source: Any, **arguments: Any) -> Dataset:
    """Labelled images for a finished model to adapt to. Pass the model's `target` and `grades`."""
    return _usable(source, DataOptions(**arguments), "adapting")


def load_for_scoring(source: Any, **arguments: Any) -> Dataset:
    """Labelled images to score a model on: only the test split, if there is one."""
    data = _usable(source, options := DataOptions(**arguments), "scoring")
    return data if options.use_test else data.test or data


def _usable(source: Any, options: DataOptions, purpose: Purpose) -> Dataset:
    data = examine(source, options, purpose)
    if data is not source and (why := refusal(data, options.skip_bad, purpose == "training")):
        raise UserError(why)
    return data


def examine(source: Any, options: DataOptions, purpose: Purpose = "training") -> Dataset:
    """Read and check the data. Raises only if it cannot even be listed."""
    if isinstance(source, Dataset):
        return _already_loaded(source, options)
    if purpose != "training":
        options.target = options.target or "class"
    sources = _paths_in(source, options)
    if sources:
        data = _read_named(sources, options, purpose)
    else:
        found = _list_objects(source, options)
        data = dataset_from(found, options, found.paths[0], purpose)
    if options.estimate_domains is not None and len(data):
        data = with_estimated_domains(data, options.estimate_domains)
    if benchmarks.has_small_images(data.benchmark):  # sound by design
        return data
    return replace(data, problems=(*data.problems, *find_problems(data)))


def _already_loaded(data: Dataset, options: DataOptions) -> Dataset:
    met = {"target": options.target == data.target, "grades": options.grades == [*data.outputs]}
    unmet = [name for name in options.changes() if not met.get(name)]
    if unmet := unmet + ["use_test"] * bool(options.use_test and data.test):
        raise UserError(
            f"This data is already loaded, so {listing(unmet)} would have no effect. "
            "Pass that with the images themselves."
        )
    return data


def _paths_in(source: Any, options: DataOptions) -> list[str]:
    """The folders, tables or names that `source` is. Empty for data in memory."""
    if isinstance(source, str | os.PathLike):
        return [os.fspath(source)]
    if not isinstance(source, list | tuple) or options.labels is not None:
        return []
    paths = [os.fspath(item) for item in source if isinstance(item, str | os.PathLike)]
    return paths if len(paths) == len(source) and not (paths[1:] and is_image(paths[0])) else []


def _list_objects(source: Any, options: DataOptions) -> Listing:
    if options.levels or options.labels_from:
        raise UserError("levels and labels_from are for folders. Leave them out.")
    table = object_table(source) if options.labels is None else None
    if table is None:
        found = list_memory(source, options.labels, options.target)
    else:
        found = list_table(table, options.columns, table.name, Places(Path.cwd(), options.root))
    annotate(found, options.domains, options.groups, options.factors)
    return found


def _read_named(sources: list[str], options: DataOptions, purpose: Purpose) -> Dataset:
    if {"labels", "domains", "groups", "factors"} & {*options.changes()}:
        raise UserError(
            f"labels, domains, groups and factors are for data in memory. {sources[0]} brings its "
            "own; choose among a table's with label_column and the like."
        )
    resolved = [_resolve(each, options.root) for each in sources]
    paths = [path for path, _ in resolved if path is not None]
    name = resolved[0][1] if len(sources) == 1 else None
    if len(paths) < len(sources) or benchmarks.has_small_images(name) or mnist_file(paths[0]):
        return _digits(sources, paths, name, options)

    found = _list_benchmark(name, paths[0], options) if name else list_paths(paths, options)
    options.image_root = options.image_root or found.image_root
    origin = options.origin(list(map(str, paths)) if len(paths) > 1 else name or str(paths[0]))
    if name:  # Its protocol uses every image, and says what is grouped.
        found.name, group = name, options.group_column or "none"
        options = replace(options, group_column=group, use_test=not options.test_split)
    benchmark = benchmarks.BENCHMARKS[name] if name else None
    data = dataset_from(found, options, str(paths[0]), purpose, benchmark)
    return replace(data, origin=origin)


def _list_benchmark(name: str, folder: Path, options: DataOptions) -> Listing:
    if name in benchmarks.SPAWRIOUS:
        return spawrious(folder, name)
    if name in ("camelyon17", "fmow"):
        from unseen.data.benchmarks import wilds  # which imports pandas

        return getattr(wilds, name)(folder)
    return list_paths([folder], replace(options, labels_from="folders"))


def _digits(
    sources: list[str], paths: list[Path], name: str | None, options: DataOptions
) -> Dataset:
    if len(sources) > 1:
        raise UserError("MNIST cannot be joined with other data. Give it alone.")
    allowed = {"describe", "estimate_domains", "image_root", "encoding"}
    allowed |= {"target"} if options.target == "class" else set()
    if unusable := sorted(set(options.changes()) - allowed):
        raise UserError(f"{sources[0]} is a fixed benchmark. Leave out {listing(unusable)}.")
    from_files = colored_mnist if name == benchmarks.COLORED_MNIST else full_rotated_mnist
    data = from_files(paths[0]) if paths else rotated_mnist()
    if not options.describe:
        return data
    phrases = descriptions_of(options.describe, data.classes, (), Renames())
    origin = (data.origin or {}) | {"describe": options.describe}
    return replace(data, descriptions=phrases, origin=origin)


def _resolve(source: str, image_root: Path | None) -> tuple[Path | None, str | None]:
    """A path, a benchmark's name, or both. A path that exists wins over a name."""
    path, name = absolute(source), benchmarks.canonical_name(source)
    # People name a folder of results after its data, and that must not hide the embedded digits.
    if source == benchmarks.EMBEDDED:
        return None, source
    if image_root and name in benchmarks.BENCHMARKS and benchmarks.BENCHMARKS[name].by_name_only:
        return benchmarks.benchmark_folder(name, image_root), name
    if source.strip() and os.path.exists(path):  # noqa: PTH110 (Path's raises on some names)
        return path, None
    if name:
        return None if name == benchmarks.EMBEDDED else benchmarks.benchmark_folder(name), name
    if "://" in source:
        raise UserError(f"{source} is an address. Download the data, and give its path.")
    known = list(benchmarks.NAMES)
    if os.access(path.parent, os.R_OK) and path.parent.is_dir():
        known += [str(Path(source).parent / entry.name) for entry in path.parent.iterdir()]
    nearest = difflib.get_close_matches(source, known, n=1, cutoff=0.7)
    raise UserError(
        f"{source!r} does not exist.{f' Did you mean {nearest[0]!r}?' if nearest else ''} "
        f"Give a folder, an archive, a table or a benchmark ({', '.join(benchmarks.NAMES)})."
    )
