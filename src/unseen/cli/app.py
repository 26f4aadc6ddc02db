"""The list of commands. Each is the function of its name, in the module of its name."""

import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

from unseen.cli.exits import Commands, escape_unencodable_output, silence_followers
from unseen.cli.flags import with_flag_groups
from unseen.support.allocator import reuse_freed_memory
from unseen.support.progress import show_messages
from unseen.support.version import __version__

COMMANDS = (
    *("inspect", "compare", "train"),
    *("monitor", "sample", "evaluate", "adapt", "predict", "serve", "explain", "embed", "export"),
    *("report", "search", "analyze", "ensemble", "methods", "download", "domainbed"),
)
"""In the order of the help: making a model, using it at a site, and research."""
_WITHOUT_PLUGINS = ("inspect", "report", "download")
_WITH_DRY_RUN = ("compare", "train", "search")


def run(arguments: list[str] | None = None) -> None:
    show_messages()
    escape_unencodable_output()
    silence_followers()
    reuse_freed_memory()
    first = (sys.argv[1:] if arguments is None else arguments)[:1]
    asked = [name for name in COMMANDS if name in first]
    app_with(asked or COMMANDS)(arguments, prog_name="unseen")


def app_with(names: Sequence[str]) -> typer.Typer:
    """Only these commands are imported."""
    app = typer.Typer(
        cls=Commands,
        callback=_unseen,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    for name in names:
        if name == "domainbed":
            from unseen.domainbed.flags import PASS_ALL_FLAGS, domainbed

            command, context = domainbed, PASS_ALL_FLAGS
        else:
            shared = [] if name in _WITHOUT_PLUGINS else ["plugin"]
            shared += ["dry_run"] if name in _WITH_DRY_RUN else []
            plain = getattr(import_module(f"unseen.cli.{name}"), name)
            command, context = with_flag_groups(plain, *shared), {}
        summary = (command.__doc__ or "").partition("\n")[0]  # which would otherwise be cut short
        app.command(name, short_help=summary, context_settings=context)(command)
    return app


def _show_version(asked: bool) -> None:
    if asked:
        print(f"unseen {__version__}")
        raise typer.Exit


def _unseen(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Will this image classifier work at a site it has never seen? Start with compare."""
