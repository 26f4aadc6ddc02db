"""Finding pictures that are the same but for their size, compression or a slight shift.

Features and thumbnails propose each image's neighbours, and their fine detail decides. Fundus
photographs or solar cells all look alike, so a pair must be far closer than the neighbours of its
class are.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from unseen.data.dataset import Dataset
from unseen.data.images.pixel_cache import pixel_rows
from unseen.support.cache import cache_folder, entry_lock
from unseen.support.errors import UserError
from unseen.support.files import fingerprint, read_versioned, write_json

FORMAT = 1
MOST_IMAGES = 20_000
_SIDE = 48
_SHIFTS = np.arange(-4, 5)
_PROPOSED = 3
_ORDINARY_RANKS = np.array([8, 11, 15, 19, 23])
_LEAST_LIKENESS = 0.7
_CLOSER = 0.22
"""A copy's distance, at most, as a share of the ordinary neighbours'."""
_SAME_BRIGHTNESS = 4
_FEATURE_WIDTH = 128
_ROWS_AT_ONCE = 256

Features = Callable[[np.ndarray], np.ndarray]


def near_duplicates(
    data: Dataset, rows: np.ndarray, features: Features | None = None, features_key: str = ""
) -> np.ndarray:
    """Pairs of rows, each in both orders, whose pixels differ though they show the same."""
    # In the order of their digests, so that the first so many are a random sample.
    _, first = np.unique(data.digests[rows], return_index=True)
    rows = rows[first[:MOST_IMAGES]]
    pictures = hashlib.sha256(data.pixel_keys[rows].tobytes()).hexdigest()
    key = fingerprint(FORMAT, data.fingerprint_of(rows), pictures, features_key)
    entry = cache_folder("near-duplicates") / f"{key}.json"
    with entry_lock(entry):
        pairs = None
        with suppress(UserError):
            pairs = read_versioned(entry, FORMAT)["pairs"]
        if pairs is None:
            pairs = _search(data, rows, features).tolist()
            write_json(entry, {"format": FORMAT, "pairs": pairs})
    return rows[np.array(pairs, int).reshape(-1, 2)]


def copies_among(
    data: Dataset, pairs: np.ndarray, rows: np.ndarray, among: np.ndarray
) -> np.ndarray:
    """For each of `rows`, a row of `among` that is the same or nearly so; or else -1."""
    holder = dict(zip(data.digests[among].tolist(), among.tolist(), strict=True))
    near = {one: holder[other] for one, other in data.digests[pairs].tolist() if other in holder}
    copies = near | holder
    return np.array([copies.get(digest, -1) for digest in data.digests[rows].tolist()], int)


def _search(data: Dataset, rows: np.ndarray, features: Features | None) -> np.ndarray:
    from scipy import fft

    pixels, pieces = pixel_rows(data, _SIDE), _pieces(len(rows))
    spectra = np.zeros((len(rows), _SIDE, _SIDE // 2 + 1), np.complex64)
    outlines = np.zeros((len(rows), (_SIDE // 3) ** 2), np.float32)
    brightness = np.zeros(len(rows))
    for piece in pieces:
        pictures = pixels[rows[piece]]
        detail, brightness[piece] = _detail(pictures), pictures.mean((1, 2, 3))
        spectra[piece] = fft.rfft2(detail)
        outlines[piece] = _unit(detail.reshape(len(piece), -1, 3, _SIDE // 3, 3).mean((2, 4)))
    spaces = [outlines, *([_projected(features, rows)] if features else [])]
    labels, pairs = data.label.codes[rows], []
    sizes = np.bincount(labels)[labels]
    for piece in pieces:
        closeness = [space[piece] @ space.T for space in spaces]
        for each in closeness:
            each[np.arange(len(piece)), piece] = -np.inf
        proposed = np.hstack([_nearest(each, _PROPOSED) for each in closeness])
        own_class = np.where(labels[piece, None] == labels, closeness[0], -np.inf)
        ranks = np.minimum(_ORDINARY_RANKS, np.maximum(sizes[piece, None] - 2, 0))
        ordinary = np.take_along_axis(_nearest(own_class, _ORDINARY_RANKS[-1] + 1), ranks, 1)
        usual = np.median(_likeness(spectra, piece, ordinary), axis=1, keepdims=True)
        likeness = _likeness(spectra, piece, proposed)
        is_copy = (likeness > _LEAST_LIKENESS) & (1 - likeness < _CLOSER * (1 - usual))
        at, which = np.nonzero(is_copy & (proposed != piece[:, None]))
        pairs.append(np.stack([piece[at], proposed[at, which]], axis=1))
    found = np.concatenate(pairs)
    if data.deep is not None:  # In a measurement, the same pattern at another level is no copy.
        are_deep = (data.deep["hash"][rows[found]] != b"").all(axis=1)
        found = found[~are_deep | (np.ptp(brightness[found], axis=1) < _SAME_BRIGHTNESS)]
    return np.unique(np.concatenate([found, found[:, ::-1]]), axis=0)


def _pieces(count: int) -> list[np.ndarray]:
    return np.array_split(np.arange(count), -(-count // _ROWS_AT_ONCE))


def _detail(pixels: np.ndarray) -> np.ndarray:
    """Edges and texture, with strong edges damped and the borders faded. Of unit length."""
    from scipy import ndimage

    grey = pixels.mean(1, dtype=np.float32)
    sharp, blurred = (ndimage.gaussian_filter(grey, (0, sigma, sigma)) for sigma in (0.6, 2))
    detail = sharp - blurred
    detail = np.tanh(detail / (2 * np.median(np.abs(detail), (1, 2), keepdims=True) + 1))
    fade = np.minimum(np.minimum(np.arange(_SIDE) + 1, _SIDE - np.arange(_SIDE)) / 5, 1)
    return _unit(detail * np.outer(fade, fade).astype(np.float32)).reshape(detail.shape)


def _unit(values: np.ndarray) -> np.ndarray:
    flat = values.reshape(len(values), -1)
    return flat / (np.linalg.norm(flat, axis=1, keepdims=True) + 1e-3)


def _projected(features: Features, rows: np.ndarray) -> np.ndarray:
    width = features(rows[:1]).shape[1]
    axes = np.random.default_rng(0).standard_normal((width, _FEATURE_WIDTH), np.float32)
    projected = np.concatenate([features(rows[piece]) @ axes for piece in _pieces(len(rows))])
    return _unit(projected - projected.mean(0))


def _nearest(closeness: np.ndarray, count: int) -> np.ndarray:
    count = min(count, closeness.shape[1])
    chosen = np.argpartition(-closeness, count - 1)[:, :count]
    return np.take_along_axis(chosen, np.argsort(-np.take_along_axis(closeness, chosen, 1)), 1)


def _likeness(spectra: np.ndarray, images: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The correlation of each image's detail with that of its `others`, at the best small shift."""
    from scipy import fft

    by_shift = fft.irfft2(spectra[images, None] * spectra[others].conj())
    return by_shift[..., _SHIFTS[:, None], _SHIFTS].max((2, 3))
