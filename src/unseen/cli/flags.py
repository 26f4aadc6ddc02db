"""Flags that several commands share.

A command takes a whole group through one parameter annotated with the group's dataclass.
"""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

from unseen.cli.config_file import ConfigFile, apply_config
from unseen.support.errors import UserError
from unseen.support.plugins import load_plugin

Data = Annotated[
    list[str],
    typer.Argument(
        metavar="DATA...",
        help="A folder, archive, table or benchmark's name; or one for each site.",
    ),
]
ModelFolder = Annotated[Path, typer.Argument(metavar="MODEL", help="A run's folder.")]
Images = Annotated[list[Path], typer.Argument(metavar="PATH...", help="Images, folders or tables.")]
Out = Annotated[Path, typer.Option(metavar="DIR", help="Where to write. A rerun continues it.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.")]
Holdout = Annotated[
    list[str] | None, typer.Option(metavar="DOMAIN", help="A domain to hold out. Repeatable.")
]
TimeLimit = Annotated[
    str | None, typer.Option(metavar="5m", help="Give the best answer that fits in this time.")
]
Plugin = Annotated[
    list[Path] | None,
    typer.Option(metavar="FILE.py", help="Your own methods, backbones or augmentations."),
]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="List the runs and their expected time, and stop.")
]
Workers = Annotated[
    int | None, typer.Option(help="Runs at a time.  [default: what the machine has room for]")
]
Executor = Annotated[
    str | None,
    typer.Option(help="local, ray, or slurm:partition=gpu,time=120,gpus=1.  [default: local]"),
]
Metric = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help="What ranks: balanced_accuracy (default), accuracy, macro_f1 or auroc. For labels: "
        "auroc, average_precision, macro_f1. For grades: kappa, mae. For numbers: spearman, mae, "
        "rmse.",
    ),
]
By = Annotated[
    list[str] | None,
    typer.Option(metavar="COLUMN", help="Also score each subgroup of this column. Repeatable."),
]
Positive = Annotated[
    str | None, typer.Option(metavar="CLASS", help="Of two classes, the one to detect.")
]
Pool = Annotated[
    str | None,
    typer.Option(
        metavar="mean|any",
        help="With --per: average the images, or go by the most severe one.  [default: mean]",
    ),
]
MaxError = Annotated[
    float | None,
    typer.Option(
        metavar="X",
        help="The error rate allowed among answers not referred to a person.  [default: 0.1]",
    ),
]


@dataclass(frozen=True)
class PointFlags:
    """The operating point of a two-class model."""

    positive: Positive = None
    specificity: Annotated[
        float | None, typer.Option(metavar="X", help="Such as 0.9, set on source validation.")
    ] = None
    sensitivity: Annotated[
        float | None, typer.Option(metavar="X", help="The same, in place of --specificity.")
    ] = None


@dataclass(frozen=True)
class DataFlags:
    """How to read images, with or without labels."""

    path_column: Annotated[str | None, typer.Option(help="The table's column of files.")] = None
    label_column: Annotated[
        str | None, typer.Option(help="Its column of labels, or several 0/1 columns as A,B,C.")
    ] = None
    target: Annotated[
        str | None,
        typer.Option(
            metavar="KIND",
            help="What to predict: class, labels, grade or number.  [default: class]",
        ),
    ] = None
    grades: Annotated[
        str | None, typer.Option(metavar="LOW,...,HIGH", help="The order of grades that are words.")
    ] = None
    per: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="One answer for each patient or part.")
    ] = None
    domain_column: Annotated[str | None, typer.Option(help="Its column of sites.")] = None
    group_column: Annotated[
        str | None,
        typer.Option(
            help="Its column of patients, or none. A group stays on one side of every split.  "
            "[default: a patient or lesion column]"
        ),
    ] = None
    factor_column: Annotated[
        list[str] | None, typer.Option(help="A further nuisance factor for POEM. Repeatable.")
    ] = None
    image_root: Annotated[
        Path | None, typer.Option(metavar="DIR", help="What the table's paths are relative to.")
    ] = None
    path_template: Annotated[
        str | None, typer.Option(help="Builds paths from columns, as in 'tiles/{slide}_{x}.png'.")
    ] = None
    levels: Annotated[
        str | None, typer.Option(help="What the folders' levels are, as in domain/class/group.")
    ] = None
    labels_from: Annotated[
        str | None, typer.Option(help="folders or tables, where a folder has both.")
    ] = None
    keep: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN=A,B", help="Use only these. Repeatable.")
    ] = None
    drop: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN=A,B", help="Leave these out. Repeatable.")
    ] = None
    test_split: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN=A,B", help="The test images, if no name says which they are."),
    ] = None
    use_test: Annotated[
        bool, typer.Option("--use-test", help="Treat a test folder or split like the other images.")
    ] = False
    encoding: Annotated[
        str | None, typer.Option(help="The table's, if not UTF-8, UTF-16 or Windows-1252.")
    ] = None
    decimal_mark: Annotated[
        str | None, typer.Option(metavar=".|,", help="For numbers that do not show it, as 1,234.")
    ] = None
    skip_bad: Annotated[
        bool, typer.Option("--skip-bad", help="Drop and record unreadable files and empty cells.")
    ] = False
    estimate_domains: Annotated[
        int | None, typer.Option(metavar="K", help="No domains? Cluster images into K styles.")
    ] = None
    file: Annotated[
        ConfigFile,
        typer.Option(
            "--config",
            metavar="FILE.yaml",
            help="Flags and settings from a file.",
            parser=Path,
            callback=apply_config,
            is_eager=True,
        ),
    ] = None  # type: ignore[assignment]

    def arguments(self) -> dict[str, Any]:
        """The keyword arguments of `load_data` and `images_in`."""
        given = dict(vars(self))
        given["factor_columns"] = given.pop("factor_column")
        return given.pop("file").data | given


@dataclass(frozen=True)
class RunFlags:
    preset: Annotated[
        str | None,
        typer.Option(help="quick (default), scratch, finetune, poem-paper, dir-paper, domainbed."),
    ] = None
    backbone: Annotated[
        str | None, typer.Option(help="small-cnn, a timm or Hugging Face name, or a local path.")
    ] = None
    image_size: Annotated[int | None, typer.Option(help="Side that images are resized to.")] = None
    view: Annotated[
        str | None,
        typer.Option(help="How a frozen backbone sees images: auto, square, whole, tiles."),
    ] = None
    steps: Annotated[int | None, typer.Option(help="Training steps.")] = None
    device: Annotated[str | None, typer.Option(help="auto, cpu, cuda, cuda:N or mps.")] = None
    set: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="A setting (lr) or option (coral.weight)."),
    ] = None

    def arguments(self, file: ConfigFile) -> dict[str, Any]:
        """The `preset` and `settings` arguments of `compare` and `train`."""
        settings = dict(file.settings)
        for assignment in self.set or ():
            key, equals, value = assignment.partition("=")
            if not equals:
                raise UserError(f"--set takes key=value, such as lr=1e-4, not {assignment!r}.")
            settings[key.strip()] = value
        for name in ("backbone", "image_size", "view", "steps", "device"):
            if getattr(self, name) is not None:
                settings[name] = getattr(self, name)
        return {"preset": self.preset and self.preset.lower(), "settings": settings}


def those_set(**flags: Any) -> dict[str, Any]:
    """Those that the command line or the config file has set. The Python API has the defaults."""
    return {name: value for name, value in flags.items() if value is not None}


def print_and_stop(plan: str) -> None:
    """What --dry-run does with a command's plan."""
    print(plan)
    raise typer.Exit


def with_flag_groups(command: Callable[..., None], takes_plugins: bool) -> Callable[..., None]:
    """Show Typer each group's fields as flags of the command, and perhaps --plugin."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: p.annotation for name, p in own.items() if dataclasses.is_dataclass(p.annotation)
    }
    flags = [parameter for name, parameter in own.items() if name not in groups]
    for group in groups.values():
        flags += inspect.signature(group).parameters.values()
    if takes_plugins:
        kind = inspect.Parameter.KEYWORD_ONLY
        flags.append(inspect.Parameter("plugin", kind, default=None, annotation=Plugin))

    @functools.wraps(command)
    def expanded(**given: Any) -> None:
        for file in given.pop("plugin", None) or ():
            load_plugin(file)
        for name, group in groups.items():
            given[name] = group(**{f.name: given.pop(f.name) for f in dataclasses.fields(group)})
        command(**given)

    keywords = [flag.replace(kind=inspect.Parameter.KEYWORD_ONLY) for flag in flags]
    expanded.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    expanded.__annotations__ = {flag.name: flag.annotation for flag in flags}
    return expanded
