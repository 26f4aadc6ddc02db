"""Learning from the source images how to scale those of more than 8 bits."""

import math
from dataclasses import replace

import numpy as np

from unseen.data.dataset import Dataset
from unseen.data.images.bit_depth import LEAST_SPREAD, Levels, Window, full_scale
from unseen.data.images.digests import digests_of
from unseen.data.images.intensity import OVERSHOOT, Cluster, IntensityRule, is_signed, log_levels
from unseen.data.images.sequences import with_rule

FEWEST_IMAGES = 5
"""A model holds no figure that comes from fewer."""
_OTHER_DEPTH = math.log2(3)
"""The usual bit depths are a factor of 4 apart, and exposure seldom differs by 3."""
_FLAT = 1 / 16
"""The share of a window below which a picture's contrast is too small to use."""
_LEAST_DEVIATION = 0.35
_CLUSTER_WIDTH = 0.5
_LEAST_EXPLAINED = 0.2


def rule_for(data: Dataset, rows: np.ndarray) -> IntensityRule:
    """The rule that suits these rows. No other row has any effect on it."""
    if data.deep is None:
        return IntensityRule()
    rows = np.arange(len(data))[rows]
    is_deep = data.deep["hash"][rows] != b""
    has_eight_bits = not is_deep.all()
    rows = rows[is_deep & data.deep["levels"][rows, 1:3].any(axis=1)]  # Black has no bit depth.
    if len(rows) < FEWEST_IMAGES:
        return IntensityRule()
    levels, labels = data.deep["levels"][rows], data.strata(rows)
    logs = np.array([log_levels(Levels(*each)) for each in levels.tolist()])
    gains = _gains(logs, labels, data.domain.codes[rows])
    logs -= np.log2(gains)[:, None]
    least, most = levels[:, 0] / gains, levels[:, 3] / gains
    weights = 1 / np.bincount(labels)[labels]  # A rare class may be the one that is dim.
    weights /= weights.sum()

    black, white = _shared_range(least, most, weights)
    array_scale = levels[0, -1] if np.ptp(levels[:, -1]) == 0 else 0
    is_ordinary = array_scale and white - black >= _FLAT * array_scale
    signed = is_signed(black, white)
    if is_ordinary or black >= white:
        return IntensityRule()
    if not signed and _is_arbitrary(logs, labels):
        # Pictures of 8 bits are never stretched, and these must look like them.
        return IntensityRule(stretches=not (has_eight_bits or levels[:, -1].all()))
    scale = 0 if signed else full_scale(white / OVERSHOOT)
    # At full scale they match the 8-bit images of other sites.
    is_full = scale and white - black >= (_FLAT if has_eight_bits else LEAST_SPREAD) * scale
    black, white = (0.0, float(scale)) if is_full else _rounded_outwards(black, white)
    used = _quantile(most - least, weights, 0.9) / (white - black)
    is_flat = 0 < used < _FLAT and not (is_full and has_eight_bits)
    return IntensityRule(
        window=(black, white),
        gains=tuple(dict.fromkeys([1.0, *np.unique(gains).tolist()])),
        clusters=_clusters(logs, weights),
        contrast=2.0 ** round(math.log2(LEAST_SPREAD / used)) if is_flat else 1.0,
    )


def decoded_with(data: Dataset, rule: IntensityRule) -> Dataset:
    """The same data, with its images and those of its test split scaled by this rule."""
    test = None if data.test is None else decoded_with(data.test, rule)
    if data.deep is None:
        return data if test is data.test else replace(data, test=test)
    images, digests = with_rule(data.images, rule), digests_of(data.digests, data.deep, rule)
    return replace(data, images=images, digests=digests, rule=rule, test=test)


def _gains(logs: np.ndarray, labels: np.ndarray, domains: np.ndarray) -> np.ndarray:
    """For each image, the power of 4 by which its domain's values exceed the largest domain's.

    Domains are compared class by class, so one that has only dim classes keeps its bit depth.
    """
    gains = np.ones(len(logs))
    reference: dict[int, np.ndarray] = {}
    sizes = np.bincount(domains)
    for domain in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes >= FEWEST_IMAGES)]:
        own = domains == domain
        medians = {c: np.median(logs[own & (labels == c)], axis=0) for c in np.unique(labels[own])}
        gaps = [medians[label] - reference[label] for label in medians.keys() & reference.keys()]
        level, spread = np.median(gaps, axis=0) if gaps else (0, 0)
        differs = level * spread > 0 and min(abs(level), abs(spread)) > _OTHER_DEPTH
        bits = 2 * round(level / 2) if differs else 0
        gains[own] = 2.0**bits
        reference = {label: median - bits for label, median in medians.items()} | reference
    return gains


def _is_arbitrary(logs: np.ndarray, labels: np.ndarray) -> bool:
    """Whether each image has its own gain, as in MRI or an unmarked mix of bit depths."""
    within = logs.copy()
    for label in np.unique(labels):
        within[labels == label] -= logs[labels == label].mean(axis=0)
    varies = np.ptp(np.percentile(within, (10, 90), axis=0), axis=0).min() > _OTHER_DEPTH
    return bool(varies and (within.var(axis=0) > (1 - _LEAST_EXPLAINED) * logs.var(axis=0)).all())


def _shared_range(least: np.ndarray, most: np.ndarray, weights: np.ndarray) -> Window:
    """From the darkest images to the brightest, but for any that lie far from the rest."""
    low, high = _quantile(least, weights, 0.1), _quantile(most, weights, 0.9)
    reach = (high - low) or math.inf
    darkest = np.sort(least[least >= low - reach])
    brightest = np.sort(most[most <= high + reach])
    return float(darkest[:FEWEST_IMAGES].mean()), float(brightest[-FEWEST_IMAGES:].mean())


def _rounded_outwards(black: float, white: float) -> Window:
    """Folds then often get the same window, and share their cached features."""
    step = 2.0 ** math.floor(math.log2((white - black) / 8))
    return math.floor(black / step) * step, math.ceil(white / step) * step


def _clusters(logs: np.ndarray, weights: np.ndarray) -> tuple[Cluster, ...]:
    order = np.lexsort(logs.T[::-1])
    level, clusters, start = logs[order, 0], [], 0
    while start < len(order):
        end = max(start + FEWEST_IMAGES, int(level.searchsorted(level[start] + _CLUSTER_WIDTH)))
        end = end if len(order) - end >= FEWEST_IMAGES else len(order)
        members, start = order[start:end], end
        covariance = np.cov(logs[members].T, bias=True) + _LEAST_DEVIATION**2 * np.eye(2)
        (a, b), (_, c) = covariance.round(2).tolist()
        mean_level, mean_spread = logs[members].mean(axis=0).round(2).tolist()
        share = float(weights[members].sum())
        clusters.append(Cluster(share, (mean_level, mean_spread), ((a, b), (b, c))))
    return tuple(clusters)


def _quantile(values: np.ndarray, weights: np.ndarray, share: float) -> float:
    order = np.argsort(values)
    return float(values[order[np.cumsum(weights[order]).searchsorted(share)]])
