import csv
import json

import numpy as np
import pandas as pd
import pytest
from toys import FROZEN, SIDE, TOY, toy_arrays, toy_data

import unseen
from unseen.study import run as running
from unseen.study.folds import folds_of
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


def on_frozen_features(data, out, methods, **arguments):
    settings = {"image_size": SIDE, "steps": 5, **FROZEN}
    return unseen.compare(
        data, out=out, methods=methods, holdout="d0", seeds=1, **settings | arguments
    )


def test_heads_give_up_the_validation_images_once_a_network_is_compared_with_them(tmp_path):
    data = toy_data()

    def head_of(comparison):
        (run,) = (run for run in comparison.runs if run.record.is_auto)
        return unseen.load_model(run).model.head.weight

    alone = head_of(on_frozen_features(data, tmp_path / "extended", "auto"))
    extended = head_of(on_frozen_features(data, tmp_path / "extended", "erm"))
    together = head_of(on_frozen_features(data, tmp_path / "together", "auto,erm"))
    settings = {"image_size": SIDE, "refit": False, **FROZEN}
    expected = unseen.load_model(unseen.train(data, holdout="d0", settings=settings)).model.head
    np.testing.assert_array_equal([extended, together], [expected.weight] * 2)
    assert not np.allclose(alone, together)


@pytest.mark.parametrize("method", ["auto", "erm"])
def test_another_threshold_needs_no_new_runs_and_equals_a_fresh_comparison(
    method, tmp_path, monkeypatch
):
    images, labels, domains = toy_arrays(classes=2, per_class=40)
    labels[::5] = labels[::-5]  # so that the threshold matters
    data = unseen.load_data(images, labels=labels, domains=domains)
    point = {"positive": "c1", "sensitivity": 0.97, "max_error": 0.3}
    (fresh,) = on_frozen_features(data, tmp_path / "fresh", method, **point).runs
    before = on_frozen_features(data, tmp_path / "moved", method).runs[0].heldout()
    monkeypatch.setattr(running, "explained", lambda: pytest.fail("a run began"))
    (moved,) = on_frozen_features(data, tmp_path / "moved", method, **point).runs
    assert moved.heldout().predicted.sum() > before.predicted.sum()
    for name in ("predicted", "refer"):
        np.testing.assert_array_equal(*(getattr(run.heldout(), name) for run in (fresh, moved)))
    assert moved.outcome.domains == fresh.outcome.domains
    held_out = unseen.load_model(moved).classify(images[:80])
    assert held_out.label.tolist() == [f"c{code}" for code in moved.heldout().predicted]
    assert held_out.refer.tolist() == moved.heldout().refer.tolist()


def test_another_error_limit_reaches_the_cards_and_spares_a_variants_own(tmp_path):
    images, labels, domains = toy_arrays(per_class=20)
    labels[::5] = labels[::-5]
    data, methods = (
        unseen.load_data(images, labels=labels, domains=domains),
        "lda[max_error=0.5],lda",
    )

    def evidence(out, **limit):
        runs = on_frozen_features(data, tmp_path / out, methods, **limit).runs
        return [unseen.load_model(run).about.performance for run in runs]

    before = evidence("moved")
    assert evidence("moved", max_error=0.02) == evidence("fresh", max_error=0.02) != before


def test_another_positive_class_pools_each_patients_images_anew(tmp_path):
    images, labels, domains = toy_arrays(classes=2, per_class=15)
    patients = [f"p{row // 2}" for row in range(len(labels))]  # some have both classes
    frame = pd.DataFrame({"image": [*images], "label": labels, "site": domains, "id": patients})
    data = unseen.load_data(frame, per="id")

    def answers(out, positive):
        (run,) = on_frozen_features(data, tmp_path / out, "lda", pool="any", positive=positive).runs
        return run.heldout().label.tolist(), run.heldout().predicted.tolist()

    before = answers("moved", "c0")
    assert answers("moved", "c1") == answers("fresh", "c1") != before
