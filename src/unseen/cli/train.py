import shlex
from typing import Annotated

import typer

from unseen.cli.flags import Data, DataFlags, Holdout, Out, PointFlags, RunFlags, TimeLimit
from unseen.support.deadline import deadline_of


def train(
    data: Data,
    out: Out,
    run_flags: RunFlags,
    data_flags: DataFlags,
    point_flags: PointFlags,
    method: Annotated[str | None, typer.Option(help="Such as poem+swad.  [default: auto]")] = None,
    holdout: Holdout = None,
    seed: Annotated[int | None, typer.Option(help="[default: 0]")] = None,
    time_limit: TimeLimit = None,
) -> None:
    """Train one model, on all domains unless one is held out."""
    file = data_flags.file
    arguments = run_flags.arguments(file) | file.flags(method=method, holdout=holdout, seed=seed)
    arguments |= vars(point_flags)
    arguments["time_limit"] = deadline_of(time_limit)  # its clock runs while torch is imported

    import unseen
    from unseen.linear.calibration import Calibration
    from unseen.model.card import measured
    from unseen.support.tables import wrap

    run = unseen.train(data, out=out, **arguments, **data_flags.arguments())
    outcome = run.outcome
    chosen = f" ({outcome.choice.chosen})" if outcome.choice else ""
    print(f"Trained {run.record.method}{chosen} on {len(outcome.classes)} classes.")
    print(*map(wrap, measured(outcome, Calibration.load(run.folder).point)), sep="\n")
    print(f"Next: unseen predict {shlex.quote(str(out))} IMAGES")
