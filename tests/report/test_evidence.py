"""From a user's table to a comparison, a model, its predictions and its card."""

import io
import json
import re
import shlex

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from release.interface import printed
from sklearn import metrics
from toys import TOY

import unseen
from unseen.api.reporting import read_findings
from unseen.stats.cautions import stated
from unseen.stats.intervals import Interval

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
    assert "Macro-F1 (%) on each" in " ".join(
        str(read_findings([root / "out"], metric="macro_f1").comparison).split()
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


def test_evaluate_has_subgroups_curves_and_any_operating_point(study):
    root, _, _ = study
    command = "evaluate", root / "model", root / "table.csv", "--by", "age", "--json"
    stored = json.loads(printed(*command, "--page", root / "page.html"))
    assert sum(part["images"] for part in stored["subgroups"]["age"].values()) == 300
    assert stored["positive"] == "covid" and stored["roc"]["covid"] and stored["reliability"]
    assert "<svg" in (root / "page.html").read_text()
    swapped = json.loads(printed(*command, "--positive", "other"))
    assert swapped["sensitivity"] == stored["specificity"]
    assert swapped["operating_point"] == {"sensitivity": 0.8}
    strict = json.loads(printed(*command, "--specificity", "0.97"))
    assert strict["specificity"] > max(0.9, stored["specificity"])


def test_the_next_command_gives_a_network_the_verdict_and_figures_of_the_comparison(study):
    root, _, text = study
    about, card = unseen.load_model(root / "model").about, (root / "model/README.md").read_text()
    said = " ".join(text.split())
    assert "--comparison" in text and about.verdict.headline in said
    assert "Sensitivity for covid" in about.verdict.headline and "aims at specificity 80%" in card
    score = Interval(*about.performance[0].scores["balanced_accuracy"])
    assert f"balanced accuracy was {stated(score)}" in said


def test_the_page_spells_paths_as_the_table_does(study):
    root, _, _ = study
    page = (root / "out" / "report.html").read_text()
    assert root.name not in page and re.search(r"· \d+\.png<", page)


def test_someone_elses_heldout_csv_is_kept(study, tmp_path):
    (tmp_path / "heldout.csv").write_text("mine")
    with pytest.raises(ValueError, match="would be lost"):
        unseen.compare(study[0] / "table.csv", out=tmp_path, preset="scratch", settings=TOY)
    assert (tmp_path / "heldout.csv").read_text() == "mine"


def test_the_same_images_at_every_site_are_found_even_if_resized(tmp_path):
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
    assert comparison.verdict.is_weak
    assert "80 of the 80 test images have a copy" in " ".join(str(comparison).split())
    assert len(pd.read_csv(tmp_path / "suspects.csv").query("finding.str.startswith('copy')")) == 80
