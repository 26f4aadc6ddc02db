"""One answer for each patient or part."""

import numpy as np
import pandas as pd
import pytest
from target_toys import FROZEN, READING, toy_table

import unseen
from unseen.cli import main
from unseen.model.folder import open_model
from unseen.support.errors import UserError


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Each site numbers its eyes from 1. An eye is sick if either of its two images is."""
    file = toy_table(tmp_path_factory.mktemp("images"), count=32)
    frame = pd.read_csv(file, keep_default_na=False)
    frame["state"] = np.where(frame.findings.str.contains("left"), "sick", "well")
    frame["eye"] = frame.pop("case").str[1:]
    frame.to_csv(file, index=False)
    return file


@pytest.fixture(scope="module")
def compared(table, tmp_path_factory):
    flags = {"label_column": "state", "per": "eye", "pool": "any", "positive": "sick", **FROZEN}
    return unseen.compare(
        table, methods="auto", seeds=1, out=tmp_path_factory.mktemp("out"), **flags
    )


def test_compare_evaluate_and_predict_count_and_answer_the_same_units(compared, table):
    frame, run = pd.read_csv(table), compared.runs[0]
    truth = frame[frame.site == "a"].groupby("eye", sort=False).state.min()
    heldout = pd.read_csv(compared.folder / "heldout.csv").query("holdout == 'a'")
    heldout = heldout.sort_values("path", key=lambda paths: paths.str[1:-4].astype(int))
    assert heldout.label.tolist() == truth.tolist() and run.outcome.domains["a"].images == 16
    assert "one answer for each eye" in str(compared) and "--pool any" in compared.next_command

    answers = open_model(run.folder).classify(table, per="eye")
    assert len(answers) == 48 and set(answers.images) == {2} and "size" not in answers
    at_a = answers.query("site == 'a'").sort_values("eye", key=lambda eyes: eyes.astype(int))
    assert at_a.label.tolist() == heldout.predicted.tolist()
    scores = unseen.evaluate(run, table, label_column="state", per="eye", domain="a")
    assert scores["images"] == 16
    assert scores["accuracy"] == pytest.approx(np.mean(heldout.label == heldout.predicted)) == 1


def test_any_goes_by_the_most_severe_image_and_mean_by_all(compared, table):
    model = open_model(compared.runs[0].folder)
    images = model.classify(table).groupby(["site", "eye"], sort=False)["p(sick)"]
    by_any, by_mean = (model.classify(table, per="eye", pool=p)["p(sick)"] for p in ("any", "mean"))
    np.testing.assert_allclose(by_any, images.max(), rtol=1e-5)
    assert np.all((images.min().to_numpy() < by_mean) & (by_mean <= by_any))


@pytest.mark.parametrize("target", READING)
def test_every_target_pools(target, table, tmp_path):
    model = open_model(unseen.train(table, per="eye", out=tmp_path, **READING[target], **FROZEN))
    assert model.about.performance[0].tested == 48
    column, each = (
        {"labels": "p(left)", "grade": "label", "number": "label"}[target],
        model.classify(table),
    )
    code = model.classes.index if target == "grade" else float
    images = each[column].map(code).groupby([each.site, each.eye], sort=False)
    by_any = model.classify(table, per="eye", pool="any")[column].map(code)
    np.testing.assert_allclose(by_any, images.max(), rtol=1e-4)
    if target == "number":
        np.testing.assert_allclose(model.predict(table, per="eye"), images.mean(), rtol=1e-4)
    scores = unseen.evaluate(
        model, table, per="eye", pool="any", label_column=READING[target]["label_column"]
    )
    assert scores["images"] == 48 and scores[scores["metric"]] > 0.8


def test_a_unit_with_an_unreadable_image_gets_no_answer(compared, table, tmp_path, capsys):
    (tmp_path / "bad.png").write_text("words")
    good = table.parent / "a0.png"
    (listed := tmp_path / "list.csv").write_text(
        f"path,eye\n{good},x\nbad.png,x\n{good},y\n{good},\n"
    )
    with pytest.raises(SystemExit, match="2"):
        main(["predict", str(compared.runs[0].folder), str(listed), "--per", "eye"])
    header, failed, fine, alone = (line.split(",") for line in capsys.readouterr().out.splitlines())
    assert header[:2] == ["eye", "label"] and failed[:2] == ["x", ""] and "true" in failed
    assert fine[0] == "y" and fine[1] == alone[1] != ""


def test_pooling_that_cannot_work_is_refused(table, tmp_path):
    given = {"out": tmp_path, "label_column": "state", **FROZEN}
    with pytest.raises(UserError, match="--positive"):
        unseen.train(table, per="eye", pool="any", **given)
    with pytest.raises(UserError, match="--per"):
        unseen.train(table, pool="any", **given)
