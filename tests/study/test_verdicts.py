"""A model carries the evidence on it, and a test set stays out of training."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from safetensors.numpy import save_file
from toys import FROZEN, SIDE, TOY, toy_arrays, toy_data, toy_folder

import unseen
from unseen.cli import main
from unseen.runs.evidence import CLEAN_TEST, NEW_SITES, TEST
from unseen.stats.verdict import NOT_SHOWN
from unseen.study import run as running
from unseen.support.errors import UserError

HEAD = {"image_size": SIDE, **FROZEN}
NETWORK = {"preset": "scratch", "settings": TOY | {"steps": 30, "eval_every": 30}}


def scores(run, title):
    (found,) = (each for each in unseen.load_model(run).about.performance if each.title == title)
    return found


def test_train_holds_its_sites_out_as_compare_does(tmp_path):
    images, labels, domains = toy_arrays(per_class=12)
    labels[:36:3] = labels[35::-3]
    data = unseen.load_data(images, labels=labels, domains=domains)
    heldouts = [run.heldout() for run in unseen.compare(data, methods="auto", seeds=1, **HEAD).runs]
    wrong = np.concatenate([each.label != each.predicted for each in heldouts])
    refer = np.concatenate([each.refer for each in heldouts])
    found = scores(unseen.train(data, **HEAD), NEW_SITES)
    assert found.scores["accuracy"][0] == pytest.approx(1 - wrong.mean()) and wrong.mean() > 0.05
    assert found.referred == pytest.approx(refer.mean()) and refer.any()


def test_a_weak_verdict_reaches_train_predict_and_the_card(tmp_path, capsys, caplog):
    data = toy_folder(tmp_path / "data", domains=1, classes=2)
    flags = ["--backbone=small-cnn", f"--image-size={SIDE}", "--positive=c1", "--sensitivity=0.9"]
    headline = "Not shown to work"
    with pytest.raises(SystemExit):
        main(["train", str(data), f"--out={tmp_path / 'model'}", *flags])
    assert headline in capsys.readouterr().out
    with pytest.raises(SystemExit):
        main(["predict", str(tmp_path / "model"), str(data)])
    assert headline in caplog.text and headline in (tmp_path / "model/README.md").read_text()


def test_a_network_takes_its_verdict_only_from_a_comparison_of_the_same_training(tmp_path):
    data, out = toy_data(), tmp_path / "comparison"
    compared = unseen.compare(data, methods="erm", seeds=1, out=out, **NETWORK).table
    alone = unseen.train(data, method="erm", out=tmp_path / "model", **NETWORK)
    assert unseen.load_model(alone).about.verdict.grade == NOT_SHOWN
    run = unseen.train(data, method="erm", out=tmp_path / "model", comparison=out, **NETWORK)
    assert scores(run, NEW_SITES).scores["accuracy"][0] == pytest.approx(
        compared.accuracy.mean(), abs=1e-3
    )
    # As in a comparison of 0.1.0. It makes no difference to images of 8 bits.
    as_of_old = NETWORK | {"settings": NETWORK["settings"] | {"intensity": "per-image"}}
    assert scores(unseen.train(data, method="erm", comparison=out, **as_of_old), NEW_SITES)
    with pytest.raises(UserError, match="steps was 30, is 5"):
        unseen.train(data, method="erm", comparison=out, steps=5, **NETWORK)


def test_a_test_folder_is_scored_and_changes_nothing_in_the_model(tmp_path):
    toy_folder(tmp_path / "data/train")
    without = unseen.train(tmp_path / "data/train", **HEAD)
    toy_folder(tmp_path / "data/test", seed=1)
    for site in (tmp_path / "data/test").iterdir():  # the opposite of what training shows
        (site / "c0").rename(site / "swap")
        (site / "c1").rename(site / "c0")
        (site / "swap").rename(site / "c1")
    run = unseen.train(tmp_path / "data", **HEAD)
    np.testing.assert_allclose(*(unseen.load_model(r).model.head.weight for r in (run, without)))
    stored = [scores(run, TEST).scores["accuracy"][0], run.outcome.test.accuracy]
    assert stored == pytest.approx([1 / 3, 1 / 3])


def test_unfreezing_the_default_backbone_is_refused_with_the_way_to_do_it():
    with pytest.raises(UserError, match="--preset finetune"):
        unseen.train(toy_data(), settings={"frozen": False})


def test_test_images_that_leak_into_training_are_counted_and_scored_apart(tmp_path, caplog):
    images, labels, domains = toy_arrays(domains=2, classes=2, per_class=30, side=48)
    is_test = np.arange(120) % 5 == 0
    images[[0, 30, 60]] = images[[1, 31, 61]] + 1
    patients = [f"p{row + (row in (5, 35))}" for row in range(120)]
    files = [f"{row}.png" for row in range(120)]
    for image, file in zip(images, files, strict=True):
        Image.fromarray(image).save(tmp_path / file)
    table = {"path": files, "label": labels, "site": domains, "patient_id": patients}
    pd.DataFrame(table | {"is_test": is_test}).to_csv(tmp_path / "scans.csv", index=False)
    run = unseen.train(tmp_path / "scans.csv", out=tmp_path / "model", **HEAD)
    assert (scores(run, TEST).tested, scores(run, CLEAN_TEST).tested) == (24, 19)
    for text in (caplog.text, (run.folder / "README.md").read_text()):
        assert "2 share a patient" in text and "3 are near-duplicates" in text

    data = unseen.load_data(tmp_path / "scans.csv", use_test=True)
    card = (unseen.train(data, **HEAD).folder / "README.md").read_text()
    assert "6 of the images that validated it have a near-duplicate" in card


@pytest.mark.parametrize("arguments", [HEAD, {"method": "erm", **NETWORK}], ids=["head", "network"])
def test_another_threshold_moves_a_trained_model_to_where_a_fresh_one_is(
    arguments, tmp_path, monkeypatch
):
    images, labels, domains = toy_arrays(classes=2, per_class=20)
    labels[::5] = labels[::-5]  # so that the threshold matters
    data = unseen.load_data(images, labels=labels, domains=domains)
    point = {"positive": "c1", "sensitivity": 0.97, "max_error": 0.3}
    fresh = unseen.load_model(unseen.train(data, **arguments, **point))
    before = unseen.load_model(unseen.train(data, out=tmp_path, **arguments)).predict(images)
    (tmp_path / "README.md").write_text("Approved in May.")
    monkeypatch.setattr(running, "explained", lambda: pytest.fail("a run began"))
    moved = unseen.load_model(unseen.train(data, out=tmp_path, **arguments, **point))
    assert moved.predict(images) == fresh.predict(images) != before
    assert moved.about == fresh.about
    assert (tmp_path / "README.edited-1.md").read_text() == "Approved in May."

    unseen.train(data, out=tmp_path, **arguments, **point, intended_use="Triage")
    assert "Triage" in (tmp_path / "README.md").read_text()
    assert unseen.load_model(tmp_path).predict(images) == fresh.predict(images)
    with pytest.raises(UserError, match="seed was 0"):
        unseen.train(data, out=tmp_path, **arguments, seed=1)


def test_another_programs_checkpoint_is_not_deleted(tmp_path):
    save_file({"weight": np.ones(3)}, tmp_path / "checkpoint.safetensors")
    with pytest.raises(UserError, match="already holds checkpoint"):
        unseen.train(toy_data(), out=tmp_path, **HEAD)
    assert (tmp_path / "checkpoint.safetensors").exists()


def test_a_card_says_when_its_sites_are_only_estimated():
    images, labels, _ = toy_arrays()
    run = unseen.train(unseen.load_data(images, labels=labels, estimate_domains=3), **HEAD)
    assert "not real sites" in (run.folder / "README.md").read_text()
