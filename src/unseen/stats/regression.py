"""Metrics that are no mean of right answers. Their uncertainty follows from the delta method."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from unseen.stats.estimates import Estimate, linearised
from unseen.stats.metrics import Answers, Metric


def mean_absolute_error(answers: Answers) -> Estimate:
    errors = np.abs(answers.predicted - answers.labels)
    return linearised(errors.mean(), errors - errors.mean(), answers.groups, (0, np.inf))


def root_mean_squared_error(answers: Answers) -> Estimate:
    squares = np.square(answers.predicted - answers.labels)
    root = np.sqrt(squares.mean())
    influence = (squares - root**2) / (2 * root or 1)
    return linearised(root, influence, answers.groups, (0, np.inf))


def kappa(answers: Answers) -> Estimate | None:
    """Cohen's, with quadratic weights."""
    if answers.has_one_class:
        return None
    true, said = answers.labels, answers.predicted
    observed = np.square(said - true)
    with_others = np.square(true - said.mean()) + np.square(said - true.mean())
    by_chance = true.var() + said.var() + (true.mean() - said.mean()) ** 2
    ratio = observed.mean() / by_chance
    influence = ratio * (with_others - with_others.mean()) - (observed - observed.mean())
    return linearised(1 - ratio, influence / by_chance, answers.groups, (-1, 1))


def spearman(answers: Answers) -> Estimate | None:
    """It is 0 for a model that always gives the same number."""
    if answers.has_one_class:
        return None
    true, said = _standard_ranks(answers.labels), _standard_ranks(answers.predicted)
    value = np.mean(true * said)
    return linearised(value, true * said - value * (true**2 + said**2) / 2, answers.groups, (-1, 1))


def average_precision(answers: Answers, of: int) -> Estimate | None:
    """The mean precision at the scores of the images of class `of`."""
    members = answers.labels == of
    if answers.probabilities is None or not members.any():
        return None
    _, levels, sizes = np.unique(-answers.probabilities[:, of], False, True, True)
    hits, calls = np.bincount(levels, members), sizes.cumsum()
    precisions = hits.cumsum() / calls
    value = hits @ precisions / hits.sum()
    # An image also changes the precision of each member that scores no higher.
    gained, lost = ((hits * each / calls)[::-1].cumsum()[::-1] for each in (1, precisions))
    influence = members * (precisions + gained - value)[levels] - lost[levels]
    found = linearised(value, influence / members.mean(), answers.groups, (0, 1))
    return replace(found, fall=found.fall / members.mean(), rise=found.rise / members.mean())


def _standard_ranks(values: np.ndarray) -> np.ndarray:
    _, levels, sizes = np.unique(values, return_inverse=True, return_counts=True)
    ranks = (sizes.cumsum() - sizes / 2)[levels]
    return (ranks - ranks.mean()) / (ranks.std() or 1)


def _least_error(sites: Sequence[Answers], power: int) -> float:
    """The mean over sites for the one number that is best at all of them together."""
    from scipy.optimize import minimize_scalar

    every = np.concatenate([site.labels for site in sites])

    def error(share: float) -> float:
        guess = every.min() + share * np.ptp(every)
        means = [np.mean(np.abs(site.labels - guess) ** power) for site in sites]
        return float(np.mean(np.power(means, 1 / power)))

    best = minimize_scalar(error, bounds=(0, 1), method="bounded", options={"xatol": 1e-12})
    return float(best.fun)


KAPPA = Metric("kappa", "kappa", kappa, constant=lambda sites: 0.0, bars=(0.4, 0.6))
SPEARMAN = Metric(
    "spearman", "Spearman correlation", spearman, constant=lambda sites: 0.0, bars=(0.5, 0.7)
)
MAE, RMSE = (
    Metric(name, name.upper(), measure, False, constant, is_error=True)
    for name, measure, constant in (
        ("mae", mean_absolute_error, lambda sites: _least_error(sites, 1)),
        ("rmse", root_mean_squared_error, lambda sites: _least_error(sites, 2)),
    )
)
