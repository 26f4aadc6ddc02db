"""From a user's table to a comparison, a model, its predictions and its card."""

import io
import json
import shlex

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from PIL import Image
from release.interface import printed
from scipy.special import softmax
from sklearn import metrics
from toys import TOY, toy_arrays
from unseen.model.onnx_file import _labelling

import unseen

SMALL = shlex.split("--preset scratch --image-size 16 --steps 12 --set augment=none")


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A fifth of the images are covid, which shows only faintly."""
    root, random = tmp_path_factory.mktemp("study"), np.random.default_rng(0)
    table = pd.DataFrame({"path": [f"{n}.png" for n in range(300)]})
    table["label"] = np.where(table.index % 5, "other", "covid")
    table["site"], table["age"] = np.repeat(list("abc"), 100), random.integers(20, 90, 300)
    for path, label in zip(table.path, table.label, strict=True):
        level = random.normal(100 + 50 * (label == "covid"), 25)
        pixels = random.normal(level, 10, (16, 16, 3)).clip(0, 255)
        Image.fromarray(pixels.astype(np.uint8)).save(root / path)
    table.to_csv(root / "table.csv", index=False)
    flags = shlex.split("--methods erm --seeds 1 --by age --positive covid --specificity 0.8")
    text = printed("compare", root / "table.csv", "--out", root / "out", *SMALL, *flags)
    printed(*shlex.split(text.splitlines()[-1])[1:-1], root / "model")
    return root, table, text


def test_results_follow_from_heldout_which_joins_with_the_table(study):
    root, table, _ = study
    heldout = pd.read_csv(root / "out" / "heldout.csv")
    assert ",".join(heldout).startswith("method,holdout,seed,path,label,predicted,confidence")
    joined = heldout.merge(table, on=["path", "label"])
    assert len(joined) == 300 and joined.holdout.equals(joined.site)
    for result in pd.read_csv(root / "out" / "results.csv").itertuples():
        own = heldout[heldout.holdout == result.holdout]
        answers = own.label, own.predicted
        assert (
            result.accuracy,
            result.balanced_accuracy,
            result.macro_f1,
            result.auroc,
        ) == pytest.approx(
            (
                metrics.accuracy_score(*answers),
                metrics.balanced_accuracy_score(*answers),
                metrics.f1_score(*answers, average="macro"),
                metrics.roc_auc_score(own.label, own["p(other)"]),
            )
        )


def test_the_report_is_made_again_with_its_subgroups(study):
    root, table, text = study
    assert f"{table.age.min()} to " in text and "specificity 80%" in text
    assert printed("report", root / "out") == text
    assert "Macro-F1 (%) on each" in printed(
        "report", root / "out", "--metric", "macro_f1", "--out", root / "f1"
    )


def test_predict_keeps_the_tables_columns_and_labels_as_was_scored(study):
    root, table, _ = study
    (run,) = (root / "out" / "runs").glob("erm.a.*")
    found = pd.read_csv(io.StringIO(printed("predict", run, root / "table.csv", "--probabilities")))
    assert (
        found[["given_path", "given_label", "site", "age"]].to_numpy().tolist()
        == table.to_numpy().tolist()
    )
    heldout = pd.read_csv(root / "out" / "heldout.csv").query("holdout == 'a'")
    assert found.set_index("given_path").label[heldout.path].tolist() == heldout.predicted.tolist()
    assert (found.label == "covid").tolist() != (found["p(covid)"] > 0.5).tolist()
    assert 0.7 < np.mean(found.label[table.label == "other"] == "other") < 0.95


def test_the_onnx_file_records_the_operating_point(study):
    root, table, _ = study
    printed("export", root / "model", "--out", root / "model.onnx")
    session = onnxruntime.InferenceSession(root / "model.onnx")
    about = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    assert (about["positive"], about["operating_point"]) == ("covid", {"specificity": 0.8})
    images = np.stack([Image.open(root / path) for path in table.path])
    (logits,) = session.run(None, {"images": images.transpose(0, 3, 1, 2) / np.float32(255)})
    labels = np.where(softmax(logits, 1)[:, 1] >= about["threshold"], "other", "covid")
    assert labels.tolist() == unseen.load_model(root / "model").predict(images)


def test_without_one_the_largest_logit_is_the_label_and_the_shift_gives_probabilities(study):
    root, table, _ = study
    model = unseen.load_model(root / "model")
    model.calibration = model.calibration.at(type(model.calibration.point)())
    images, about = np.stack([Image.open(root / path) for path in table.path]), _labelling(model)
    logits = model(torch.tensor(images).permute(0, 3, 1, 2) / 255).detach().numpy()
    probabilities = model.probabilities(images)
    assert [model.classes[code] for code in logits.argmax(1)] == model.predict(images)
    np.testing.assert_allclose(softmax(logits + about["shift"], 1), probabilities, atol=1e-4)
    called = probabilities[:, 1] >= model.calibration.threshold
    assert (softmax(logits, 1)[:, 1] >= about["threshold"]).tolist() == called.tolist()


def test_evaluate_has_subgroups_curves_and_any_operating_point(study):
    root, _, _ = study
    command = "evaluate", root / "model", root / "table.csv", "--by", "age", "--json"
    stored = json.loads(printed(*command, "--page", root / "page.html"))
    assert sum(part["images"] for part in stored["subgroups"]["age"].values()) == 300
    assert stored["positive"] == "covid" and stored["roc"]["covid"] and stored["reliability"]
    assert "<polygon" in (root / "page.html").read_text()
    swapped = json.loads(printed(*command, "--positive", "other"))
    assert swapped["sensitivity"] == stored["specificity"]
    assert swapped["operating_point"] == {"sensitivity": 0.8}
    strict = json.loads(printed(*command, "--specificity", "0.97"))
    assert strict["specificity"] > max(0.9, stored["specificity"])


def test_the_card_carries_the_verdict(study):
    root, _, text = study
    card = (root / "model" / "README.md").read_text()
    (worst,) = (line for line in text.splitlines() if line.startswith("The worst site"))
    assert worst in card and "set for specificity 80%" in card and "covid 20.0%" in card


def test_someone_elses_heldout_csv_is_kept(study, tmp_path):
    (tmp_path / "heldout.csv").write_text("mine")
    with pytest.raises(ValueError, match="would be lost"):
        unseen.compare(study[0] / "table.csv", out=tmp_path, preset="scratch", settings=TOY)
    assert (tmp_path / "heldout.csv").read_text() == "mine"


def test_a_class_that_was_never_validated_is_named_and_no_score_is_given(tmp_path):
    images, labels, _ = toy_arrays(domains=1, classes=2, per_class=30)
    data = unseen.load_data(images[:31], labels=labels[:31])
    asked = {"method": "erm", "preset": "scratch", "settings": TOY}
    unseen.train(data, out=tmp_path / "model", **asked)
    measured = (tmp_path / "model" / "README.md").read_text().split("## Measured accuracy")[1]
    assert "Never validated: c1" in measured and "accuracy" not in measured
    with pytest.raises(ValueError, match="validation images of 'c1'"):
        unseen.train(data, out=tmp_path / "other", sensitivity=0.9, **asked)


def test_the_same_images_at_every_site_are_the_headline_even_if_resized(tmp_path):
    random = np.random.default_rng(0)
    blotches = random.integers(0, 128, (40, 12, 12, 3), np.uint8)
    blotches[20:, ..., 0] += 127
    images = [Image.fromarray(b).resize((side, side)) for side in (64, 48) for b in blotches]
    data = unseen.load_data(
        images, labels=np.tile(np.repeat(["x", "y"], 20), 2), domains=np.repeat(["a", "b"], 40)
    )
    comparison = unseen.compare(
        data, methods="erm", seeds=1, out=tmp_path, preset="scratch", settings=TOY
    )
    headline = (tmp_path / "report.html").read_text().split("<h1>")[1].split("</h1>")[0]
    assert "100% of the held-out images have a copy" in headline
    assert "Expect" not in str(comparison)
    assert len(pd.read_csv(tmp_path / "suspects.csv").query("finding.str.startswith('copy')")) == 80
