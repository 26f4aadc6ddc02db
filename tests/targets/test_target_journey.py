"""Labels, grades and numbers, from a table to a model at a new site."""

import csv
import json
from dataclasses import asdict
from urllib.request import Request, urlopen

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from browser import PHONE, chromium, cut_off, visit  # noqa: F401
from PIL import Image
from scipy.stats import spearmanr
from sklearn import metrics
from target_toys import FROZEN, GRADES, LABELS, READING, toy_table, true_values

import unseen
from unseen.cli import main
from unseen.model.folder import open_model
from unseen.support.errors import UserError

CHIEF = {"labels": "auroc", "grade": "kappa", "number": "spearman"}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return toy_table(tmp_path_factory.mktemp("home"))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Its glare makes every grade and number look higher."""
    return toy_table(tmp_path_factory.mktemp("site"), ["new"], 80, seed=1, glare=25)


@pytest.fixture(scope="module", params=READING)
def target(request):
    return request.param


@pytest.fixture(scope="module")
def column(target):
    return {"label_column": READING[target]["label_column"]}


@pytest.fixture(scope="module")
def model(target, home, tmp_path_factory):
    return unseen.train(
        home, out=tmp_path_factory.mktemp("model"), **READING[target], **FROZEN
    ).folder


def chief_score(target, truth, table):
    if target == "labels":
        return metrics.roc_auc_score(truth, table[[f"p({name})" for name in LABELS]])
    said = table["label"] if "predicted" not in table else table["predicted"]
    if target == "grade":
        return metrics.cohen_kappa_score(truth, said.map(GRADES.index), weights="quadratic")
    return spearmanr(truth, said).statistic


def test_a_comparison_scores_what_its_models_predict_and_draws_a_report(
    target, home, tmp_path, visit
):
    found = unseen.compare(
        home,
        methods="erm,auto",
        holdout="a",
        seeds=1,
        steps=20,
        workers=1,
        out=tmp_path,
        **READING[target],
        **FROZEN,
    )
    results, heldout = (
        pd.read_csv(tmp_path / f"{name}.csv", keep_default_na=False)
        for name in ("results", "heldout")
    )
    expected = {
        "labels": {"average_precision", "macro_f1"},
        "grade": {"mae"},
        "number": {"mae", "rmse", "coverage"},
    }
    assert set(results.columns) >= expected[target]
    for run in found.runs:
        rows, (score,) = (
            heldout[heldout.method == run.record.method],
            results[results.method == run.record.method][CHIEF[target]],
        )
        truth = true_values(home, target)[[int(path[1:-4]) for path in rows.path]]
        shipped = open_model(run.folder).classify([home.parent / path for path in rows.path])
        assert score == pytest.approx(chief_score(target, truth, rows))
        assert score == pytest.approx(chief_score(target, truth, shipped)) and score > 0.6
    assert (
        "where guessing gives" in found.verdict.headline
        and "accuracy" not in found.verdict.headline
    )
    page = visit(tmp_path / "report.html", PHONE)
    chart = {
        "labels": "ROC curves, each label",
        "grade": "each true grade",
        "number": "Do the intervals hold?",
    }
    assert chart[target] in page.inner_text("body")
    assert ("Worst mistakes" in page.inner_text("body")) == (target != "labels")  # it makes none
    assert not cut_off(page)


def test_a_model_carries_its_own_verdict_and_evaluate_agrees_with_predict(
    target, model, site, column
):
    about = open_model(model).about
    assert about.target == target and not about.verdict.is_weak
    assert about.performance[0].scores[CHIEF[target]][0] > 0.8
    table, scores = open_model(model).classify(site), unseen.evaluate(model, site, **column)
    assert scores[CHIEF[target]] == pytest.approx(
        chief_score(target, true_values(site, target), table)
    )
    assert scores["referred"] == pytest.approx(table.refer.mean())
    json.dumps(scores, allow_nan=False)


def test_a_requirement_passes_fails_or_is_refused_by_name(target, model, site, column, tmp_path):
    easy, hard = {
        "labels": ({"auroc": 0.6, "recall:left": 0.5}, None),
        "grade": ({"kappa": 0.3, "mae": 1.5}, {"mae": 0.1}),
        "number": ({"mae": 30, "spearman": 0.6}, {"coverage": 0.9}),
    }[target]
    passed = unseen.evaluate(model, site, require=easy, page=tmp_path / "page.html", **column)
    assert passed["decision"] == "pass" and "Pass." in str(passed)
    assert not hard or unseen.evaluate(model, site, require=hard, **column)["decision"] == "fail"
    with pytest.raises(UserError, match=CHIEF[target]):
        unseen.evaluate(model, site, require={"happiness": 0.5}, **column)
    with pytest.raises(UserError, match=f"predicts --target {target}"):
        unseen.evaluate(model, site, target="class", **column)


def test_adapting_removes_a_site_s_bias_and_the_exported_file_follows(
    target, model, site, column, tmp_path
):
    table = pd.read_csv(site, keep_default_na=False).assign(
        path=lambda t: [site.parent / p for p in t.path]
    )
    adapted = unseen.adapt(model, table[:30], out=tmp_path / "adapted", **column)
    before, after = (unseen.evaluate(each, table[30:], **column) for each in (model, adapted))
    assert after[CHIEF[target]] >= before[CHIEF[target]] - 0.01
    assert target == "labels" or after["mae"] < 0.6 * before["mae"]
    assert target != "number" or after["coverage"] >= 0.8 > before["coverage"]
    with pytest.raises(UserError, match="with labels only"):
        unseen.adapt(model, site, unlabelled=True, out=tmp_path / "blind")

    session = onnxruntime.InferenceSession(unseen.export(adapted, tmp_path / "model.onnx"))
    pixels = np.stack([Image.open(path) for path in table.path]).transpose(0, 3, 1, 2) / np.float32(
        255
    )
    names = [output.name for output in session.get_outputs()]
    outputs = dict(zip(names, session.run(names, {"images": pixels}), strict=True))
    decided = open_model(adapted).decisions(list(table.path))
    assert names[0] == "logits" and np.array_equal(outputs["refer"], decided.refer)
    answers = outputs["value" if target == "number" else "label_index"]
    np.testing.assert_allclose(answers, decided.labels, rtol=1e-3)


def test_the_command_and_the_service_give_one_answer(target, model, site, tmp_path, visit):
    image = site.parent / "new0.png"
    (broken := tmp_path / "broken.png").write_text("words")
    command = [
        "predict",
        model,
        image,
        broken,
        "--probabilities",
        "--skip-bad",
        "--out",
        tmp_path / "out.csv",
    ]
    with pytest.raises(SystemExit, match="0"):
        main(list(map(str, command)))
    row, failed = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert (failed["label"], failed["refer"]) == ("", "true")
    with unseen.serve(model, port=0) as service:
        with urlopen(Request(f"{service.url}/predict", image.read_bytes())) as response:
            answer = json.load(response)
        page = visit(service.url)
        page.locator("#takes").get_by_text("Give it images").wait_for()
        page.locator("#files").set_input_files(image)
        page.locator(".heatmap").wait_for()
        shown = page.inner_text("article h2")
    if target == "number":
        ends = [answer[key] for key in ("low", "label", "high")]
        assert (
            ends
            == sorted(ends)
            == pytest.approx([float(row[k]) for k in ("low", "label", "high")], 1e-4)
        )
        assert shown.startswith(f"{answer['label']:.3g} (")
    else:
        assert answer["label"] == row["label"] and "low" not in answer
        assert shown in (row["label"].replace("|", ", "), "Needs a person")


def test_the_labelling_page_s_file_goes_to_evaluate(target, model, site, tmp_path, visit):
    drawn, truth = unseen.sample(model, site, count=8, out=tmp_path), true_values(site, target)
    page, rows = visit(drawn.page), [int(path.rpartition("new")[2][:-4]) for path in drawn.paths]
    page.keyboard.press("s")
    for true in truth[rows[1:]]:
        keys = "".join(str(code + 1) for code in np.flatnonzero(true)) if target == "labels" else ""
        page.keyboard.type(
            {"labels": f"{keys}\n", "grade": f"{true + 1}", "number": f"{true}\n"}[target]
        )
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(tmp_path / "done.csv")
    same = pd.read_csv(site, keep_default_na=False).iloc[rows[1:]].assign(path=drawn.paths[1:])
    ours = unseen.evaluate(model, tmp_path / "done.csv")
    theirs = unseen.evaluate(model, same, label_column=READING[target]["label_column"])
    assert ours["images"] == 7 and ours["intervals"] == theirs["intervals"]


def test_monitor_tells_noise_from_the_sites_and_explain_draws(target, model, home):
    usual = unseen.monitor(model, home)
    noise = np.random.default_rng(0).integers(0, 256, (30, 16, 16, 3), np.uint8)
    changed = unseen.monitor(model, noise, reference=home)
    assert not usual["drift"] and changed["drift"] and changed["referred"] > 0.9
    assert unseen.monitor(model, noise)["drift"]
    assert (sum(usual["mix"].values()) == pytest.approx(1)) == (target != "labels")
    (explained,) = unseen.explain(model, home.parent / "a0.png")
    assert explained.heatmap.max() == 1
    assert explained.label.split("|")[0] in str(open_model(model).predict(home.parent / "a0.png"))


def test_the_held_out_site_changes_nothing_in_a_head_or_a_network(target, home, tmp_path):
    table = pd.read_csv(home, keep_default_na=False).assign(
        path=lambda t: [home.parent / p for p in t.path]
    )
    other = pd.read_csv(toy_table(tmp_path, ["a"], 12, seed=5)).assign(
        path=lambda t: [tmp_path / p for p in t.path],
        findings=["a new label|left", "right"] * 6,
        severity=["none", "worst"] * 6,
        size=np.arange(12) * 1e4,
    )
    for method in ("auto", "erm"):
        models = []
        for number, data in enumerate([table, pd.concat([other, table[table.site != "a"]])]):
            out = tmp_path / f"{method}{number}"
            unseen.train(
                data, method=method, holdout="a", steps=5, out=out, **READING[target], **FROZEN
            )
            models.append(
                [asdict(part) for model in [open_model(out)] for part in (model.head, model.rule)]
            )
        np.testing.assert_equal(*models)
