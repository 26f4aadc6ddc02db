import shlex
from typing import Annotated

import typer

from unseen.cli.flags import Data, DataFlags, Holdout, Out, RunFlags


def train(
    data: Data,
    out: Out,
    run_flags: RunFlags,
    data_flags: DataFlags,
    method: Annotated[str | None, typer.Option(help="Such as poem+swad.  [default: auto]")] = None,
    holdout: Holdout = None,
    seed: Annotated[int | None, typer.Option(help="[default: 0]")] = None,
) -> None:
    """Train one model, on all domains unless one is held out."""
    file = data_flags.file
    arguments = run_flags.arguments(file) | file.flags(method=method, holdout=holdout, seed=seed)

    import unseen
    from unseen.core.registry import AUTO
    from unseen.training.argument_checks import check_arguments

    check_arguments([arguments.get("method", AUTO)], arguments["preset"], arguments["settings"])
    run = unseen.train(unseen.load_data(data, **data_flags.arguments()), out=out, **arguments)
    outcome = run.outcome
    chosen = f" ({outcome.choice.chosen})" if outcome.choice else ""
    print(f"Trained {run.record.method}{chosen} on {len(outcome.classes)} classes.")
    if (accuracy := outcome.source_accuracy) is not None:
        print(f"Accuracy on validation images of the training domains: {accuracy:.1%}")
    for name, score in outcome.domains.items():
        extra = "".join(f", {kind} {value:.1%}" for kind, value in score.extra.items())
        print(f"Accuracy on held-out {name}: {score.accuracy:.1%}{extra}")
    print(f"Next: unseen predict {shlex.quote(str(out))} IMAGES")
