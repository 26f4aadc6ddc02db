"""The Slurm executor and submitit, against stand-ins for Slurm's commands."""

import os
import pickle
import signal
import sys

import pytest
from commands import Command, Trouble
from toys import toy_data, toy_plan

from unseen.deep.tensor_files import load_state
from unseen.learners import registry
from unseen.runs.stored import CHECKPOINT
from unseen.study.executors import executor_for, on_slurm
from unseen.study.executors.base import Failure, Workload
from unseen.study.run import run
from unseen.support.errors import UserError

pytest.importorskip("submitit")

# sbatch runs the array's tasks in the background, and a file in `queue` stands for each.
COMMANDS = {
    "sbatch": r"""
        grep -q partition=absent "$1" && { echo "invalid partition" >&2; exit 1; }
        id=$$; script="$HERE/script$id"; cp "$1" "$script"
        last=$(sed -n 's/.*--array=0-\([0-9]*\).*/\1/p' "$1")
        for task in $(seq 0 "${last:-0}"); do
            name=$id${last:+_$task}; touch "$HERE/queue/$name"
            (
                [ -n "$last" ] && export SLURM_ARRAY_JOB_ID=$id SLURM_ARRAY_TASK_ID=$task
                SLURM_JOB_ID=$id bash "$script"; rm "$HERE/queue/$name"
            ) >/dev/null 2>&1 &
        done
        echo "Submitted batch job $id"
    """,
    "srun": 'shift 3; exec "$@"',
    "squeue": 'ls "$HERE/queue"',
    "scancel": "",
    "sacct": "exit 1",
}


@pytest.fixture
def outcomes(tmp_path, monkeypatch):
    (tmp_path / "queue").mkdir()
    (tmp_path / "out").mkdir()
    for name, script in COMMANDS.items():
        (tmp_path / name).write_text(f"#!/bin/bash\nHERE='{tmp_path}'\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setattr(on_slurm, "_SECONDS_BETWEEN_POLLS", (0.05,))
    monkeypatch.setattr(on_slurm, "_SECONDS_FOR_A_FILE_TO_SHOW", 0)

    def perform(job):
        if job == "dies":
            os._exit(1)
        return None if job == "works" else Failure(job)

    def of(choice, *jobs):
        workload = Workload(perform, jobs, 2, "auto", tmp_path / "out")
        return dict(executor_for(choice, 2).outcomes(workload))

    return of


def test_each_job_of_several_arrays_has_its_own_outcome(outcomes, tmp_path):
    choice = "slurm:partition=short,long,time=90,gpus=1,mem-per-cpu=2G,array_size=2"
    ended = outcomes(choice, "works", "dies", "diverged")
    assert (ended[0], ended[2]) == (None, Failure("diverged"))
    assert "_log.out" in ended[1].cause
    scripts = "".join(script.read_text() for script in tmp_path.glob("script*"))
    for flag in ("partition=short,long", "time=90", "gres=gpu:1", "mem-per-cpu=2G", "requeue"):
        assert scripts.count(f"#SBATCH --{flag}\n") == 2
    assert scripts.count("--array=0-1%2") == 1


def test_a_refusal_is_a_mistake_and_leaves_no_files(outcomes, tmp_path):
    with pytest.raises(UserError, match="invalid partition"):
        outcomes("slurm:partition=absent", "works")
    assert not list((tmp_path / "out").iterdir())


def test_jobs_that_an_earlier_command_left_are_not_doubled(outcomes, tmp_path):
    (tmp_path / "queue" / "7_0").touch()
    with pytest.raises(UserError, match="scancel --name unseen-"):
        outcomes("slurm", "works")


def test_before_a_time_limit_a_run_is_saved_and_then_requeued(tmp_path, monkeypatch):
    monkeypatch.setitem(registry._registered, "trouble", Trouble)
    data, out = toy_data(), tmp_path / "out"
    plan = toy_plan("trouble", data, **{"trouble.action": "SIGUSR2"})
    workload = Workload(lambda folder: run(data, plan, folder), [], 1, "cpu", tmp_path)
    (tmp_path / "workload").write_bytes(workload.packed())

    def requeue(*_):
        sys.exit(f"requeued at {load_state(out / CHECKPOINT)['trainer']['position']['step']}")

    def task():
        signal.signal(signal.SIGUSR2, requeue)  # as submitit does
        on_slurm._Task(tmp_path / "workload")(pickle.dumps(out))

    command = Command(tmp_path / "log", task)
    command.wait()
    assert command.output == "requeued at 3\n"
