"""`evaluate --require`, on a model that is right about every image of a source's kind."""

import json

import numpy as np
import pytest
from site_toys import new_site, saved
from toys import toy_arrays

import unseen
from unseen.model.folder import open_model
from unseen.model.requirements import Requirement, acceptance, requirements_of
from unseen.stats.metrics import Answers
from unseen.support.errors import UserError
from unseen.support.files import write_csv

IMAGES, LABELS = new_site(20, seed=7, glare=False)


@pytest.fixture(scope="module")
def model(first):
    return open_model(first)


def test_the_exit_status_is_three_unless_every_requirement_passes(first, command, tmp_path):
    labels = ["c1"] * 10 + LABELS[10:]
    rows = zip(saved(tmp_path, IMAGES), labels, strict=True)
    write_csv(table := tmp_path / "labels.csv", [("path", "label"), *rows])

    def outcome(*required, more=()):
        flags = [f"--require={each}" for each in required]
        status, printed = command("evaluate", first, table, "--json", *flags, *more)
        found = json.loads(printed.out)
        return status, found["decision"], found["labels_needed"] > 0

    assert outcome("accuracy=0.6", "recall:c2=75%") == (0, "pass", False)
    assert outcome("accuracy=0.6", "recall:c2=0.95") == (3, "undecided", True)
    page = tmp_path / "page.html"
    assert outcome("recall:c1=0.95", "recall:c2=0.95", more=["--page", page]) == (3, "fail", False)
    assert "misses the requirement for recall:c1." in page.read_text("utf-8")


def test_about_as_many_labels_as_it_asks_for_bring_a_decision(model):
    def tested(count):
        rows = np.arange(60).reshape(3, 20).T.ravel()[:count]
        labels = np.take(LABELS, rows)
        return unseen.evaluate(model, IMAGES[rows], labels=labels, require={"accuracy": 0.9})

    needed = tested(12)["labels_needed"]
    assert tested(12 + needed)["decision"] == "pass"
    assert tested(12 + needed - 3)["decision"] == "undecided"


def test_known_images_copies_and_one_patient_s_images_prove_little(model):
    def counted(images, labels, **more):
        found = unseen.evaluate(model, images, labels=labels, require="accuracy=0.8", **more)
        return found["decision"], found["labels_counted"]

    old, old_labels, _ = toy_arrays(per_class=16)
    assert counted(IMAGES, LABELS) == ("pass", 60)
    assert counted(old, old_labels) == ("undecided", 0)
    assert counted(np.repeat(IMAGES[::10], 10, axis=0), LABELS) == ("undecided", 6)
    assert counted(IMAGES, LABELS, groups=np.arange(60) // 10) == ("undecided", 60)
    mixed = [*IMAGES, old[0]], [*LABELS, old_labels[0]]
    assert counted(*mixed, groups=[0, 0, *range(2, 60), 0]) == ("pass", 58)


def test_each_metric_counts_its_own_images():
    labels = np.repeat([0, 1], [80, 20])
    called, refer = labels.copy(), np.zeros(100, bool)
    called[:4], called[80:85], refer[80:90] = 1, 0, True
    expected = {"accuracy": 0.91, "balanced_accuracy": 0.85, "sensitivity": 0.75}
    expected |= {"specificity": 0.95, "recall:no": 0.95, "error_among_answers": 4 / 90}
    required = requirements_of(dict.fromkeys(expected, 0.5), ["no", "yes"], 1)
    found = acceptance(required, Answers(labels, called, np.arange(100)), refer, ["no", "yes"])
    tests = {test["metric"]: test for test in found["requirements"]}
    assert {name: test["measured"] for name, test in tests.items()} == pytest.approx(expected)
    assert all(test["low"] < test["measured"] < test["high"] for test in tests.values())
    assert tests["error_among_answers"]["decision"] == "pass"


@pytest.mark.parametrize(
    "requirement",
    [Requirement("balanced_accuracy", 0.6), Requirement("error_among_answers", 0.4)],
)
def test_a_missing_class_or_a_model_that_refers_everything_cannot_pass(requirement):
    answers = Answers(np.zeros(200, int), np.zeros(200, int), np.arange(200))
    found = acceptance([requirement], answers, np.ones(200, bool), ["a", "b"])
    assert found["decision"] == "undecided" and found["labels_needed"] > 0


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("accuracy", "METRIC=X"),
        ("accuracy=90", "between 0 and 1"),
        ("acuracy=0.9", "accuracy"),
        ("recall:cat=0.9", "cat"),
        ("sensitivity=0.9", "--positive"),
        ("accuracy<=0.9", "at least"),
    ],
)
def test_a_requirement_that_cannot_be_tested_is_refused(text, cause):
    with pytest.raises(UserError, match=cause):
        requirements_of(text, ["benign", "malignant"], None)
