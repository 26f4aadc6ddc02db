"""The one way in: any form of data becomes a checked `Dataset`."""

import difflib
import os
import re
from collections.abc import Mapping, Sequence, Sized
from dataclasses import dataclass, field, replace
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
from unseen.data.checks import find_problems, summarise
from unseen.data.dataset import Dataset, Problem
from unseen.data.estimated_domains import with_estimated_domains
from unseen.data.from_listing import Survey, build
from unseen.data.readers.by_path import Reading, list_paths
from unseen.data.readers.image_files import is_image
from unseen.data.readers.in_memory import annotate, list_memory
from unseen.data.readers.listing import Listing
from unseen.data.readers.tables.find_files import Places
from unseen.data.readers.tables.frames import object_table
from unseen.data.readers.tables.read import list_table
from unseen.data.readers.tables.table import Columns
from unseen.data.shaping import Renames, descriptions_of, filters_from, shaped, with_named_columns
from unseen.support.errors import UserError, listing, unknown_name
from unseen.support.progress import log

_BAD_ROWS_SHOWN = 20
_NOTES_SHOWN = 4
_LEVELS = {"label": "class", "site": "domain"} | {
    name: name for name in ("class", "domain", "group")
}
_LABEL_SOURCES = ("folders", "tables")


@dataclass
class Request:
    """How to read some data: the arguments of `load_data`."""

    labels: Any = None
    domains: Any = None
    groups: Any = None
    factors: Mapping[str, Any] | None = None
    path_column: str | None = None
    label_column: str | None = None
    domain_column: str | None = None
    group_column: str | None = None
    factor_columns: Sequence[str] = ()
    image_root: str | os.PathLike[str] | None = None
    rename: Mapping[str, Any] = field(default_factory=dict)
    skip_bad: bool = False
    estimate_domains: int | None = None
    encoding: str | None = None
    describe: Mapping[str, str] = field(default_factory=dict)
    keep: Any = None
    drop: Any = None
    path_template: str | None = None
    levels: str | None = None
    labels_from: str | None = None
    test_split: Any = None
    use_test: bool = False

    def __post_init__(self) -> None:
        factors = self.factor_columns or ()
        self.factor_columns = [factors] if isinstance(factors, str) else list(factors)
        self.rename = _as_text(self.rename or {})
        self.keep, self.drop = filters_from(self.keep, "--keep"), filters_from(self.drop, "--drop")
        if self.labels_from not in (None, *_LABEL_SOURCES):
            raise unknown_name("--labels-from", str(self.labels_from), _LABEL_SOURCES)
        self.describe = {str(name): str(text or "") for name, text in (self.describe or {}).items()}

    @property
    def columns(self) -> Columns:
        named = (self.path_column, self.label_column, self.domain_column, self.group_column)
        return Columns(*named, tuple(self.factor_columns), self.encoding, self.path_template)

    def reading(self) -> Reading:
        image_root = _absolute(self.image_root) if self.image_root else None
        if image_root and not image_root.is_dir():
            raise UserError(f"The image root {image_root} is not a folder. Check --image-root.")
        written = re.split(r"[/\\,]", self.levels or "")
        levels = tuple(_LEVELS.get(name.lower(), name) for name in map(str.strip, written) if name)
        return Reading(self.columns, image_root, levels, self.labels_from)

    def given(self) -> list[str]:
        """The arguments that would change the data. `skip_bad` only permits something."""
        return [
            name
            for name, value in vars(self).items()
            if name not in ("skip_bad", "use_test")
            and value is not None
            and not (isinstance(value, Sized) and len(value) == 0)
        ]

    def origin(self, source: str | list[str]) -> dict[str, Any]:
        """The JSON arguments that read `source` again, from any working folder."""
        arguments = vars(self) | {"image_root": self.image_root and str(_absolute(self.image_root))}
        return {"source": source} | {name: value for name, value in arguments.items() if value}


def load_data(
    source: Any,
    *,
    labels: Any = None,
    domains: Any = None,
    groups: Any = None,
    factors: Mapping[str, Any] | None = None,
    path_column: str | None = None,
    label_column: str | None = None,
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
) -> Dataset:
    """Read labelled images, decode each once, and check them.

    `source` is a folder, an archive, a table, split lists, a benchmark's name, a DataFrame, a
    PyTorch or Hugging Face data set, or images in an array or list. The last come with `labels`,
    and may come with `domains`, `groups` and `factors`, each holding one value per image.
    A list of paths with no `labels` is several such sources, one for each site.
    `keep` and `drop` filter rows, as in `{"site": ["oslo"]}`. `rename` maps names to new ones, and
    `describe` maps classes to phrases. Unusable rows raise `UserError`, unless `skip_bad` drops
    them. `estimate_domains` clusters data that has no domains into that many styles.
    What the checks find is kept in the result's `problems`.
    """
    request = Request(**{name: value for name, value in locals().items() if name != "source"})
    survey = examine(source, request)
    if survey.data is not source and (refusal := obstacle(survey, skip_bad)):
        raise UserError(refusal)
    return survey.data


def load_labelled(source: Any, **flags: Any) -> Dataset:
    """Labelled images for a finished model to adapt to."""
    return load_data(source, **flags)


def load_for_scoring(source: Any, **flags: Any) -> Dataset:
    """Labelled images to score a model on: the test split, if there is one."""
    data = load_labelled(source, **flags)
    return data.test or data


def examine(source: Any, request: Request) -> Survey:
    """Read and check the data. Raises only if it cannot even be listed."""
    if isinstance(source, Dataset):
        if given := request.given():
            raise UserError(
                f"This data is already loaded, so {listing(given)} would have no effect. "
                "Pass that with the images themselves."
            )
        return Survey(source, ())
    survey = _read(source, request)
    if request.estimate_domains is not None and len(survey.data):
        data = with_estimated_domains(survey.data, request.estimate_domains)
        survey = replace(survey, data=data)
    return _checked(survey)


def _read(source: Any, request: Request) -> Survey:
    how = request.reading()
    if isinstance(source, str | os.PathLike):
        return _examine_named([os.fspath(source)], request, how)
    if isinstance(source, list | tuple) and source and request.labels is None:
        are_paths = all(isinstance(item, str | os.PathLike) for item in source)
        if are_paths and (len(source) == 1 or not is_image(os.fspath(source[0]))):
            return _examine_named(list(map(os.fspath, source)), request, how)

    if how.levels or how.labels_from:
        raise UserError("levels and labels_from are for folders. Leave them out.")
    table = object_table(source) if request.labels is None else None
    if table is None:
        found = list_memory(source, request.labels)
    else:
        found = list_table(table, request.columns, table.name, Places(Path.cwd(), how.image_root))
    annotate(found, request.domains, request.groups, request.factors)
    found, phrases = _shaped(found, request)
    survey = build(found, found.paths[0], False)
    return _described(survey, phrases)


def _shaped(found: Listing, request: Request) -> tuple[Listing, dict[str, str]]:
    """The listing as the user asked for it, and the phrases for its classes."""
    for note in list(dict.fromkeys(found.notes))[:_NOTES_SHOWN]:
        log.info("%s", note)
    found = with_named_columns(found, request.columns)
    listed, renames = set(found.labels), Renames.of(request.rename, found)
    found = shaped(found, request.keep, request.drop, renames)
    return found, descriptions_of(request.describe, sorted({*found.labels} - {""}), listed, renames)


def _described(survey: Survey, phrases: dict[str, str], **changes: Any) -> Survey:
    phrases = {name: text for name, text in phrases.items() if name in survey.data.classes}
    return replace(survey, data=replace(survey.data, descriptions=phrases, **changes))


def obstacle(survey: Survey, skip_bad: bool) -> str | None:
    """Why this data cannot be trained on, with the way out as its last line; None if it can."""
    bad, usable = survey.bad_rows, len(survey.data)
    if bad and not (skip_bad and usable):
        way_out = (
            "Mend or remove those images"
            + ", or leave them out with --skip-bad" * bool(usable)
            + "."
        )
        if sum(problem.kind == "missing_file" for problem in bad) > usable:
            way_out += " If the images lie in another folder, name it with --image-root."
        count = f"{len(bad)} of {len(bad) + usable} images cannot be used."
        return "\n".join([count, *summarise(bad, _BAD_ROWS_SHOWN), way_out])
    if apart := [p.message for p in survey.data.problems if p.kind == "unshared_classes"]:
        way_out = (
            "If these are the same classes, give them one name in a --config file, as in "
            "`rename: {vogel: bird}`. If the folders are not DOMAIN/CLASS, name their levels, "
            "as in --levels class/group."
        )
        return "\n".join([*apart[:5], way_out])
    return None


def _examine_named(sources: list[str], request: Request, how: Reading) -> Survey:
    source = sources[0]
    given = (request.labels, request.domains, request.groups, request.factors)
    if any(values is not None for values in given):
        raise UserError(
            f"labels, domains, groups and factors are for data in memory. {source} brings its "
            "own; choose among a table's with label_column and the like."
        )
    resolved = [_resolve(each, how.image_root) for each in sources]
    paths = [path for path, _ in resolved if path is not None]
    name = resolved[0][1] if len(sources) == 1 else None
    if len(paths) < len(sources) or benchmarks.has_small_images(name) or mnist_file(paths[0]):
        return _digits(sources, paths, name, request)

    listed = _list_benchmark(name, paths[0], how) if name else list_paths(paths, how)
    found, phrases = _shaped(listed, request)
    benchmark = benchmarks.BENCHMARKS[name] if name else benchmarks.recognise(found)
    accept_truncated = False
    if benchmark:
        counts = benchmarks.domain_counts(found, benchmark)
        # As the protocol does. A user's own selection from a benchmark is held to the usual rule.
        accept_truncated = bool(name) or benchmark.is_whole(counts)
        if accept_truncated and benchmark.differences(counts):
            found.problems.append(_differences(benchmark, counts))
    where = list(map(str, paths)) if len(paths) > 1 else name or str(paths[0])
    request.image_root = request.image_root or listed.image_root
    return _described(
        build(found, str(paths[0]), accept_truncated),
        phrases,
        name=name or found.name,
        benchmark=benchmark.name if benchmark else None,
        origin=request.origin(where),
    )


def _list_benchmark(name: str, folder: Path, how: Reading) -> Listing:
    if name in benchmarks.SPAWRIOUS:
        return spawrious(folder, name)
    if name in ("camelyon17", "fmow"):
        from unseen.data.benchmarks import wilds  # which imports pandas

        return getattr(wilds, name)(folder)
    return list_paths([folder], replace(how, labels_from="folders"))


def _digits(sources: list[str], paths: list[Path], name: str | None, request: Request) -> Survey:
    if len(sources) > 1:
        raise UserError("MNIST cannot be joined with other data. Give it alone.")
    if unusable := set(request.given()) - {
        "describe",
        "estimate_domains",
        "image_root",
        "encoding",
    }:
        raise UserError(
            f"{sources[0]} is a fixed benchmark. Leave out {listing(sorted(unusable))}."
        )
    from_files = colored_mnist if name == benchmarks.COLORED_MNIST else full_rotated_mnist
    data = from_files(paths[0]) if paths else rotated_mnist()
    if not request.describe:
        return Survey(data, ())
    phrases = descriptions_of(request.describe, data.classes, (), Renames())
    origin = (data.origin or {}) | {"describe": request.describe}
    return _described(Survey(data, ()), phrases, origin=origin)


def _as_text(names: Mapping[Any, Any]) -> dict[str, Any]:
    return {
        str(old): _as_text(new) if isinstance(new, Mapping) else None if new is None else str(new)
        for old, new in names.items()
    }


def _resolve(source: str, image_root: Path | None) -> tuple[Path | None, str | None]:
    """A path, a benchmark's name, or both. A path that exists wins over a name."""
    path, name = _absolute(source), benchmarks.canonical_name(source)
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


def _differences(benchmark: benchmarks.Benchmark, counts: dict[str, int]) -> Problem:
    message = (
        f"This copy of {benchmark.name} differs from the one behind the published figures: "
        f"{benchmark.differences(counts)}."
    )
    return Problem("benchmark_differs", benchmark.name, message)


def _checked(survey: Survey) -> Survey:
    if benchmarks.has_small_images(survey.data.benchmark):  # sound by design
        return survey
    problems = (*survey.data.problems, *find_problems(survey.data))
    return replace(survey, data=replace(survey.data, problems=problems))


def _absolute(path: str | os.PathLike[str]) -> Path:
    # Unlike Path's methods, these resolve `..` but not links, and pass over an unknown `~name`.
    return Path(os.path.abspath(os.path.expanduser(path)))  # noqa: PTH100, PTH111
