from typing import Annotated, Any

import typer

from unseen.cli.flags import (
    Data,
    DataFlags,
    DryRun,
    Executor,
    Holdout,
    Out,
    RunFlags,
    Workers,
    print_and_stop,
    those_set,
)
from unseen.cli.report import Form, Format, Selection
from unseen.support.errors import UnseenError, UserError, listing
from unseen.support.progress import log


def search(
    data: Data,
    out: Out,
    run_flags: RunFlags,
    data_flags: DataFlags,
    methods: Annotated[str | None, typer.Option(help="Such as erm,coral.  [default: erm]")] = None,
    holdout: Holdout = None,
    configurations: Annotated[
        int | None,
        typer.Option(min=1, max=10_000, help="Random draws, with the defaults.  [default: 20]"),
    ] = None,
    trials: Annotated[
        int, typer.Option(min=1, max=1_000, help="Repeats, each with a new split.")
    ] = 3,
    grid: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=A,B", help="Try these values, or poem-paper. Repeatable."),
    ] = None,
    selection: Selection = None,
    form: Format = Form.TEXT,
    workers: Workers = None,
    executor: Executor = None,
    dry_run: DryRun = False,
) -> None:
    """Search each method's hyperparameters under the DomainBed protocol."""
    if grid and configurations:
        raise UserError("--grid replaces the random draws, so leave out --configurations.")
    chosen = those_set(methods=methods, holdout=holdout)
    arguments = run_flags.arguments(data_flags.file)

    from unseen.api.reporting import Findings
    from unseen.api.runs import sites_of
    from unseen.domainbed import search as searches
    from unseen.study.argument_checks import check_arguments, listed_recipes
    from unseen.targets import TARGETS

    recipes = listed_recipes(chosen.get("methods")) or ["erm"]
    check_arguments(recipes, arguments["preset"], arguments["settings"])
    reading, preset = data_flags.arguments(), arguments["preset"]
    dataset, held_out = sites_of(data, reading, preset, chosen.get("holdout"), out)
    TARGETS[dataset.target].require_plain_classes("search")
    wanted = searches.Search(
        methods=recipes,
        configurations=configurations or searches.Search.configurations,
        trials=trials,
        grid=_axes(grid or [], recipes),
        holdout=held_out,
        selection=selection or searches.Search.selection,
        preset=preset,
        overrides=arguments["settings"],
    )
    on_plan = print_and_stop if dry_run else None
    spread = those_set(workers=workers, executor=executor)
    results, failures = searches.search(dataset, wanted, out, on_plan=on_plan, **spread)
    log.info("Wrote %s and %s.", out / "report.html", out / "selected.csv")
    print(Findings(None, results).render(form))
    if form == Form.TEXT:
        for label, command in searches.best_commands(results).items():
            print(f"\nThe configuration of {label} that validated best:\n  {command}")
    if failures:
        causes = listing(dict.fromkeys(failures.values()), 3)
        raise UnseenError(f"{len(failures)} of the runs failed, and the tables lack them: {causes}")


def _axes(flags: list[str], recipes: list[str]) -> dict[str, Any]:
    from unseen.learners.registry import split_recipe
    from unseen.presets import PRESETS, preset_named

    axes: dict[str, Any] = {}
    for flag in flags:
        key, _, listed = flag.partition("=")
        if grid := flag in PRESETS and preset_named(flag).grid:
            named = {name for recipe in recipes for name in split_recipe(recipe)}
            axes |= {k: v for k, v in grid.items() if "." not in k or k.split(".")[0] in named}
        elif values := [value.strip() for value in listed.split(",") if value.strip()]:
            axes[key.strip()] = list(dict.fromkeys(values))
        else:
            raise UserError(f"--grid takes key=values, such as lr=1e-5,3e-5, not {flag!r}.")
    return axes
