"""Does DIR's closed form help a discriminant on frozen features? See docs/reproduction.md.

python benchmarks/frozen_dir.py DATA --group-column group

For a linear encoder, Eq. 13 adds the second moment of (translation - image) to the covariance
within classes. This scores `anchored`'s discriminants with that, on each held-out site.
"""

import argparse
from collections import defaultdict
from statistics import fmean

import numpy as np
import torch
from sklearn.metrics import recall_score
from torch import Tensor

from unseen.data.dataset import Dataset
from unseen.data.images.pixel_cache import pixel_rows
from unseen.data.load import load_data
from unseen.deep.augment import augment, draw_augmentation
from unseen.encoders.cache import cached_features
from unseen.encoders.frozen import FrozenEncoder
from unseen.learners.settings import Settings
from unseen.linear.heads.anchored import Anchored
from unseen.linear.layers import Linear
from unseen.linear.moments import Covariance, Moments, equal_cells
from unseen.nn import fit_translator
from unseen.study.folds import folds_of
from unseen.study.frozen import encoder_for

SIDE, CANDIDATES, PAIRS, WEIGHTS = 224, 180, 120, (0.5, 4)


def features_of(data: Dataset, backbone: FrozenEncoder) -> np.ndarray:
    return cached_features(data, backbone)[np.arange(len(data))]


def encode(images: Tensor, backbone: FrozenEncoder) -> np.ndarray:
    pixels = (images.clamp(0, 1) * 255).round().byte().permute(0, 2, 3, 1).numpy()
    unused = np.arange(len(pixels)) % 2
    return features_of(load_data(pixels, labels=unused, domains=unused * 0), backbone)


def whole(covariance: Covariance) -> np.ndarray:
    rows = covariance.matrix
    return rows if len(rows) == rows.shape[1] else rows.T @ rows


def summed_discriminants(moments: Moments, parts: list[slice]) -> Linear:
    centre, ridge = moments.means.mean(0), Anchored.Options.ridge
    pairs = zip(moments.within, parts, strict=True)
    weight = np.hstack(
        [c.solve((moments.means - centre)[:, at], ridge * c.trace) for c, at in pairs]
    )
    return Linear(weight, -(weight * (moments.means + centre)).sum(1) / 2)


def predictions(data: Dataset, backbone: FrozenEncoder, folds: int | None) -> dict[str, np.ndarray]:
    labels, domains = data.label.codes.astype(int), data.domain.codes.astype(int)
    pixels = torch.tensor(pixel_rows(data, SIDE)[np.arange(len(data))])
    features, parts = features_of(data, backbone), list(backbone.parts.values())
    random = np.random.default_rng(0)
    candidates = random.permutation(len(data))[:CANDIDATES]
    draws = draw_augmentation("strong", np.full((len(candidates), 2), SIDE), 0)
    restyled = encode(augment("strong", pixels[candidates], draws, SIDE), backbone)
    found: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(data), int))
    for fold in folds_of(data, [], folds):
        held_out = np.isin(domains, [data.domains.index(name) for name in fold])
        train, usable = np.flatnonzero(~held_out), ~held_out[candidates]
        sources, rows = np.unique(domains[train]), candidates[usable][:PAIRS]
        home = torch.from_numpy(sources.searchsorted(domains))
        translate = fit_translator("color", pixels[train] / 255, labels[train], home[train])
        away = home[rows] + torch.from_numpy(random.integers(1, len(sources), len(rows)))
        route = (pixels[rows] / 255, home[rows], away % len(sources))
        reach = torch.from_numpy(random.uniform(0, 2, len(rows))).float()
        views = {
            "learned colours": encode(translate(*route), backbone),
            "extrapolated colours": encode(translate(*route, reach), backbone),
            "restyled copies": restyled[usable][:PAIRS],
        }
        weights = equal_cells(labels[train], domains[train])
        piece = (features[train], labels[train], weights)
        plain = Moments.of(lambda piece=piece: [piece], len(data.classes), parts)
        variants = {"none": plain}
        for name, view in views.items():
            moved = (view - features[rows]).astype(float)
            for weight in WEIGHTS:
                added = [weight * moved[:, part].T @ moved[:, part] / len(rows) for part in parts]
                within = [
                    Covariance(whole(a) + b) for a, b in zip(plain.within, added, strict=True)
                ]
                variants[f"{name}, weight {weight}"] = Moments(plain.means, within)
        for name, moments in variants.items():
            head = summed_discriminants(moments, parts)
            found[name][held_out] = head(features[held_out]).argmax(1)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--group-column")
    parser.add_argument("--folds", type=int)
    parser.add_argument("--backbone", default="facebook/dinov2-small")
    options = parser.parse_args()
    data = load_data(options.data, group_column=options.group_column)
    backbone = encoder_for(Settings(backbone=options.backbone, frozen=True, pooling="rich"))
    sites = [data.domain.codes == code for code in range(len(data.domains))]
    for name, predicted in predictions(data, backbone, options.folds).items():
        pairs = [(data.label.codes[at], predicted[at]) for at in sites]
        score = fmean(recall_score(a, b, labels=np.unique(a), average="macro") for a, b in pairs)
        print(f"{name:36}{100 * score:.1f}")


if __name__ == "__main__":
    main()
