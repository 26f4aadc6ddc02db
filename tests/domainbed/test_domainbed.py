import json
import shlex
import shutil

import pytest
from toys import toy_folder

from unseen.cli import main
from unseen.domainbed.hparams import translate
from unseen.domainbed.launch import recipe_of, shared_algorithms, sweep_args
from unseen.presets import domainbed

SMALL = json.dumps({"backbone": "small-cnn", "image_size": 16, "batch_size": 4, "mmd_gamma": 0.5})


@pytest.fixture
def unseen(tmp_path, monkeypatch, capsys):
    toy_folder(tmp_path / "data" / "PACS", domains=4, classes=2, per_class=5)
    monkeypatch.chdir(tmp_path)

    def call(line):
        with pytest.raises(SystemExit) as stop:
            main(shlex.split(line))
        printed = capsys.readouterr()
        return stop.value.code, printed.out + printed.err

    return call


def test_train_writes_the_records_that_the_collector_needs(unseen, tmp_path):
    status, _ = unseen(
        "domainbed train --data_dir data --dataset PACS --algorithm CORAL --test_envs 3 1 "
        f"--hparams '{SMALL}' --hparams_seed 2 --trial_seed 1 --steps 4 --checkpoint_freq 2"
    )
    out = tmp_path / "train_output"
    text = (out / "results.jsonl").read_text()
    records = [json.loads(line) for line in text.splitlines()]
    assert status == 0 and (out / "done").exists() and text.endswith("\n")
    assert [record["step"] for record in records] == [0, 2, 3]
    last = records[-1]
    assert all(0 <= last[f"env{i}_{part}_acc"] <= 1 for i in range(4) for part in ("in", "out"))
    args = {"dataset": "PACS", "algorithm": "CORAL", "test_envs": [3, 1], "trial_seed": 1}
    args |= {"output_dir": "train_output", "data_dir": "data"}
    assert args.items() <= last["args"].items() and last["epoch"] == 1.5
    config = json.loads((out / "config.json").read_text())
    assert config["holdout"] == ["d1", "d3"] and config["options"]["coral"]["weight"] == 0.5
    assert last["hparams"]["lr"] == config["settings"]["lr"] != 5e-5


def test_a_sweep_is_reported_alike_from_its_records_alone(unseen, tmp_path):
    flags = (
        "--data_dir data --output_dir sweep --datasets PACS --algorithms ERM --n_hparams 1 "
        f"--n_trials 1 --steps 1 --single_test_envs --hparams '{SMALL}' --skip_confirmation"
    )
    commands = unseen(f"domainbed sweep launch {flags} --command_launcher dummy")[1]
    assert unseen(commands.splitlines()[0].removeprefix("unseen "))[0] == 0
    assert unseen(f"domainbed sweep launch {flags} --command_launcher local")[0] == 0
    assert len(list((tmp_path / "sweep").glob("*/done"))) == 4
    shutil.copytree("sweep", "copy", ignore=shutil.ignore_patterns("*.json"))
    status, table = unseen("report copy --selection training-domain --format csv")
    assert status == 0 and table.count("±") == 2 + 4
    assert table == unseen("report sweep --selection training-domain --format csv")[1]

    cut, *whole = (tmp_path / "sweep").glob("*/done")
    for path in (cut, cut.with_name("result.json"), whole[0]):
        path.unlink()
    assert unseen(f"domainbed sweep delete_incomplete {flags}")[0] == 0
    assert not cut.parent.exists() and all(path.parent.exists() for path in whole)

    (tmp_path / "results.csv").write_text("mine")
    status, message = unseen("report sweep --out .")
    assert status == 2 and "would be lost" in message


def test_a_sweep_finds_its_data_and_goes_on_with_the_defaults_that_it_began_with(
    unseen, tmp_path, monkeypatch
):
    monkeypatch.setenv("UNSEEN_DATA", "data")
    sweep = (
        "domainbed sweep launch --output_dir sweep --datasets PACS --algorithms ERM --n_hparams 1 "
        f"--n_trials 1 --steps 1 --single_test_envs --hparams '{SMALL}' --skip_confirmation"
    )
    first = unseen(f"{sweep} --command_launcher dummy")[1].splitlines()[0].removeprefix("unseen ")
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(domainbed._PHOTOGRAPHS, "lr", 0.25)
        assert unseen(first)[0] == 0
    assert unseen(first)[0] == unseen(sweep)[0] == 0
    used = [json.loads(path.read_text()) for path in tmp_path.glob("sweep/*/config.json")]
    assert [each["settings"]["lr"] for each in used] == [0.25] * 4


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--algorithm GroupDR", "Did you mean 'groupdro'"),
        ("--dataset PAC", "Did you mean 'PACS'"),
        ("--test_envs 4", "3 (d3)"),
        ("--task domain_adaptation", "no domain adaptation"),
        ("--holdout_fraction 0.5", "0.2"),
        ("--hparams lr=1", "JSON object"),
        ("--hparams '{\"irm_lamda\": 1}'", "Did you mean 'irm_lambda'"),
        ("--algorithm CAD --hparams '{\"is_flipped\": false}'", "only is_flipped=True"),
        ("--output_dir theirs", "cannot continue"),
    ],
)
def test_what_would_be_done_differently_is_refused(unseen, tmp_path, flags, message):
    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs" / "results.jsonl").touch()
    status, printed = unseen(f"domainbed train --data_dir data --dataset PACS {flags}")
    assert status == 2 and message in printed
    assert not (tmp_path / "train_output").exists()


def test_a_run_gets_the_seed_that_domainbed_gave_it():
    # From a record of the sample sweep in DomainBed's repository.
    runs = sweep_args({"output_dir": "."}, ["VLCS"], ["ERM"], range(1, 2), 1, False)
    assert len(runs) == 10
    assert [args["seed"] for args in runs if args["test_envs"] == [1, 2]] == [360234358]


def test_all_of_domainbeds_algorithms_are_known_in_any_case():
    assert len(shared_algorithms()) == 34
    assert recipe_of("ERMPlusPlus") == "erm-plus-plus"
    assert recipe_of("causirl_MMD+SWAD") == "causirl-mmd+swad"


def test_dann_reads_its_two_learning_rates_apart_and_not_lr(unseen, tmp_path):
    hparams = json.dumps(json.loads(SMALL) | {"lr": 0.5, "lr_g": 0.25})
    flags = f"--data_dir data --dataset PACS --algorithm DANN --steps 1 --hparams '{hparams}'"
    assert unseen(f"domainbed train {flags}")[0] == 0
    used = json.loads((tmp_path / "train_output/results.jsonl").read_text())["hparams"]
    assert (used["lr_g"], used["lr_d"], used["beta1"]) == (0.25, 5e-5, 0.5)
    assert translate({"lr": 0.5, "weight_decay": 0.1}, "cdann") == {}


def test_hparams_reach_the_algorithm_that_has_them():
    hparams = {"lr_g": 1e-4, "lambda": 3, "beta1": 0, "resnet18": True, "resnet_dropout": 0.5}
    shared = {"backbone": "torchvision/resnet18", "dropout": 0.5}
    assert translate(hparams, "erm") == shared
    assert translate(hparams, "dann") == shared | {"lr": 1e-4, "dann.weight": 3, "betas": (0, 0.9)}
