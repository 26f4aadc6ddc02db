"""DomainBed's `train` and `sweep` arguments, carried out by our trainer."""

import hashlib
import itertools
import json
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from unseen.data.benchmarks.catalogue import BENCHMARKS, benchmark_folder
from unseen.data.checks import warn_of
from unseen.data.dataset import Dataset
from unseen.data.load import load_data
from unseen.data.splits import domainbed_seed
from unseen.domainbed.hparams import given_hparams, translate
from unseen.domainbed.ranges import domainbed_names, draw
from unseen.domainbed.results_jsonl import DATASETS, DONE, RECORDS
from unseen.domainbed.search import run_jobs, tagged
from unseen.learners.registry import method_class, method_names, split_recipe
from unseen.presets import preset_named
from unseen.report.scores import described
from unseen.runs.stored import CONFIG, StoredRun, find_runs, identified
from unseen.study.auto.shortlist import Shortlist
from unseen.study.continuing import begun_defaults
from unseen.study.execute import Job
from unseen.study.planning import make_plan
from unseen.support.errors import UserError, unknown_name
from unseen.support.outputs import claimed
from unseen.support.progress import log

Args = dict[str, Any]
"""The flags of one run of DomainBed's `train.py`."""


def shared_algorithms() -> dict[str, str]:
    """Our name for each of DomainBed's algorithms."""
    return {
        theirs: name for name in method_names() if (theirs := method_class(name).domainbed_name)
    }


def recipe_of(algorithm: str) -> str:
    """Our recipe for an algorithm's name in any letter case, such as IB_ERM or POEM+SWAD."""
    ours = {theirs.lower(): name for theirs, name in shared_algorithms().items()}
    named = "+".join(ours.get(name.strip(), name) for name in algorithm.lower().split("+"))
    return "+".join(split_recipe(named))


def sweep_args(
    shared: Args,
    datasets: Sequence[str],
    algorithms: Sequence[str],
    configurations: range,
    trials: int,
    single_test_envs: bool,
) -> list[Args]:
    """Each run's flags, with the seed and folder that DomainBed's sweep would give it."""
    for algorithm in algorithms:
        recipe_of(algorithm)
    out = Path(shared["output_dir"])
    common = {k: v for k, v in shared.items() if v is not None and k != "output_dir"}
    runs = []
    for dataset, trial, algorithm in itertools.product(datasets, range(trials), algorithms):
        domains = range(len(BENCHMARKS[_benchmark(dataset)].images))
        pairs = [] if single_test_envs else itertools.combinations(domains, 2)
        holdouts = [*([domain] for domain in domains), *map(list, pairs)]
        for envs, number in itertools.product(holdouts, configurations):
            args = common | {
                "dataset": dataset,
                "algorithm": algorithm,
                "test_envs": envs,
                "hparams_seed": number,
                "trial_seed": trial,
                "seed": domainbed_seed(dataset, algorithm, envs, number, trial),
            }
            digest = hashlib.md5(json.dumps(args, sort_keys=True).encode(), usedforsecurity=False)
            runs.append(args | {"output_dir": str(out / digest.hexdigest())})
    return runs


def is_done(args: Args) -> bool:
    return (Path(args["output_dir"]) / DONE).exists()


def is_incomplete(args: Args) -> bool:
    """A run that has finished, and only awaits its `done` file, is not."""
    folder = Path(args["output_dir"])
    return folder.exists() and not is_done(args) and not StoredRun(folder).finished


def delete_incomplete(args: Args) -> None:
    folder = Path(args["output_dir"])
    with claimed(folder):  # refuses a run that is still training
        pass
    shutil.rmtree(folder)


def launch(
    runs: Sequence[Args],
    *,
    workers: int | None = None,
    executor: str = "local",
    sweep: Path | None = None,
) -> dict[Path, str]:
    """Train or continue these runs, and return the cause of each failure by folder.

    New runs take the defaults that those in the folder `sweep` began with.
    """
    begun = identified(find_runs([sweep] if sweep else [Path(a["output_dir"]) for a in runs]))
    for args in runs:
        _check(args)
    failures: dict[Path, str] = {}
    for (dataset, data_dir), group in itertools.groupby(
        runs, key=lambda args: (args["dataset"], args.get("data_dir"))
    ):
        data = _load(dataset, data_dir)
        same_data = [run for run in begun if run.record.data.fingerprint == data.fingerprint]
        usual = begun_defaults(data, same_data, "domainbed")
        jobs = [_job(data, args, usual) for args in group]
        log.info("%s: %d to train or continue.", dataset, len(jobs))
        failures |= run_jobs(data, jobs, workers=workers, executor=executor)
    return failures


def _benchmark(dataset: str) -> str:
    if dataset not in DATASETS:
        error = unknown_name("dataset", dataset, DATASETS)
        raise UserError(f"{error} For your own data, use `unseen search`.")
    return DATASETS[dataset]


def _check(args: Args) -> None:
    """Refuse, before any data is read, what we would otherwise do differently."""
    _benchmark(args["dataset"])
    translate(given_hparams(args.get("hparams")), recipe_of(args["algorithm"]))
    if args["task"] != "domain_generalization" or args.get("uda_holdout_fraction"):
        raise UserError(
            "unseen never trains on the held-out domain, so it has no domain adaptation. "
            "Leave out --task and --uda_holdout_fraction."
        )
    if args["holdout_fraction"] != 0.2:
        raise UserError("--holdout_fraction must be the protocol's 0.2. Leave it out.")
    folder = Path(args["output_dir"])
    if (folder / RECORDS).exists() and not (folder / CONFIG).exists():
        raise UserError(
            f"{folder} holds a run of DomainBed's own, which unseen cannot continue. Choose "
            "another --output_dir, or clear unfinished runs with `sweep delete_incomplete`."
        )


def _load(dataset: str, data_dir: str | None) -> Dataset:
    name = _benchmark(dataset)
    folder = benchmark_folder(name, data_dir)
    # The protocol splits whole domains, image by image.
    source, root = (name, folder) if BENCHMARKS[name].by_name_only else (folder, None)
    data = load_data(source, image_root=root, use_test=True, group_column="none")
    warn_of(data.problems)
    return data


def _job(data: Dataset, args: Args, begun: dict[str, Any]) -> Job:
    if outside := [env for env in args["test_envs"] if not 0 <= env < len(data.domains)]:
        known = ", ".join(f"{index} ({name})" for index, name in enumerate(data.domains))
        raise UserError(f"--test_envs has {outside[0]}, and {args['dataset']} has {known}.")
    recipe, trial = recipe_of(args["algorithm"]), args["trial_seed"]
    hparams = given_hparams(args.get("hparams"))
    fixed = translate(hparams, recipe) | {"trial": trial, "score_all_domains": True}
    for theirs, ours in (("steps", "steps"), ("checkpoint_freq", "eval_every")):
        if args.get(theirs):
            fixed[ours] = args[theirs]
    holdout = [data.domains[env] for env in args["test_envs"]]
    folder = Path(args["output_dir"])
    shared = {"holdout": holdout, "seed": args["seed"], "preset": "domainbed", "defaults": begun}
    defaults = make_plan(data, recipe, **shared, overrides=fixed)
    drawn = draw(defaults, data.benchmark, args["hparams_seed"], trial)
    if "lr_g" in hparams and "lr_g" in (names := domainbed_names(list(defaults.options))):
        # The discriminator's rate would otherwise follow the classifier's.
        usual = preset_named("domainbed").defaults(data.benchmark, [])
        drawn.setdefault(names["lr_d"], usual["lr"])
    plan = make_plan(data, recipe, **shared, overrides=drawn | fixed)
    return Job(Shortlist(tagged(plan, args=args, label=described(hparams))), folder)
