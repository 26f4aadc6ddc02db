import csv
import json
import shlex
import subprocess
import sys

import pytest
from toys import TOY, toy_folder

from unseen.cli import main

SMALL = ["--preset", "scratch", *(f"--set={key}={value}" for key, value in TOY.items())]


@pytest.fixture
def unseen(tmp_path, monkeypatch, capsys):
    """Run a command beside a folder named data, and give its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    toy_folder(tmp_path / "data")

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(list(arguments))
        return (stop.value.code or 0, *capsys.readouterr())

    return run


def test_compare_ends_with_a_train_command_that_works(unseen, tmp_path):
    status, table, _ = unseen("compare", "data", "--seeds", "1", "--out", "out", *SMALL)
    assert status == 0
    with (tmp_path / "out/results.csv").open(encoding="utf-8-sig") as file:
        header, *rows = csv.reader(file)
    assert ",".join(header) == (
        "method,holdout,seed,accuracy,balanced_accuracy,source_accuracy,seconds,macro_f1,auroc"
    )
    assert sorted((row[0], row[1]) for row in rows) == [
        (method, domain)
        for method in ("auto", "dir-warp", "erm", "poem")
        for domain in ("d0", "d1", "d2")
    ]
    program, *arguments = shlex.split(table.strip().splitlines()[-1])
    assert (program, unseen(*arguments)[0]) == ("unseen", 0)
    assert (tmp_path / "model/model.safetensors").is_file()


def test_a_flag_wins_over_the_config_file_which_wins_over_the_preset(unseen, tmp_path):
    (tmp_path / "run.yaml").write_text(
        "preset: scratch\nmethod: coral\nholdout: d1\nimage-size: 16\nsteps: 9\nlr: 5e-5\n"
        "rename: {c0: 007}\ncoral:\n  weight: 0.5\n"
    )
    assert unseen("train", "data", "--config", "run.yaml", "--steps", "2", "--out", "m")[0] == 0
    config = json.loads((tmp_path / "m/config.json").read_text())
    assert (config["settings"]["steps"], config["settings"]["lr"]) == (2, 5e-5)
    assert (config["holdout"], config["options"]) == (["d1"], {"coral": {"weight": 0.5}})
    assert "007" in config["data"]["counts"]["d0"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere"], "does not exist"),
        (["empty"], "empty"),
        (["data/d0"], "only one"),
        (["data", "--methods", "erm,pome"], "Did you mean 'poem'"),
        (["data", "--holdout", "d7"], "Unknown domain 'd7'"),
        (["data", "--set", "lr"], "key=value"),
        (["data", "--set", "lrr=1"], "Did you mean 'lr'"),
        (["data", "--methods", "poem", "--set", "poem.trunc=x"], "Did you mean 'poem.trunk'"),
        (["data", "--methods", "erm", "--set", "coral.weight=1"], "not among the methods"),
        (["data", "--methods", "dir-warp"], "--preset finetune"),
        (["data", "--seeds", "0"], "at least 1"),
        (["data", "--backbone", "nobody/nothing"], "nobody/nothing"),
    ],
)
def test_a_mistake_exits_2_before_training_with_its_cause(unseen, tmp_path, arguments, message):
    (tmp_path / "empty").mkdir()
    status, output, errors = unseen("compare", *arguments, "--out", "out")
    assert (status, output) == (2, "")
    assert message in errors
    assert not (tmp_path / "out").exists()


def test_an_unreadable_image_is_named_and_skip_bad_goes_on(unseen, tmp_path):
    (tmp_path / "data/d0/c0/broken.png").write_bytes(b"not a picture")
    command = ["train", "data", "--method", "erm", "--out", "m", *SMALL]
    status, _, errors = unseen(*command)
    assert status == 2 and "broken.png" in errors and "--skip-bad" in errors
    assert unseen(*command, "--skip-bad")[0] == 0


def test_methods_are_listed_with_their_paper_and_options(unseen):
    listed = {method["name"]: method for method in json.loads(unseen("methods", "--json")[1])}
    assert {"erm", "poem", "dir-gan", "metareg", "auto"} <= set(listed)
    assert all(method["paper"] and method["summary"] for method in listed.values())
    assert listed["coral"]["options"]["weight"]["default"] == 1


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "unseen", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported and "compare" in done.stdout
    assert not imported & {"torch", "numpy", "pandas"}
