import csv
import json

import pytest
from toys import TOY, toy_arrays, toy_data

import unseen
from unseen.runs.folds import folds_of
from unseen.support.errors import UserError


def compare(data, out, settings=None, **arguments):
    arguments = {"methods": "erm", "holdout": "d0", "seeds": 1, "preset": "scratch", **arguments}
    return unseen.compare(data, out=out, settings={**TOY, **(settings or {})}, **arguments)


def rows(out):
    with (out / "results.csv").open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def written(out):
    return {path: path.stat().st_mtime_ns for path in (out / "runs").rglob("*.*")}


def test_more_methods_and_seeds_extend_a_comparison_without_touching_its_runs(tmp_path):
    compare(toy_data(), tmp_path)
    before = written(tmp_path)
    compare(toy_data(), tmp_path, methods="coral", seeds=2, settings={"checkpoint_seconds": 9})
    assert before.items() <= written(tmp_path).items()
    done = sorted((row["method"], row["seed"]) for row in rows(tmp_path))
    assert done == [("coral", "0"), ("coral", "1"), ("erm", "0")]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"settings": {"lr": 0.1}}, "lr was 0.003"),
        ({"settings": {"lr": 0.1}, "methods": "vrex"}, "lr was 0.003"),
        ({"settings": {"coral.weight": 7}}, "coral.weight was"),
        ({"data": {"seed": 1}}, "images or labels"),
        ({"data": {"seed": 1}, "methods": "vrex"}, "images or labels"),
        ({"holdout": ["d0", "d1"], "folds": 1, "methods": "erm"}, "other folds"),
    ],
)
def test_other_settings_are_refused_and_nothing_is_lost(tmp_path, change, message):
    compare(toy_data(), tmp_path, methods="coral")
    before = written(tmp_path)
    arguments = {"methods": "coral", **change}
    with pytest.raises(UserError, match=message):
        compare(toy_data(**arguments.pop("data", {})), tmp_path, **arguments)
    assert written(tmp_path) == before


def test_with_two_domains_a_method_that_needs_several_sources_is_left_out(tmp_path):
    result = compare(toy_data(domains=2), tmp_path, methods="erm,poem", holdout=None)
    assert [row["holdout"] for row in rows(tmp_path)] == ["d0", "d1"]
    assert "only one" in result.left_out["poem"]


def test_a_warning_that_runs_share_is_given_once_a_command_and_stored_with_each(tmp_path, caplog):
    images, labels, _ = toy_arrays(domains=1)
    domains = [name for name in ("d0", "d1", "d2") for _ in labels]
    alike = unseen.load_data([*images] * 3, labels=labels * 3, domains=domains)
    for commands, out in enumerate([tmp_path / "first", tmp_path / "second"], 1):
        compare(alike, out, methods="dir-color", seeds=2)
        assert caplog.text.count("returns its input") == commands
        notes = [json.loads(path.read_text())["notes"] for path in out.rglob("result.json")]
        assert ["returns its input" in " ".join(each) for each in notes] == [True, True]


def test_a_mistake_that_only_building_finds_stops_before_any_run(tmp_path):
    with pytest.raises(UserError, match="Unknown backbone stage 'layer9'"):
        compare(toy_data(), tmp_path / "out", methods="erm,poem", settings={"poem.trunk": "layer9"})
    assert not (tmp_path / "out").exists()


def test_many_domains_are_held_out_in_groups_and_each_is_reported(tmp_path):
    data = toy_data(domains=12, per_class=2)
    assert sorted(map(len, folds_of(data, (), None))) == [2, 2, 2, 3, 3]
    result = compare(data, tmp_path, holdout=None, folds=2)
    assert len(result.runs) == 2
    assert sorted(row["holdout"] for row in rows(tmp_path)) == sorted(data.domains)


def test_a_class_that_only_the_held_out_domain_has_counts_as_mistaken(tmp_path):
    data = toy_data()
    labels = data.label.text(slice(None)).tolist()
    labels[:8] = ["new"] * 8
    images = [data.images[row] for row in range(len(data))]
    data = unseen.load_data(images, labels=labels, domains=data.domain.text(slice(None)))
    (run,) = compare(data, tmp_path, settings={"steps": 40}).runs
    assert run.result["domains"]["d0"]["accuracy"] == pytest.approx(2 / 3)
    assert "'new'" in run.result["notes"][0]


def test_a_fold_that_cannot_work_is_named_with_the_way_out(tmp_path):
    with pytest.raises(UserError, match="--folds must be 1,"):
        compare(toy_data(), tmp_path, folds=2)
    images, labels, domains = (part[:24] for part in toy_arrays(domains=2, classes=2))
    with pytest.raises(UserError, match=r"without d0 hold only the class 'c0'.*--holdout"):
        compare(unseen.load_data(images, labels=labels, domains=domains), tmp_path)
