"""A model carries the evidence on it, and a test set stays out of training."""

import numpy as np
import pytest
from toys import FROZEN, SIDE, TOY, toy_arrays, toy_data, toy_folder

import unseen
from unseen.cli import main
from unseen.runs.evidence import NEW_SITES, TEST
from unseen.stats.verdict import NOT_SHOWN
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
    compared = unseen.compare(data, methods="auto", seeds=1, **HEAD).table.accuracy.mean()
    assert scores(unseen.train(data, **HEAD), NEW_SITES).accuracy[0] == pytest.approx(
        compared, abs=1e-3
    )
    assert compared < 0.95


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
    assert scores(run, NEW_SITES).accuracy[0] == pytest.approx(compared.accuracy.mean(), abs=1e-3)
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
    assert scores(run, TEST).accuracy[0] == run.outcome.test.accuracy == pytest.approx(1 / 3)


def test_unfreezing_the_default_backbone_is_refused_with_the_way_to_do_it():
    with pytest.raises(UserError, match="--preset finetune"):
        unseen.train(toy_data(), settings={"frozen": False})
