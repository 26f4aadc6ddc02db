"""DomainBed's `results.jsonl`: one record per evaluation. Read from its runs, made from ours."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from unseen.report.published import paper_of
from unseen.report.ranking import title_of
from unseen.report.scores import chosen_values, described
from unseen.runs.stored import CONFIG, StoredRun
from unseen.support.errors import UserError
from unseen.support.files import require_format, write_text
from unseen.support.progress import log

FORMAT = 1
RECORDS = "results.jsonl"
DONE = "done"
TAG = "protocol"
"""The run's tag that holds its `args`, `hparams`, row `label` and the search's `targets`."""

Record = dict[str, Any]


def records_of(run: StoredRun) -> list[Record]:
    """The checkpoints that selection may choose from, for a run with `score_all_domains`."""
    config, metrics = run.config, run.metrics()
    settings, counts = config["settings"], config["data"]["counts"]
    if "accuracies" in run.result:
        # Averaged weights stand in for every checkpoint. They count as the last step even if
        # training stopped early, so that leave-one-domain-out can line runs up.
        final = {"step": settings["steps"] - 1, "accuracies": run.result["accuracies"]}
        metrics = [metrics[-1] | final]
    elif settings["selection"] == "last":
        metrics = metrics[-1:]

    tag = config["tags"].get(TAG, {})
    args = {
        "dataset": config["data"]["name"],
        "algorithm": config["method"],
        "test_envs": [list(counts).index(domain) for domain in config["holdout"]],
        "hparams_seed": 0,
        "trial_seed": config["seed"] if settings["trial"] is None else settings["trial"],
        "seed": config["seed"],
        **tag.get("args", {}),
    }
    ours = {
        "format": FORMAT,
        "title": title_of(config),
        "fingerprint": config["data"]["fingerprint"],
        "benchmark": config["data"]["benchmark"],
        "domains": list(counts),
        "targets": tag.get("targets"),
        "recipe": config["method"],
        "given": tag.get("label", described(chosen_values(run))),
        "paper": paper_of(config),
        "notes": run.result["notes"],
    }
    smallest = min(sum(classes.values()) for classes in counts.values())
    steps_per_epoch = (smallest - smallest // 5) / settings["batch_size"]
    records = []
    for logged in metrics:
        record = dict(logged)
        accuracies = record.pop("accuracies")
        for index, domain in enumerate(counts):
            for part, accuracy in accuracies.get(domain, {}).items():
                record[f"env{index}_{part}_acc"] = accuracy
        record["step_time"] = record.pop("step_seconds")
        record |= {"epoch": record["step"] / steps_per_epoch, "mem_gb": None}
        records.append(record | {"args": args, "hparams": tag.get("hparams", {}), "unseen": ours})
    return records


def write_records(run: StoredRun) -> None:
    """Make a finished run's folder one that DomainBed's tools accept."""
    lines = (json.dumps(record, sort_keys=True) + "\n" for record in records_of(run))
    write_text(run.folder / RECORDS, "".join(lines))
    write_text(run.folder / DONE, "done")


def find_records(folders: Iterable[Path]) -> list[Path]:
    """The record files in or below these folders that no run of ours stands beside."""
    found = {path.resolve(): path for folder in folders for path in sorted(folder.rglob(RECORDS))}
    return [path for path in found.values() if not path.with_name(CONFIG).exists()]


def read_records(path: Path) -> list[Record]:
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise UserError(f"Cannot read {path}: {error}. Restore it, or move it away.") from error
    records = []
    for number, line in enumerate(lines, 1):
        try:
            if line.strip():
                records.append(_checked(json.loads(line), path, number))
        except json.JSONDecodeError as error:
            if number < len(lines):
                raise UserError(
                    f"Line {number} of {path} is not JSON. Mend it, or move that run away."
                ) from error
            log.warning("The last line of %s is cut short, and is left out.", path)
    return records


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
            require_format(path, record.get("unseen", {}).get("format", FORMAT), FORMAT)
            return record
    raise UserError(
        f"Line {number} of {path} is not a DomainBed record, which has step, env0_in_acc, and "
        "args with dataset, algorithm, test_envs, hparams_seed and trial_seed. (SWAD's fork "
        "writes other names.) Move that run away, or name other folders."
    )
