"""DomainBed's own flags, which take lists in a way that only argparse reads."""

import argparse
import shlex
from pathlib import Path
from typing import Any

import typer

from unseen.support.errors import UnseenError, UserError, listing
from unseen.support.plugins import load_plugin, loaded_files
from unseen.support.progress import log

PASS_ALL_FLAGS = {"allow_extra_args": True, "ignore_unknown_options": True, "help_option_names": []}
_DATASETS = "RotatedMNIST VLCS PACS OfficeHome TerraIncognita DomainNet"
_SHARED = ("data_dir", "output_dir", "task", "steps", "hparams", "holdout_fraction")


def domainbed(context: typer.Context) -> None:
    """Run `train` or `sweep` with DomainBed's flags, and write its files."""
    flags = _parser().parse_args(context.args)
    for file in vars(flags).pop("plugin"):
        load_plugin(file)
    if flags.script == "train":
        _train(vars(flags))
    else:
        _sweep(flags)


def _train(args: dict[str, Any]) -> None:
    from unseen.domainbed.launch import launch
    from unseen.runs.stored import StoredRun

    del args["script"]
    if args["skip_model_save"] or args["save_model_every_checkpoint"]:
        log.warning("unseen saves one model, the selected one, whatever the flags about saving.")
    _require_success(launch([args]))
    folder = Path(args["output_dir"])
    log.info("Wrote %s.", folder / "results.jsonl")
    outcome = StoredRun(folder).outcome
    for domain, score in outcome.domains.items():
        print(f"{domain}: {score.accuracy:.1%} at step {outcome.selected_step}")


def _sweep(flags: argparse.Namespace) -> None:
    from unseen.domainbed import launch as sweeps

    runs = sweeps.sweep_args(
        {name: getattr(flags, name) for name in _SHARED},
        flags.datasets,
        flags.algorithms or list(sweeps.shared_algorithms()),
        range(flags.n_hparams_from, flags.n_hparams),
        flags.n_trials,
        flags.single_test_envs,
    )
    pending = [args for args in runs if not sweeps.is_done(args)]
    begun = [args for args in pending if sweeps.is_incomplete(args)]
    log.info("%d runs: %d done, %d unfinished.", len(runs), len(runs) - len(pending), len(begun))
    if flags.command == "delete_incomplete":
        if begun and _confirmed(flags, f"Delete {len(begun)} unfinished runs?"):
            for args in begun:
                sweeps.delete_incomplete(args)
    elif flags.command_launcher == "dummy":
        for args in pending:
            print(_command_line(args))
    elif pending and _confirmed(flags, f"Train {len(pending)} runs?"):
        executor, workers = flags.command_launcher, flags.workers
        if executor == "multi_gpu":
            from unseen.deep.training.device import gpu_count

            executor, workers = "local", workers or gpu_count() or None
        folder = Path(flags.output_dir)
        _require_success(sweeps.launch(pending, workers=workers, executor=executor, sweep=folder))
        print(f"For the tables: {shlex.join(['unseen', 'report', flags.output_dir])}")


def _command_line(args: dict[str, Any]) -> str:
    words = ["unseen", "domainbed", "train", *(f"--plugin={file}" for file in loaded_files)]
    for name, value in sorted(args.items()):
        words += [f"--{name}", *map(str, value if isinstance(value, list) else [value])]
    return shlex.join(words)


def _confirmed(flags: argparse.Namespace, question: str) -> bool:
    try:
        return flags.skip_confirmation or typer.confirm(question, err=True)
    except typer.Abort:
        raise UserError("Nothing was done. To go on unasked, add --skip_confirmation.") from None


def _require_success(failures: dict[Path, str]) -> None:
    if failures:
        causes = listing((f"{folder}: {cause}" for folder, cause in failures.items()), 3)
        raise UnseenError(f"{len(failures)} of the runs failed. {causes}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("unseen domainbed", description=domainbed.__doc__)
    scripts = parser.add_subparsers(dest="script", required=True)
    train = scripts.add_parser("train", help="One run, as domainbed.scripts.train.")
    sweep = scripts.add_parser("sweep", help="A random search, as domainbed.scripts.sweep.")
    for script in (train, sweep):
        script.add_argument("--data_dir", help="DomainBed's data folder; by default, our cache.")
        script.add_argument("--task", default="domain_generalization")
        script.add_argument("--hparams", help="JSON, with DomainBed's names or ours.")
        script.add_argument("--plugin", action="append", default=[], help="Your own methods.")
        script.add_argument("--steps", type=int)
        script.add_argument("--seed", type=int, default=0)
        script.add_argument("--holdout_fraction", type=float, default=0.2)

    train.add_argument("--dataset", default="RotatedMNIST", help="Any of DomainBed's names.")
    train.add_argument("--algorithm", default="ERM", help="Any method, in any letter case.")
    train.add_argument("--hparams_seed", type=int, default=0, help="0 is the defaults.")
    train.add_argument("--trial_seed", type=int, default=0)
    train.add_argument("--checkpoint_freq", type=int)
    train.add_argument("--test_envs", type=int, nargs="+", default=[0])
    train.add_argument("--output_dir", default="train_output")
    train.add_argument("--uda_holdout_fraction", type=float, default=0)
    train.add_argument("--skip_model_save", action="store_true")
    train.add_argument("--save_model_every_checkpoint", action="store_true")

    sweep.add_argument("command", choices=["launch", "delete_incomplete"])
    sweep.add_argument("--datasets", nargs="+", default=_DATASETS.split())
    sweep.add_argument("--algorithms", nargs="+", help="By default, all that DomainBed has.")
    sweep.add_argument("--n_hparams_from", type=int, default=0)
    sweep.add_argument("--n_hparams", type=int, default=20)
    sweep.add_argument("--n_trials", type=int, default=3)
    sweep.add_argument("--output_dir", required=True)
    launchers = ["local", "multi_gpu", "dummy", "ray", "slurm"]
    sweep.add_argument("--command_launcher", choices=launchers, default="local")
    sweep.add_argument("--workers", type=int, help="Runs at a time.")
    sweep.add_argument("--single_test_envs", action="store_true")
    sweep.add_argument("--skip_confirmation", action="store_true")
    return parser
