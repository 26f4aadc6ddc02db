"""The list of commands. Each is the function of its name, in the module of its name."""

import sys
from collections.abc import Iterable
from importlib import import_module
from typing import Annotated

import typer

from unseen.cli.exits import Commands, escape_unencodable_output, silence_followers
from unseen.cli.flags import with_flag_groups
from unseen.support.allocator import reuse_freed_memory
from unseen.support.progress import never_silent, show_messages
from unseen.support.version import __version__

COMMANDS = {
    "inspect": "Inspecting the data",
    "compare": "Comparing",
    "train": "Training",
    "monitor": "Checking the batch",
    "sample": "Drawing the sample",
    "evaluate": "Evaluating",
    "adapt": "Adapting",
    "predict": "Predicting",
    "serve": None,
    "explain": "Explaining",
    "embed": "Embedding",
    "export": "Exporting",
    "report": "Making the report",
    "search": "Searching",
    "analyze": "Analysing",
    "ensemble": "Scoring ensembles",
    "methods": "Loading the methods",
    "download": "Fetching the data",
    "domainbed": None,
}
"""In the order of the help, with what each shows in a long wait. Two wait for the user instead."""
_WITHOUT_PLUGINS = ("inspect", "report", "download")


def run(arguments: list[str] | None = None) -> None:
    show_messages()
    escape_unencodable_output()
    silence_followers()
    reuse_freed_memory()
    first = (sys.argv[1:] if arguments is None else arguments)[:1]
    asked = [name for name in COMMANDS if name in first]
    app_with(asked or COMMANDS)(arguments, prog_name="unseen")


def app_with(names: Iterable[str]) -> typer.Typer:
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
            plain = getattr(import_module(f"unseen.cli.{name}"), name)
            command, context = with_flag_groups(plain, name not in _WITHOUT_PLUGINS), {}
        if activity := COMMANDS[name]:
            command = never_silent(activity)(command)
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
