"""Estimating domains from the look of images, for data that has no domain labels."""

from dataclasses import replace

import numpy as np

from unseen.data.dataset import Column, Dataset, Problem
from unseen.data.images.pixel_cache import pixel_rows
from unseen.support.errors import UserError

_SIDE = 64
_ROWS_AT_ONCE = 256


def with_estimated_domains(data: Dataset, count: int) -> Dataset:
    """The same images, in `count` clusters of colour, contrast and texture, the largest first."""
    from sklearn.cluster import KMeans

    if len(data.domains) > 1:
        raise UserError(
            f"This data already has {len(data.domains)} domains, which are better than estimated "
            "ones. Leave out --estimate-domains."
        )
    if count < 2:
        raise UserError(f"--estimate-domains must be at least 2, not {count}.")
    pixels = pixel_rows(data, _SIDE)
    pieces = np.array_split(np.arange(len(data)), -(-len(data) // _ROWS_AT_ONCE))
    styles = np.concatenate([_styles(pixels[rows]) for rows in pieces])
    # Without this, clusters follow the classes wherever classes differ in colour.
    for label in np.unique(data.label.codes):
        styles[data.label.codes == label] -= styles[data.label.codes == label].mean(0)
    styles /= styles.std(0) + 1e-3

    # A group, such as a patient, is placed as a whole.
    units = np.arange(len(data)) if data.group is None else data.group.codes
    _, unit_of, members = np.unique(units, return_inverse=True, return_counts=True)
    unit_styles = np.zeros((len(members), styles.shape[1]))
    np.add.at(unit_styles, unit_of, styles / members[unit_of, None])
    distinct = len(np.unique(unit_styles, axis=0))
    if count > distinct:
        raise UserError(
            f"This data has too few {'images' if data.group is None else 'groups'} that differ "
            f"in style for {count} domains. "
            + (f"Ask for at most {distinct}." if distinct > 1 else "Leave out --estimate-domains.")
        )
    clusters = KMeans(count, n_init=10, random_state=0).fit_predict(unit_styles)[unit_of]

    rank = np.argsort(np.argsort(-np.bincount(clusters, minlength=count), kind="stable"))
    names = tuple(f"style-{number + 1:0{len(str(count))}}" for number in range(count))
    notice = Problem(
        "estimated_domains",
        data.name,
        f"The {count} domains are estimated from image style, not known. Holding one out tests "
        "a change of look, which may be milder than a real new site.",
    )
    return replace(
        data,
        domain=Column(names, rank[clusters]),
        estimated_domains=True,
        problems=(*data.problems, notice),
    )


def _styles(pixels: np.ndarray) -> np.ndarray:
    """For each image: its channels' means and spreads, its saturation and its edge strength."""
    images = pixels.astype(np.float32) / 255
    grey = images.mean(1)
    edges = np.abs(np.diff(grey, axis=1)).mean((1, 2)) + np.abs(np.diff(grey, axis=2)).mean((1, 2))
    saturation = np.ptp(images, axis=1).mean((1, 2))
    return np.column_stack([images.mean((2, 3)), images.std((2, 3)), saturation, edges])
