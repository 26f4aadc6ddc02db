"""The list of commands, and how a failure reaches the user."""

from typing import Annotated

import typer

from unseen.cli.adapt import adapt
from unseen.cli.analyze import analyze
from unseen.cli.compare import compare
from unseen.cli.download import download
from unseen.cli.embed import embed
from unseen.cli.ensemble import ensemble
from unseen.cli.evaluate import evaluate
from unseen.cli.exits import Commands, escape_unencodable_output, silence_followers
from unseen.cli.explain import explain
from unseen.cli.export import export
from unseen.cli.flags import with_flag_groups
from unseen.cli.inspect import inspect
from unseen.cli.methods import methods
from unseen.cli.monitor import monitor
from unseen.cli.predict import predict
from unseen.cli.report import report
from unseen.cli.sample import sample
from unseen.cli.search import search
from unseen.cli.serve import serve
from unseen.cli.train import train
from unseen.domainbed.flags import PASS_ALL_FLAGS, domainbed
from unseen.support.allocator import reuse_freed_memory
from unseen.support.progress import show_messages
from unseen.support.version import __version__

app = typer.Typer(
    cls=Commands,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

for command in (
    compare,
    train,
    monitor,
    sample,
    evaluate,
    adapt,
    predict,
    explain,
    embed,
    export,
    serve,
    inspect,
    analyze,
    report,
    search,
    ensemble,
    methods,
    download,
):
    shared = [] if command in (inspect, report, download) else ["plugin"]
    shared += ["dry_run"] if command in (compare, train, search) else []
    app.command()(with_flag_groups(command, *shared))
app.command(context_settings=PASS_ALL_FLAGS)(domainbed)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"unseen {__version__}")
        raise typer.Exit


@app.callback()
def _unseen(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Will this image classifier work at a site it has never seen? Start with compare."""


def run(arguments: list[str] | None = None) -> None:
    show_messages()
    escape_unencodable_output()
    silence_followers()
    reuse_freed_memory()
    app(arguments, prog_name="unseen")
