import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from toys import toy_arrays

from unseen import evaluate, load_data, load_model
from unseen.model.class_scores import calibration_error, score
from unseen.runs.stored import StoredRun
from unseen.stats.metrics import Answers
from unseen.support.errors import UserError


def answers_of(truth, chances):
    return Answers(np.array(truth), chances.argmax(1), np.arange(len(truth)), chances)


@given(st.integers(0, 999), st.integers(2, 5))
def test_scores_match_scikit_learn(seed, count):
    random = np.random.default_rng(seed)
    truth = np.concatenate([np.arange(count), random.integers(count, size=30)])
    chances = random.integers(1, 4, (len(truth), count))  # with ties
    chances = chances / chances.sum(1, keepdims=True)
    found = score(answers_of(truth, chances), "abcde"[:count], 1 if count == 2 else None)
    called = chances.argmax(1)
    cells = metrics.multilabel_confusion_matrix(truth, called)
    ranked = chances[:, 1] if count == 2 else chances
    expected = {
        "accuracy": metrics.accuracy_score(truth, called),
        "balanced_accuracy": metrics.balanced_accuracy_score(truth, called),
        "macro_f1": metrics.f1_score(truth, called, average="macro"),
        "auroc": metrics.roc_auc_score(truth, ranked, multi_class="ovr"),
        "specificity": np.mean((cells[:, 0, 0] / cells[:, 0].sum(1))[count == 2 :]),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    assert all(low <= found[name] <= high for name, (low, high) in found["intervals"].items())
    assert found["confusion"] == metrics.confusion_matrix(truth, called).tolist()


def test_what_one_class_cannot_define_is_none():
    found = score(answers_of([1, 1], np.array([[0.2, 0.8], [0.6, 0.4]])), "ab", 1)
    assert (found["auroc"], found["specificity"], found["sensitivity"]) == (None, None, 0.5)


def test_calibration_error_weights_each_bins_gap():
    confidence, correct = np.array([0.9, 0.9, 0.9, 0.5]), np.array([True, True, False, True])
    assert calibration_error(confidence, correct) == pytest.approx((0.7 + 0.5) / 4)


def test_the_command_agrees_with_the_stored_score(trained, command):
    images, model = trained
    found = json.loads(command("evaluate", model, images, "--json")[1])
    domains = found["domains"]
    assert domains["d2"]["accuracy"] == StoredRun(model).result["domains"]["d2"]["accuracy"]
    assert [one["source"] for one in domains.values()] == [True, True, False]
    status, text = command("evaluate", model, images, "--domain", "d1", "--positive", "c0")
    assert status == 0 and "\nd1 *" in text and "\nd0" not in text
    assert text.startswith("The positive class is 'c0'")


def test_no_class_is_positive_until_one_is_named(trained):
    images, labels, _ = toy_arrays(1, classes=2, per_class=10, seed=3)
    labels[:5] = ["c1"] * 5
    plain = evaluate(trained[1], images, labels=labels)
    assert (plain["positive"], plain["sensitivity"], plain["threshold"]) == (None, None, None)
    recalls = {name: each["recall"] for name, each in plain["classes"].items()}
    assert recalls == pytest.approx({"c0": 1, "c1": 10 / 15}) and "ensitivity" not in str(plain)
    named = evaluate(trained[1], images, labels=labels, positive="c0")
    assert (named["sensitivity"], named["specificity"]) == (recalls["c0"], recalls["c1"])
    with pytest.raises(UserError, match="--positive"):
        evaluate(trained[1], images, labels=labels, sensitivity=0.9)


def test_referral_is_reported_as_classify_gives_it(trained):
    images, labels, _ = toy_arrays(1, classes=2, per_class=10, seed=3)
    images[:4], labels[-3:] = images[:4] // 2 + images[-4:] // 2, ["c0"] * 3
    model = load_model(trained[1])
    found, answers = evaluate(model, images, labels=labels), model.classify(images)
    assert 0 < found["referred"] == pytest.approx(answers.refer.mean())
    wrong = (answers.label != labels)[~answers.refer]
    assert 0 < found["error_among_answers"] == pytest.approx(wrong.mean())


def test_classes_match_by_name_and_unknown_ones_count_as_mistakes(trained):
    images, labels, domains = toy_arrays(domains=2, classes=2)
    labels = ["C1" if label == "c1" else "Another" for label in labels]
    labels[:8] = ["c0"] * 8
    model = load_model(trained[1])
    found = evaluate(model, load_data(images, labels=labels, domains=domains))
    assert found["unknown_classes"] == {"Another": 8}
    assert found["confusion"] == [[8, 0], [0, 16], [8, 0]]
    assert (found["worst"]["domain"], found["worst"]["accuracy"]) == ("d1", 0.5)
    with pytest.raises(UserError, match="rename"):
        evaluate(model, load_data(images, labels=["x", "y"] * 16, domains=domains))


def test_training_images_under_a_new_sites_name_are_counted(trained, command, tmp_path):
    images, model = trained
    shutil.copytree(images / "d0", tmp_path / "copied")
    shutil.copytree(images / "d2", tmp_path / "new")
    found = json.loads(command("evaluate", model, tmp_path, "--json")[1])
    assert found["trained_on"] == 60 and found["new_images"]["images"] == 60
    assert [one["trained_on"] for one in found["domains"].values()] == [60, 0]
    assert "trained on 60 of these 120 images (in copied)" in " ".join(found["notes"])


def test_the_worst_domain_is_that_of_the_metric(trained):
    images, labels, domains = toy_arrays(domains=2, classes=2, per_class=20)
    # Wrong labels make d0 miss half of a rare class, and d1 a fifth of both.
    rows = [*range(19), 20, *range(40, 80)]
    labels[18] = "c1"
    labels[40:44], labels[60:64] = ["c1"] * 4, ["c0"] * 4
    data = load_data(images[rows], labels=np.take(labels, rows), domains=np.take(domains, rows))
    model = load_model(trained[1])
    assert evaluate(model, data)["worst"]["domain"] == "d0"
    assert evaluate(model, data, metric="accuracy")["worst"]["domain"] == "d1"
