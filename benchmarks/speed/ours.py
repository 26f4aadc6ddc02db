"""The work that is timed, through the same calls as the commands make."""

import time
from contextlib import closing

import numpy as np
from unseen.trainers.settings import Settings

from speed.measure import seconds_per_step
from unseen.data.images.pixel_cache import pixel_rows
from unseen.data.load import load_data
from unseen.deep.training.build import build
from unseen.encoders.cache import cached_features
from unseen.study.frozen import encoder_for
from unseen.study.planning import make_plan


def step(
    method: str,
    data: str,
    model: str,
    pretrained: bool,
    batch: int,
    size: int,
    steps: int,
    device: str,
) -> float:
    """A `finetune` step with its loading and augmentation, once the images have been decoded."""
    dataset = load_data(data)
    sources = len(dataset.domains) - 1
    if batch % sources:
        raise SystemExit(f"--batch must be a multiple of the {sources} source domains.")
    settings = {"backbone": model, "weights": None if pretrained else "random", "device": device}
    settings |= {"image_size": size, "batch_size": batch // sources}
    plan = make_plan(
        dataset, method, holdout=dataset.domains[:1], preset="finetune", overrides=settings
    )
    pixels = pixel_rows(dataset, size)
    for rows in np.array_split(np.arange(len(dataset)), 1 + len(dataset) // 256):
        pixels[rows]
    trainer = build(dataset, plan).trainer
    trainer.network.train()
    trainer.recipe.train()
    with closing(trainer.loader.batches(0, range(steps + 100))) as batches:
        numbered = enumerate(batches)
        return seconds_per_step(lambda: trainer.update(*next(numbered)), steps, device)


def features(model: str, data: str, size: int, clock: str, pooling: str) -> float:
    """Decoding, encoding and storing a folder, with loading the backbone and building its graph."""
    dataset = load_data(data)
    settings = Settings(backbone=model, image_size=size, pooling=pooling, frozen=True, device="cpu")
    now = getattr(time, clock)
    started = now()
    cached_features(dataset, encoder_for(settings))
    return now() - started
