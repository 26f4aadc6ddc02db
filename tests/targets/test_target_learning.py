"""What heads and gradient methods make of labels, grades and numbers."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.base import clone
from sklearn.metrics import cohen_kappa_score
from target_toys import FROZEN, LABELS, READING, toy_table, true_values
from toys import fitted, toy_plan

import unseen
from unseen.deep.losses.tasks import task_losses
from unseen.learners.registry import head_names, method_class, method_names
from unseen.linear.calibration import Scored
from unseen.linear.head import Anchors, FrozenSources
from unseen.linear.heads.anchored import Anchored
from unseen.linear.operating_point import OperatingPoint
from unseen.study.auto.shortlist import shortlist
from unseen.support.errors import UserError
from unseen.targets import TARGETS


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    return toy_table(tmp_path_factory.mktemp("images"), count=24)


@pytest.fixture(scope="module")
def data(table):
    return {target: unseen.load_data(table, **reading) for target, reading in READING.items()}


def sources_of(features, values, domains=None, **more):
    rows = np.arange(len(features))
    domains = 0 * rows if domains is None else domains
    fields = {"labels": 0 * rows, "values": values, "folds": rows % 5} | more
    return FrozenSources(
        rows,
        domains=domains,
        features=features.astype(np.float32).__getitem__,
        parts=[slice(None)],
        **fields,
    )


def test_a_label_that_a_site_does_not_record_is_not_taken_for_absent_there():
    random = np.random.default_rng(0)
    truth, site = (random.random((400, 2)) < 0.5).astype(np.float32), np.arange(400) % 2
    features = np.column_stack([truth, 3 * site]) + random.normal(0, 0.3, (400, 3))
    whole = Anchored().fit(sources_of(features, truth, site))
    truth[site == 1, 0] = np.nan
    partial = Anchored().fit(sources_of(features, truth, site))
    np.testing.assert_allclose(partial.weight[1], whole.weight[1], atol=1e-5)
    assert abs(partial.weight[0, 2]) < 0.1 * partial.weight[0, 0]
    logits = torch.zeros(1, 2, requires_grad=True)
    task_losses("labels", logits, torch.tensor([[np.nan, 1.0]])).sum().backward()
    assert logits.grad[0, 0] == 0 > logits.grad[0, 1]


def test_a_label_s_name_counts_only_if_it_finds_that_label():
    random = np.random.default_rng(0)
    truth = (random.random((300, 2)) < 0.5).astype(np.float32)
    features = np.column_stack([truth, np.zeros((300, 2))]) + random.normal(0, 0.5, (300, 4))
    names = [Anchors(slice(None), np.array([[1.0, 0, 0, 0], [0, -1, 0, 0]]))]
    plain, named = (Anchored().fit(sources_of(features, truth, anchors=a)) for a in ((), names))
    assert named.weight[0, 0] > 1.3 * plain.weight[0, 0]
    np.testing.assert_allclose(named.weight[1], plain.weight[1], atol=1e-6)


@pytest.mark.parametrize(("between", "is_learned"), [(1, False), (20, True)])
def test_a_site_s_look_is_learned_only_if_little_varies_within_sites(between, is_learned):
    random, site = np.random.default_rng(0), np.arange(400) % 4
    within = random.normal(0, 1, 400)
    features = np.column_stack([within, site]) + random.normal(0, 0.3, (400, 2))
    head = Anchored().fit(sources_of(features, (within + between * site)[:, None], site))
    assert (head.weight[0, 1] > 0.3 * between) == is_learned


def test_a_weak_model_still_gives_the_lowest_and_the_highest_grade():
    random = np.random.default_rng(0)
    grades = random.integers(0, 5, 2200)
    features = random.normal(0, 1, (2200, 100)) + 0.08 * grades[:, None]
    head = (
        TARGETS["grade"].head(Anchored()).fit(sources_of(features[:200], None, labels=grades[:200]))
    )
    said = head(features[200:]).argmax(1)
    assert said.std() == pytest.approx(grades.std(), rel=0.2)
    assert cohen_kappa_score(grades[200:], said, weights="quadratic") > 0.55


def number_rule(truth, noise=0.3):
    number, random = TARGETS["number"], np.random.default_rng(0)
    scale, rows = number.scale(truth), np.arange(len(truth))
    logits = number.values(truth, scale) + random.normal(0, noise, (len(truth), 1))
    scored = Scored(rows, logits, truth, rows, None)
    known = scored[rows % 2 == 0]
    return number.with_errors(number.rule(known, truth, 1, scale, OperatingPoint()), known), scored[
        rows % 2 == 1
    ]


@pytest.mark.parametrize("max_error", [0.05, 0.3])
@pytest.mark.parametrize("is_count", [False, True])
def test_intervals_miss_as_many_as_asked_and_a_count_s_grow_with_it(max_error, is_count):
    random = np.random.default_rng(1)
    truth = random.lognormal(3, 1, 4000) if is_count else random.normal(-1e6, 5, 4000)
    rule, new = number_rule(truth)
    found = type(rule)(**vars(rule) | {"max_error": max_error}).by_logits(new.logits)
    low, high = found.probabilities.T
    assert np.mean((new.labels < low) | (new.labels > high)) == pytest.approx(max_error, rel=0.25)
    assert ((high - low).max() > 3 * (high - low).min()) == is_count == (low.min() >= 0)


def test_a_number_is_referred_far_beyond_the_known_ones_or_if_too_few_support_its_interval():
    rule, _ = number_rule(np.linspace(0, 10, 100))
    assert rule.by_logits(np.array([[0.0], [9], [-9], [np.nan]])).refer.tolist() == [
        False,
        *[True] * 3,
    ]
    assert number_rule(np.linspace(0, 10, 12))[0].by_logits(np.zeros((1, 1))).refer.all()


ANY_TARGET = [
    name for name in method_names() if name not in head_names() and method_class(name).any_target
]
ASKED_FOR = (
    "erm",
    "poem",
    "swad",
    "miro",
    "coral",
    "dir-linear",
    "dir-color",
    "dir-warp",
    "dir-gan",
)


@pytest.mark.parametrize(
    ("name", "target"),
    [
        *((name, target) for name in ASKED_FOR for target in READING),
        *((name, "number") for name in ANY_TARGET if name not in ASKED_FOR),
    ],
)
def test_a_method_trains_through_the_target_s_loss(name, target, data, monkeypatch):
    monkeypatch.setattr("unseen.runs.plan.starts_pretrained", lambda *_: name == "miro")
    monkeypatch.setattr(
        "unseen.deep.core.step.task_losses",
        lambda kind, *rest: used.append(kind) or task_losses(kind, *rest),
    )
    used, preset = [], "quick" if name == "dir-linear" else "scratch"
    training = fitted(
        name, data[target], preset=preset, steps=2, bn_batches=1, **{"dir-gan.steps": 2}
    )
    assert set(used) == {target}
    assert all(weights.isfinite().all() for weights in training.network.parameters())


@pytest.mark.parametrize("target", ["labels", "number"])
def test_a_trained_network_predicts_explains_and_adapts(target, table, data, tmp_path):
    settings = {"preset": "scratch", "image_size": 16, "steps": 40, "device": "cpu"}
    run = unseen.train(data[target], method="erm", holdout="a", out=tmp_path / "model", **settings)
    assert next(iter(run.outcome.domains["a"].scores.values())) > 0.8
    assert unseen.explain(run, table.parent / "a0.png")[0].heatmap.max() == 1
    assert unseen.adapt(run, data[target], domain="a", out=tmp_path / "adapted").record.scores


@pytest.mark.parametrize("name", ["lda", "cdann", "mixup"])
def test_a_method_that_needs_classes_is_refused_by_name(name, data):
    for target in ("labels", "number"):
        with pytest.raises(UserError, match=f"{name} needs one class for each image"):
            toy_plan(name, data[target], preset="quick")


@pytest.mark.parametrize("preset", ["scratch", "finetune"])
def test_by_default_no_image_is_altered_while_its_number_stays(preset, data):
    for target, is_altered in (("labels", True), ("number", False)):
        plans = shortlist(data[target], "auto", preset=preset, holdout=["a"]).candidates.values()
        assert any(p.settings.augment != "none" or "dir" in p.recipe for p in plans) == is_altered
    assert "changes an angle" in toy_plan("dir-warp", data["number"]).notes[0]


def test_the_estimators_take_label_matrices_and_numbers(table):
    frame = pd.read_csv(table, keep_default_na=False)
    paths, sizes = [table.parent / path for path in frame.path], frame["size"]
    regressor = clone(unseen.Regressor(**FROZEN)).fit(
        paths[24:], sizes[24:], domains=frame.site[24:]
    )
    low, high = regressor.predict_interval(paths[:24]).T
    assert (
        regressor.score(paths[:24], sizes[:24])
        > 0.7
        <= np.mean((low < sizes[:24]) & (sizes[:24] < high))
    )

    truth = (
        pd.DataFrame(true_values(frame, "labels"), columns=LABELS)
        .assign(never=0)
        .iloc[:, ::-1]
        .astype(float)
    )
    given = truth[24:].mask(np.eye(48, 4, dtype=bool))
    for y, classes in ((given, list(truth)), (given.to_numpy(), [0, 1, 2, 3])):
        classifier = unseen.Classifier(**FROZEN).fit(paths[24:], y)
        assert (
            list(classifier.classes_) == classes and classifier.score(paths[:24], truth[:24]) > 0.9
        )
        assert np.mean((classifier.predict_proba(paths[:24]) > 0.5) == truth[:24]) > 0.9
