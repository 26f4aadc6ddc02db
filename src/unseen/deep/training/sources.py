"""The view of the training split that methods prepare on. No held-out row is in it."""

from unseen.deep.core import Sources
from unseen.deep.core.sources import Progress
from unseen.deep.randomness import seeded
from unseen.deep.training.build import Training
from unseen.deep.training.copies import restyled
from unseen.deep.training.own_code import code_hashes
from unseen.deep.training.storage import Storage
from unseen.support.files import fingerprint
from unseen.support.progress import progress


def prepare(training: Training, storage: Storage, progress: Progress = progress) -> None:
    """Let each method learn from the training split, before the first step."""
    trainer, data, feed = training.trainer, training.data, training.feed
    if not (methods := trainer.recipe.overriding("prepare")):
        return
    settings, train = trainer.settings, trainer.loader.train
    key = fingerprint(
        data.fingerprint_of(train.rows),
        (settings.image_size, settings.channels, settings.augment, settings.crop_size),
        *code_hashes((), settings).values(),
        training.inputs_key,
        *([] if data.deep is None else [repr(training.intensity)]),
    )
    with storage.folders() as (folder, pictures):
        sources = Sources(
            labels=train.labels,
            domains=train.domains,
            inputs=lambda rows: feed.plain(train.rows[rows]),
            augmented=lambda rows, seed: feed.augmented(train.rows[rows], seed),
            restyled=lambda most: restyled(data, training.task, train, most, feed),
            batch=trainer.loader.batch,
            key=key,
            seed=trainer.seed,
            device=feed.device,
            folder=folder,
            pictures=pictures,
            warn=storage.warn,
            progress=progress,
        )
        for method in methods:
            with seeded(feed.device, "prepare", trainer.seed, method.name):
                method.prepare(sources)
