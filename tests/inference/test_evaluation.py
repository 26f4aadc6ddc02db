import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from toys import toy_arrays

from unseen import load_data, load_model
from unseen.inference.evaluation import evaluate
from unseen.inference.metrics import calibration_error, score
from unseen.runs.stored import StoredRun
from unseen.support.errors import UserError


@given(st.integers(0, 999), st.integers(3, 5))
def test_scores_match_scikit_learn(seed, count):
    random = np.random.default_rng(seed)
    truth = np.concatenate([np.arange(count), random.integers(count, size=30)])
    chances = random.dirichlet(np.ones(count), len(truth))
    found, called = score(truth, chances, "abcde"[:count]), chances.argmax(1)
    cells = metrics.multilabel_confusion_matrix(truth, called)
    expected = {
        "balanced_accuracy": metrics.balanced_accuracy_score(truth, called),
        "macro_f1": metrics.f1_score(truth, called, average="macro"),
        "auroc": metrics.roc_auc_score(truth, chances, multi_class="ovr"),
        "specificity": np.mean(cells[:, 0, 0] / cells[:, 0].sum(1)),
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected)
    assert found["confusion"] == metrics.confusion_matrix(truth, called).tolist()


def test_two_classes_are_also_scored_at_the_threshold():
    second = np.array([0.1, 0.35, 0.4, 0.9])
    found = score(np.array([0, 0, 1, 1]), np.stack([1 - second, second], 1), "ab", 1, 0.3)
    assert (found["sensitivity"], found["specificity"]) == (0.5, 1)
    assert found["at_threshold"] == {"sensitivity": 1, "specificity": 0.5}


def test_what_one_class_cannot_define_is_none():
    found = score(np.array([1, 1]), np.array([[0.2, 0.8], [0.6, 0.4]]), "ab", 1)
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
    assert status == 0 and "worst (d1)" in text and "d0" not in text
    assert f"threshold, {1 - found['threshold']:.3f}" in text


def test_classes_match_by_name_and_unknown_ones_count_as_mistakes(trained):
    images, labels, domains = toy_arrays(domains=2, classes=2)
    labels = ["C1" if label == "c1" else "Another" for label in labels]
    labels[:8] = ["c0"] * 8
    model = load_model(trained[1])
    found = evaluate(model, load_data(images, labels=labels, domains=domains))
    assert found["unknown_classes"] == {"Another": 8}
    assert found["confusion"] == [[8, 0], [0, 16], [8, 0]]
    assert (found["worst"]["domain"], found["worst"]["accuracy"]) == ("d1", 0.5)
    with pytest.raises(UserError, match="matched by name"):
        evaluate(model, load_data(images, labels=["x", "y"] * 16, domains=domains))
