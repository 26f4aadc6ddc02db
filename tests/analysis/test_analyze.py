import json

import numpy as np
import pytest
from PIL import Image
from toys import FROZEN, SIDE, toy_arrays, toy_data, toy_folder, toy_plan

from unseen.cli import main
from unseen.data.load import load_data
from unseen.deep.analysis import figures
from unseen.deep.analysis.analyze import analyze
from unseen.deep.analysis.baselines import baseline_features
from unseen.deep.analysis.features import features_of
from unseen.deep.training.outputs import outputs_of
from unseen.deep.training.rebuild import reopen
from unseen.model.folder import open_model
from unseen.runs.stored import find_runs
from unseen.runs.stored_data import stored_data
from unseen.study.planning import make_plan
from unseen.study.run import run
from unseen.support.errors import UserError


def test_poem_with_a_factor_is_analysed_beside_its_baseline(tmp_path):
    images, labels, domains = toy_arrays()
    domains = [name.replace("d0", r"$\nonsense{$") for name in domains]
    data = load_data(images, labels=labels, domains=domains, factors={"light": ["a", "b"] * 36})
    stored = run(data, toy_plan("poem", data, steps=40, eval_every=20, holdout=["d2"]), tmp_path)
    found = analyze(tmp_path, data, device="cpu")

    assert json.loads((tmp_path / "analysis.json").read_text()) == found
    assert found["cosines"]["same_image"] < found["baseline"]["cosines"]["same_image"]
    assert list(found["source_accuracy"]) == ["class", "domain", "factor:light"]
    assert found["source_accuracy"]["domain"] == found["baseline"]["source_accuracy"]["domain"] == 1
    for figure in ("tsne", "projection", "curves", "pca"):
        assert np.asarray(Image.open(tmp_path / f"{figure}.png")).std() > 0
    assert find_runs([tmp_path]) == [stored]


@pytest.mark.parametrize(
    ("recipe", "settings"),
    [("poem", {"preset": "quick"}), ("poem", {"poem.trunk": "conv1", "split": "all"}), ("mtl", {})],
)
def test_baselines_score_the_runs_own_images_and_train_once(tmp_path, recipe, settings):
    data = toy_data()
    stored = run(data, toy_plan(recipe, data, steps=2, **settings), tmp_path)
    own = features_of(stored, data, "cpu")
    baseline = baseline_features(stored, data, own, "cpu")
    assert np.array_equal(own.scored_labels, baseline.scored_labels)
    assert baseline.scored["domain"].shape == own.scored["class"].shape
    written = {path: path.stat().st_mtime_ns for path in tmp_path.glob("baselines/*/model.json")}
    baseline_features(stored, data, own, "cpu")
    assert [path.stat().st_mtime_ns for path in written] == list(written.values())
    assert len(written) == 2


def test_the_command_analyses_erm_whose_data_has_moved(tmp_path, capsys):
    data = load_data(toy_folder(tmp_path / "here", per_class=5))
    run(data, toy_plan("erm", data, steps=2), tmp_path / "run")
    (tmp_path / "here").rename(tmp_path / "there")
    with pytest.raises(SystemExit, match="0"):
        main(["analyze", str(tmp_path / "run"), "--data", str(tmp_path / "there")])
    assert "Domain probe" in capsys.readouterr().out
    assert [path.name for path in (tmp_path / "run/baselines").iterdir()] == ["domain"]


def test_tsne_separates_only_clouds_that_differ(tmp_path):
    first, second = np.random.default_rng(0).normal(size=(2, 40, 5))
    models = {"apart": {"a": first + 9, "b": second - 9}, "mixed": {"a": first, "b": second}}
    shares = figures.draw_tsne(tmp_path / "t.png", models, np.array(["site"] * 40))
    assert shares["apart"] == 1 and shares["mixed"] < 0.7


def test_what_cannot_be_analysed_is_refused(tmp_path):
    with pytest.raises(UserError, match="no finished run"):
        analyze(tmp_path)
    data = toy_data(domains=1)
    run(data, toy_plan("erm", data, steps=1), tmp_path)
    with pytest.raises(UserError, match="two or more"):
        analyze(tmp_path, data)


def test_lda_without_validation_images_is_analysed_beside_baselines_that_train(tmp_path):
    data = toy_data(per_class=3)
    overrides = {**FROZEN, "image_size": SIDE, "split": "all"}
    stored = run(data, make_plan(data, "lda", overrides=overrides), tmp_path)
    training, rows = reopen(stored, data, "cpu"), np.arange(len(data))
    logits = open_model(tmp_path).read_data(data, rows).logits
    np.testing.assert_allclose(outputs_of(training, rows)[1], logits, atol=1e-3 * logits.std())
    assert analyze(tmp_path, data, device="cpu")["scored_on"] == "training"
    usual = make_plan(data, "erm", overrides=overrides).settings.steps
    baselines = find_runs([tmp_path / "baselines"])
    assert [baseline.config["settings"]["steps"] for baseline in baselines] == [usual] * 2


def test_a_table_is_found_again_after_moving_with_its_image_root(tmp_path):
    here = toy_folder(tmp_path / "here", per_class=2)
    files = [path.relative_to(here) for path in here.rglob("*.png")]
    rows = [f"{path},{path.parts[1]},{path.parts[0]}" for path in files]
    (here / "table.csv").write_text("\n".join(["path,label,domain", *rows]))
    data = load_data(here / "table.csv", image_root=here)
    stored = run(data, toy_plan("erm", data, steps=1), tmp_path / "run")
    there = here.rename(tmp_path / "there")
    assert stored_data(stored, there / "table.csv").fingerprint == data.fingerprint
