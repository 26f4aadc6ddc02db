"""DomainBed's `results.jsonl`: one record per evaluation. Read from its runs, written for ours."""

import itertools
import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from unseen.data.benchmarks.catalogue import BENCHMARKS, COLORED_MNIST, FULL_MNIST, SPAWRIOUS
from unseen.domainbed.selection import Checkpoint
from unseen.model import migrate
from unseen.report.published import paper_of
from unseen.report.scores import described
from unseen.runs.stored import CONFIG, StoredRun
from unseen.support.errors import UserError
from unseen.support.files import require_format, write_text
from unseen.support.progress import log

FORMAT = 2
RECORDS = "results.jsonl"
DONE = "done"
TAG = "protocol"
"""The run's tag that holds its `args`, `hparams`, row `label` and the search's `targets`."""
DATASETS = {
    "RotatedMNIST": FULL_MNIST,
    "VLCS": "vlcs",
    "PACS": "pacs",
    "OfficeHome": "office-home",
    "TerraIncognita": "terra-incognita",
    "DomainNet": "domainnet",
    "ColoredMNIST": COLORED_MNIST,
    "SVIRO": "sviro",
    "WILDSCamelyon": "camelyon17",
    "WILDSFMoW": "fmow",
    **{f"Spawrious{name.split('-')[1].upper()}_{name.split('-')[2]}": name for name in SPAWRIOUS},
}
"""Our name for each of DomainBed's data sets."""

Record = dict[str, Any]


@dataclass(frozen=True)
class About:
    """What places a run in a table, beyond DomainBed's `args`."""

    data: str
    model: str
    fingerprint: str
    benchmark: str | None
    domains: list[str]
    recipe: str
    given: str
    paper: str | None
    targets: list[int] | None = None
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Entry:
    """Some checkpoints of one run."""

    about: About
    args: dict[str, Any]
    checkpoints: list[Checkpoint]


def entry_of(run: StoredRun, shareable: bool = False) -> Entry:
    """For a run with `score_all_domains`. A `shareable` one names no file of the user's."""
    record = run.stored_record if shareable and not run.record.data.benchmark else run.record
    data = record.data
    tag, domains = record.tags.get(TAG, {}), list(data.counts)
    args = {
        "dataset": data.name,
        "algorithm": record.method,
        "test_envs": [domains.index(domain) for domain in record.holdout],
        "hparams_seed": 0,
        "trial_seed": record.seed if record.settings.trial is None else record.settings.trial,
        "seed": record.seed,
        **tag.get("args", {}),
    }
    about = About(
        data=args["dataset"],
        model=record.model,
        fingerprint=data.fingerprint,
        benchmark=data.benchmark,
        domains=domains,
        recipe=record.method,
        given=tag.get("label", described(record.given)),
        paper=paper_of(record),
        targets=tag.get("targets"),
        notes=run.outcome.notes,
    )
    checkpoints = []
    for logged in _selectable(run):
        scores = [logged["accuracies"].get(domain, {}) for domain in domains]
        inside, outside = ([score.get(part) for score in scores] for part in ("in", "out"))
        checkpoints.append(Checkpoint(run.folder, logged["step"], inside, outside))
    return Entry(about, args, checkpoints)


def _selectable(run: StoredRun) -> list[Record]:
    """The evaluations that selection may choose from."""
    settings = run.record.settings
    metrics = run.metrics() or [{"step_seconds": run.outcome.seconds}]  # a head takes no steps
    if accuracies := run.outcome.accuracies:
        # Averaged weights stand in for every checkpoint. They count as the last step even if
        # training stopped early, so that leave-one-domain-out can line runs up.
        return [metrics[-1] | {"step": settings.steps - 1, "accuracies": accuracies}]
    return metrics[-1:] if settings.selection == "last" else metrics


def write_records(run: StoredRun, args: dict[str, Any]) -> None:
    """Make a finished run's folder one that DomainBed's tools accept.

    `args` are its flags as they were given. Of a folder, only the last part of its path is kept.
    """
    entry = entry_of(run, shareable=True)
    folders = {key: v and Path(v).name for key, v in args.items() if key.endswith("_dir")}
    smallest = min(sum(classes.values()) for classes in run.record.data.counts.values())
    steps_per_epoch = (smallest - smallest // 5) / run.record.settings.batch_size
    shared = {
        "args": entry.args | folders,
        "hparams": run.stored_record.tags.get(TAG, {}).get("hparams", {}),
        "unseen": {"format": FORMAT, **asdict(entry.about)},
        "mem_gb": None,
    }
    lines = []
    for record in _selectable(run):
        for domain, scores in record.pop("accuracies").items():
            index = entry.about.domains.index(domain)
            record |= {f"env{index}_{part}_acc": score for part, score in scores.items()}
        record["step_time"] = record.pop("step_seconds")
        record["epoch"] = record["step"] / steps_per_epoch
        lines.append(json.dumps(record | shared, sort_keys=True) + "\n")
    write_text(run.folder / RECORDS, "".join(lines))
    write_text(run.folder / DONE, "done")


def find_records(folders: Iterable[Path]) -> list[Path]:
    """The record files in or below these folders that no run of ours stands beside."""
    found = {path.resolve(): path for folder in folders for path in sorted(folder.rglob(RECORDS))}
    return [path for path in found.values() if not path.with_name(CONFIG).exists()]


def read_entries(path: Path) -> list[Entry]:
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise UserError(f"Cannot read {path}: {error}. Restore it, or move it away.") from error
    entries = []
    for number, line in enumerate(lines, 1):
        try:
            if line.strip():
                entries.append(_entry(_checked(json.loads(line), path, number), path.parent))
        except json.JSONDecodeError as error:
            if number < len(lines):
                raise UserError(
                    f"Line {number} of {path} is not JSON. Mend it, or move that run away."
                ) from error
            log.warning("The last line of %s is cut short, and is left out.", path)
    return entries


def _checked(record: Any, path: Path, number: int) -> Record:
    match record:
        case {
            "step": int(),
            "env0_in_acc": float() | int(),
            "args": {
                "dataset": str(),
                "algorithm": str(),
                "test_envs": list(),
                "hparams_seed": int(),
                "trial_seed": int(),
            },
        }:
            require_format(path, record.get("unseen", {}).pop("format", FORMAT), FORMAT)
            return record
    raise UserError(
        f"Line {number} of {path} is not a DomainBed record, which has step, env0_in_acc, and "
        "args with dataset, algorithm, test_envs, hparams_seed and trial_seed. (SWAD's fork "
        "writes other names.) Move that run away, or name other folders."
    )


def _entry(record: Record, folder: Path) -> Entry:
    ours = migrate.protocol_about(record.get("unseen", {}))
    about = About(**ours) if ours else _about_foreign(record, folder)
    numbers = range(len(about.domains))
    inside, outside = ([record.get(f"env{n}_{p}_acc") for n in numbers] for p in ("in", "out"))
    return Entry(about, record["args"], [Checkpoint(folder, record["step"], inside, outside)])


def _about_foreign(record: Record, folder: Path) -> About:
    """What our own records say of themselves, worked out for one of DomainBed's."""
    args, hparams = record["args"], record.get("hparams") or {}
    count = next(n for n in itertools.count() if f"env{n}_in_acc" not in record)
    benchmark = DATASETS.get(args["dataset"], args["dataset"])
    domains = list(BENCHMARKS[benchmark].images) if benchmark in BENCHMARKS else []
    if len(domains) != count:
        domains = [f"env{number}" for number in range(count)]
    others = [name for name in ("dinov2", "vit", "resnet18") if hparams.get(name)]
    if "MNIST" in args["dataset"]:
        others = ["its digit network"]
    elif hparams.get("resnet50_augmix"):
        others.append("resnet50.ram_in1k")
    backbone = others[0] if others else "torchvision/resnet50"
    if not hparams.get("freeze_bn", True) and "resnet" in backbone:
        backbone += " with live BatchNorm"
    given = args.get("hparams") or {}
    whole = (args.get("steps") or 5001) >= 5000 and args.get("holdout_fraction", 0.2) == 0.2
    unfinished = "Some runs have no `done` file. They count as far as they have come."
    return About(
        data=args["dataset"],
        model=f"run by DomainBed, {backbone}",
        fingerprint=str(count),
        benchmark=benchmark,
        domains=domains,
        recipe=args["algorithm"],
        given=described(json.loads(given) if isinstance(given, str) else given),
        paper="POEM" if whole and backbone == "torchvision/resnet50" else None,
        notes=[] if (folder / DONE).exists() else [unfinished],
    )
