import csv
import hashlib
import json
import shlex
from dataclasses import replace

import numpy as np
import pytest
from toys import TOY, toy_data, toy_folder

from unseen.cli import main
from unseen.data.load import load_data
from unseen.deep.backbones.load import load_backbone
from unseen.deep.tensor_files import save_tensors
from unseen.domainbed.ranges import draw
from unseen.domainbed.search import Search, search, search_jobs
from unseen.runs.stored import find_runs
from unseen.study.planning import make_plan
from unseen.support.errors import UserError

SMALL = Search(["erm"], configurations=2, trials=1, preset="scratch", overrides=TOY)


def protocol_generator(configuration, trial, name):
    def hashed(*parts):
        return int(hashlib.md5(str(parts).encode()).hexdigest(), 16) % 2**31

    return np.random.RandomState(hashed(hashed(configuration, trial), name))


def test_draws_are_those_of_the_protocol():
    plan = make_plan(toy_data(), "irm", preset="domainbed", overrides={"backbone": "small-cnn"})

    def uniform(name, low, high):
        return protocol_generator(3, 1, name).uniform(low, high)

    assert draw(plan, "pacs", 0, 1) == {}
    assert draw(plan, "pacs", 3, 1) == pytest.approx(
        {
            "lr": 10 ** uniform("lr", -5, -3.5),
            "batch_size": int(2 ** uniform("batch_size", 3, 5.5)),
            "weight_decay": 10 ** uniform("weight_decay", -6, -2),
            "dropout": protocol_generator(3, 1, "resnet_dropout").choice([0, 0.1, 0.5]),
            "irm.weight": 10 ** uniform("irm_lambda", -1, 5),
            "irm.warmup_steps": int(10 ** uniform("irm_penalty_anneal_iters", 0, 4)),
        },
        rel=1e-9,
    )


def test_a_grid_gives_each_method_only_its_own_axes(tmp_path):
    grid = {"lr": ["1e-3", "1e-2"], "coral.weight": [1, 2, 3]}
    wanted = replace(SMALL, methods=["erm", "coral"], grid=grid, holdout=["d1"])
    plans = [job.plan for job in search_jobs(toy_data(), wanted, tmp_path)]
    assert [plan.settings.lr for plan in plans if plan.recipe == "erm"] == [1e-3, 1e-2]
    assert len({(p.settings.lr, p.options["coral"]["weight"]) for p in plans[2:]}) == 6


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"methods": ["auto"]}, "cannot be searched"),
        ({"grid": {"steps": [1, 2]}}, "both set and searched"),
        ({"grid": {"coral.weight": [1]}}, "does not name that method"),
        ({"selection": ["leave-one-out"]}, "needs 3 domains"),
        ({"selection": ["oracle"], "overrides": {**TOY, "split": "tenth"}}, "out split"),
    ],
)
def test_a_search_that_cannot_work_is_refused_before_any_run(tmp_path, change, message):
    with pytest.raises(UserError, match=message):
        search(toy_data(domains=2), replace(SMALL, **change), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_averaged_weights_replace_checkpoint_selection(tmp_path):
    overrides = {**TOY, "selection": "best"}
    wanted = replace(SMALL, methods=["swad"], configurations=1, holdout=["d0"], overrides=overrides)
    search(toy_data(), wanted, tmp_path)
    (run,) = find_runs([tmp_path])
    (record,) = map(json.loads, (run.folder / "results.jsonl").read_text().splitlines())
    assert record["env0_in_acc"] == run.result["domains"]["d0"]["accuracy"]


def test_a_head_is_searched_without_its_validation_images_and_names_no_file(tmp_path):
    data, weights = load_data(toy_folder(tmp_path / "ward-7")), tmp_path / "ward-7.safetensors"
    save_tensors(weights, load_backbone("small-cnn", image_size=16).encoder.state_dict())
    overrides = {"backbone": "small-cnn", "image_size": 16, "weights": str(weights)}
    wanted = Search(["lda"], configurations=2, trials=1, holdout=["d0"], overrides=overrides)
    results, failures = search(data, wanted, tmp_path / "out")
    (sweep,), runs = results.sweeps, find_runs([tmp_path / "out"])
    assert not failures and not any(run.record.settings.refit for run in runs)
    assert sweep.data == "ward-7" and "ward-7.safetensors" in next(iter(sweep.rows))[1]
    (pick,) = sweep.picks(next(iter(sweep.rows)), "training-domain")[0].values()
    assert pick.validation == pytest.approx(max(run.outcome.source_accuracy for run in runs))
    held = [path for run in runs for path in run.folder.iterdir()]
    assert [path.name for path in held if b"ward-7" in path.read_bytes()] == []


def test_the_command_fills_all_three_tables_continues_and_suggests_a_run(tmp_path, capsys):
    def unseen(*words):
        with pytest.raises(SystemExit) as stop:
            main(list(words))
        return stop.value.code, capsys.readouterr()

    out = tmp_path / "out"
    command = ["search", str(toy_folder(tmp_path / "data")), "--out", str(out), "--holdout", "d2"]
    command += shlex.split("--preset scratch --image-size 16 --steps 3 --trials 1")
    assert unseen(*command, "--configurations", "1")[0] == 0
    (first,) = out.glob("*/model.safetensors")
    written = first.stat().st_mtime_ns

    rules = [f"--selection={rule}" for rule in ("training-domain", "leave-one-out", "oracle")]
    status, printed = unseen(*command, "--configurations", "2", *rules)
    assert status == 0 and first.stat().st_mtime_ns == written
    assert len(list(out.glob("*/done"))) == 6
    assert "erm (oracle)" in printed.out and "n/a" not in printed.out
    assert "ORACLE" in (out / "report.html").read_text()
    chosen = next(csv.DictReader((out / "selected.csv").read_text().splitlines()))
    alone = [run for run in find_runs([out]) if run.config["holdout"] == ["d2"]]
    best = max(run.result["source_accuracy"] for run in alone)
    assert float(chosen["validation_accuracy"]) == pytest.approx(best)

    suggested = shlex.split(printed.out.splitlines()[-1])
    assert unseen(*suggested[1:-1], str(tmp_path / "model"))[0] == 0
    assert unseen("report", str(out))[1].out.strip() in printed.out
    status, printed = unseen(*command, "--set", "lr=0.5")
    assert status == 2 and "other settings" in printed.err
