import json

import pytest

from unseen.api.reporting import read_findings
from unseen.support.errors import UserError


def write_run(root, test_envs, checkpoints, configuration=0, trial=0, dataset="Toy", **args):
    """A run as DomainBed leaves it. Each checkpoint is (in accuracies, out accuracies)."""
    folder = root / f"{dataset}-{test_envs}-{configuration}-{trial}-{len(args)}"
    folder.mkdir()
    args |= {"dataset": dataset, "algorithm": "ERM", "test_envs": test_envs}
    args |= {"hparams_seed": configuration, "trial_seed": trial}
    with (folder / "results.jsonl").open("w") as stream:
        for step, (inside, outside) in enumerate(checkpoints):
            record = {"step": step, "args": args, "hparams": {}}
            record |= {f"env{i}_in_acc": accuracy for i, accuracy in enumerate(inside)}
            record |= {f"env{i}_out_acc": accuracy for i, accuracy in enumerate(outside)}
            print(json.dumps(record), file=stream)
    (folder / "done").write_text("done")
    return folder / "results.jsonl"


def words(root, *rules):
    return " ".join(read_findings([root], rules).render().split())


@pytest.mark.parametrize(
    ("rule", "row"),
    [("training-domain", "ERM 10.0"), ("leave-one-out", "ERM 30.0"), ("oracle", "(oracle) 40.0")],
)
def test_each_rule_makes_its_own_choice(tmp_path, rule, row):
    # The target's in accuracy names the checkpoint. Those of configuration 0 tie on the sources.
    write_run(tmp_path, [0], [([0.1, 1, 1], [1, 0.9, 0.7]), ([0.2, 1, 1], [0.1, 0.7, 0.9])])
    write_run(tmp_path, [0], [([0.3, 1, 1], [0, 0.5, 0.5]), ([0.4, 1, 1], [0.2, 0.5, 0.5])], 1)
    for configuration, scores in enumerate([(0.5, 0.6), (0.8, 0.7)]):
        write_run(tmp_path, [0, 1], [([0, s, 1 - s], [0] * 3) for s in scores], configuration)
        write_run(tmp_path, [0, 2], [([0, 1 - s, s], [0] * 3) for s in scores], configuration)
    assert f"{row} ± 0.0 n/a n/a n/a" in words(tmp_path, rule)


def test_targets_are_averaged_within_a_trial_before_the_error_is_taken(tmp_path):
    for trial, scores in enumerate([(0.6, 0.8), (0.8, 0.6)]):
        for target in (0, 1):
            write_run(tmp_path, [target], [(scores, scores)], trial=trial)
            write_run(tmp_path, [target], [([0.9] * 2, scores)], trial=trial, dataset="Other")
    text = words(tmp_path, "training-domain")
    assert "ERM 70.0 ± 7.1 70.0 ± 7.1 70.0 ± 0.0" in text
    assert "ERM 90.0 ± 0.0 70.0 ± 0.0 80.0" in text


def test_an_empty_cell_names_the_runs_it_lacks(tmp_path):
    for envs in ([0], [1], [2], [3], [0, 1], [0, 2], [0, 3], [1, 2], [1, 3]):
        write_run(tmp_path, envs, [([0.5] * 4, [0.5] * 4)], dataset="PACS")
    text = words(tmp_path, "leave-one-out")
    assert "ERM 50.0 ± 0.0 50.0 ± 0.0 n/a n/a n/a" in text
    assert "lacks the runs that hold out photo + sketch" in text


def test_runs_with_other_given_hparams_are_not_mixed(tmp_path):
    write_run(tmp_path, [0], [([0.5, 1], [1, 1])])
    write_run(tmp_path, [0], [([0.7, 1], [1, 1])], hparams='{"lr": 0.1}')
    text = words(tmp_path, "training-domain")
    assert "ERM 50.0" in text and "ERM (lr=0.1) 70.0" in text


def test_a_cut_last_line_is_forgiven_and_other_damage_is_named(tmp_path):
    path = write_run(tmp_path, [0], [([0.5, 1], [1, 1])])
    whole = path.read_text()
    path.write_text(whole + whole[:30])
    assert "ERM 50.0" in words(tmp_path)
    for damaged in (whole[:30] + "\n" + whole, whole.replace("_acc", "")):
        path.write_text(damaged)
        with pytest.raises(UserError, match=r"Line 1 of .*results\.jsonl"):
            read_findings([tmp_path])


def test_an_empty_folder_and_an_unknown_rule_are_named(tmp_path):
    with pytest.raises(UserError, match="There is no run"):
        read_findings([tmp_path])
    with pytest.raises(UserError, match="Did you mean 'oracle'"):
        read_findings([tmp_path], ["oracel"])
