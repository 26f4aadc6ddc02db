"""The metrics of labels, grades and numbers, against scikit-learn's and SciPy's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import spearmanr
from sklearn import metrics as reference

from unseen.model.requirements import acceptance, requirements_of
from unseen.stats.intervals import interval_of
from unseen.targets import TARGETS

cases = given(seed=st.integers(0, 10**6), count=st.integers(6, 60))


def drawn(target, random, count):
    """Answers with ties, and for labels with some that are unknown."""
    if target == "labels":
        truth = (random.random((count, 3)) < [0.5, 0.3, 0.15]).astype(np.float32)
        chances = ((0.5 * truth + random.random(truth.shape)) / 1.5).round(1)
        truth[random.random(truth.shape) < 0.1] = np.nan
        truth[:2, 0] = 0, 1
        return TARGETS[target].answers(truth, chances > 0.5, np.arange(count), chances)
    if target == "grade":
        truth = np.r_[0, 4, random.integers(0, 5, count - 2)]
        said = (truth + random.integers(-2, 3, count)).clip(0, 4)
        return TARGETS[target].answers(truth, said, np.arange(count))
    truth = random.normal(50, 20, count).round()
    said = (truth + random.normal(3, 15, count)).round()
    return TARGETS[target].answers(truth, said, np.arange(count))


def measured(target, answers):
    return {metric.name: metric.measure(answers).value for metric in TARGETS[target].metrics}


@cases
def test_labels_equal_scikit_learn_s_macro_means_over_known_cells(seed, count):
    answers, expected = drawn("labels", np.random.default_rng(seed), count), {}
    for truth, said, chance in zip(
        answers.labels.T, answers.predicted.T, answers.probabilities.T, strict=True
    ):
        truth, said, chance = (each[~np.isnan(truth)] for each in (truth, said, chance))
        if truth.any():
            found = {
                "average_precision": reference.average_precision_score(truth, chance),
                "macro_f1": reference.f1_score(truth, said),
            }
            found |= {} if truth.all() else {"auroc": reference.roc_auc_score(truth, chance)}
            for name, value in found.items():
                expected.setdefault(name, []).append(value)
    assert measured("labels", answers) == pytest.approx(
        {k: np.mean(v) for k, v in expected.items()}
    )


@cases
def test_grades_equal_scikit_learn_s(seed, count):
    answers = drawn("grade", np.random.default_rng(seed), count)
    pair, found = (answers.labels, answers.predicted), measured("grade", answers)
    kappa = reference.cohen_kappa_score(*pair, weights="quadratic", labels=range(5))
    assert (found["kappa"], found["mae"]) == pytest.approx(
        (kappa, reference.mean_absolute_error(*pair))
    )


@cases
def test_numbers_equal_scikit_learn_s_and_scipy_s(seed, count):
    answers = drawn("number", np.random.default_rng(seed), count)
    pair = answers.labels, answers.predicted
    assert measured("number", answers) == pytest.approx(
        {
            "spearman": spearmanr(*pair).statistic,
            "mae": reference.mean_absolute_error(*pair),
            "rmse": reference.root_mean_squared_error(*pair),
        }
    )


@pytest.mark.parametrize(
    ("target", "name"),
    [
        ("labels", "average_precision"),
        ("grade", "kappa"),
        *(("number", name) for name in ("spearman", "mae", "rmse")),
    ],
)
def test_the_standard_error_is_the_spread_between_samples(target, name):
    random, measure = np.random.default_rng(0), TARGETS[target].metric_named(name).measure
    true = measure(drawn(target, random, 20_000)).value
    found = [measure(drawn(target, random, 150)) for _ in range(120)]
    stated = np.sqrt(np.mean([each.variance for each in found]))
    assert stated == pytest.approx(np.std([each.value for each in found]), rel=0.2)
    assert np.mean([each.low <= true <= each.high for each in map(interval_of, found)]) >= 0.92


def test_the_best_constant_is_one_number_for_all_sites_and_each_site_counts_equally():
    number = TARGETS["number"]
    truths = np.array([0.0, 2, 10]), np.repeat([20.0, 30], 50)
    sites = [number.answers(truth, truth, np.arange(len(truth))) for truth in truths]
    assert number.metric_named("mae").guessing(sites, 1) == pytest.approx((25 - 4) / 2)
    assert number.metric_named("rmse").guessing(sites[1:], 1) == pytest.approx(5)


@pytest.mark.parametrize(("target", "name"), [("grade", "kappa"), ("number", "mae")])
def test_a_model_exactly_on_the_requirement_seldom_passes_at_any_of_several_looks(target, name):
    random, kind = np.random.default_rng(0), TARGETS[target]
    true = kind.metric_named(name).measure(drawn(target, random, 100_000)).value

    def decisions(required, answers):
        asked = requirements_of({name: required}, [], None, kind)
        looks = (answers[np.arange(count)] for count in (10, 20, 40, 80, 160, 320))
        return [
            acceptance(asked, each, np.zeros(len(each), bool), [])["decision"] for each in looks
        ]

    assert (
        np.mean(["pass" in decisions(true, drawn(target, random, 320)) for _ in range(100)]) <= 0.05
    )
    easy = decisions(true * (1.5 if name == "mae" else 0.5), drawn(target, random, 320))
    assert (easy[0], easy[-1]) == ("undecided", "pass")
