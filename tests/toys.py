"""Tiny data sets and trainers that tests share."""

import numpy as np
from PIL import Image

from unseen.data.load import load_data
from unseen.deep.training.build import build
from unseen.deep.training.fit import fit
from unseen.deep.training.sources import prepare
from unseen.deep.training.storage import Storage
from unseen.study.planning import make_plan

SIDE = 16
TOY = {"image_size": SIDE, "steps": 6, "batch_size": 4, "augment": "none", "device": "cpu"}
FROZEN = {"backbone": "small-cnn"}
"""With preset="quick": frozen features that need no download."""


def toy_arrays(domains=3, classes=3, per_class=8, side=SIDE, seed=0):
    """Images, labels and domains. A bright bar's row gives the class, and the tint the domain."""
    random = np.random.default_rng(seed)
    images, labels, names = [], [], []
    band = max(1, side // classes)
    for domain in range(domains):
        tint = np.roll([1.0, 0.75, 0.5], domain) * (1 - 0.1 * (domain // 3 % 5))
        for label in range(classes):
            for _ in range(per_class):
                image = random.uniform(0, 90, (side, side, 3))
                image[label * band : (label + 1) * band, 2:-2] += 160
                images.append((image * tint).astype(np.uint8))
                labels.append(f"c{label}")
                names.append(f"d{domain}")
    return np.stack(images), labels, names


def toy_data(domains=3, classes=3, per_class=8, side=SIDE, seed=0, **more):
    """Domains d0, d1, … and classes c0, c1, …"""
    images, labels, names = toy_arrays(domains, classes, per_class, side, seed)
    return load_data(images, labels=labels, domains=names, **more)


def toy_folder(root, **shape):
    """The same images as root/domain/class/image."""
    for index, (image, label, domain) in enumerate(zip(*toy_arrays(**shape), strict=True)):
        (root / domain / label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(root / domain / label / f"{index:04}.png")
    return root


def toy_plan(recipe, data, *, preset="scratch", holdout=(), seed=0, **overrides):
    """Give options as `**{"coral.weight": 2}`."""
    overrides = {**TOY, **(FROZEN if preset == "quick" else {}), **overrides}
    return make_plan(data, recipe, holdout=holdout, seed=seed, preset=preset, overrides=overrides)


def make_trainer(recipe, data=None, **plan):
    """A trainer that is built and prepared. It takes `toy_plan`'s arguments."""
    data = toy_data() if data is None else data
    training = build(data, toy_plan(recipe, data, **plan))
    prepare(training, Storage())
    return training.trainer


def take_all_steps(trainer):
    for _ in trainer.steps():
        pass
    trainer.finish()
    return trainer


def fitted(recipe, data=None, **plan):
    """A gradient method, built and fitted."""
    data = toy_data() if data is None else data
    training = build(data, toy_plan(recipe, data, **plan))
    fit(training, recipe)
    return training


def method_of(trainer, name):
    (method,) = (method for method in trainer.recipe if method.name == name)
    return method
