"""A finished model's scores on the data's own test split, which may leak into its training."""

from dataclasses import replace

import numpy as np

from unseen.data.dataset import Dataset
from unseen.data.intensity import decoded_with
from unseen.data.near_duplicates import copies_among, near_duplicates
from unseen.data.test_split import shares_patient, with_test_images
from unseen.model.evaluation import answered
from unseen.model.model import Model
from unseen.runs.evidence import CLEAN_TEST, TEST, groups_of, performance, with_performance
from unseen.runs.record import DomainScore
from unseen.runs.results import domain_score
from unseen.stats.metrics import Answers, units_of
from unseen.support.progress import log


def with_test_scores(model: Model, data: Dataset, sources: np.ndarray) -> tuple[Model, DomainScore]:
    """The whole test split is scored, and also the part of it that is unlike the `sources` rows.

    A class that the model lacks follows its own, and its images count as mistakes.
    """
    assert data.test is not None
    names, rows, truth, found, _ = answered(model, data.test, np.arange(len(data.test)))
    groups, target = groups_of(data.test), model.target

    def answers(at: np.ndarray) -> Answers:
        units = units_of(groups[rows[at]], rows[at])
        return target.answers(truth[at], found.labels[at], units, found.probabilities[at])

    def with_scores(model: Model, title: str, at: np.ndarray) -> Model:
        return with_performance(
            model, performance(title, names, answers(at), found.refer[at], target.leading)
        )

    grouped, copied = shares_patient(data, sources), _has_copy(model, data, sources)
    is_clean = ~np.isin(groups[rows], groups[grouped | copied])
    model = with_scores(model, TEST, every := np.arange(len(rows)))
    if not is_clean.all():
        log.warning("%s", note := _leak_note(grouped, copied, bool(is_clean.any())))
        notes = list(dict.fromkeys([*model.about.notes, note]))
        model = replace(model, about=model.about.model_copy(update={"notes": notes}))
        if is_clean.any():
            model = with_scores(model, CLEAN_TEST, every[is_clean])
    return model, domain_score(answers(every), {}, target)


def _has_copy(model: Model, data: Dataset, sources: np.ndarray) -> np.ndarray:
    """For each test image, whether one of the `sources` shows the same."""
    both = decoded_with(with_test_images(data), model.about.intensity)
    tested = np.arange(len(data), len(both))
    rows = np.concatenate([sources, tested])
    if encoder := model.encoder:
        pairs = near_duplicates(
            both, rows, lambda r: model.read_data(both, r).features, encoder.key
        )
    else:
        pairs = near_duplicates(both, rows)
    return copies_among(both, pairs, tested, sources) >= 0


def _leak_note(grouped: np.ndarray, copied: np.ndarray, are_some_clean: bool) -> str:
    leaks = {
        "share a patient or other group with training images": grouped.sum(),
        "are near-duplicates of training images": copied.sum(),
    }
    counts = " and ".join(f"{count:,} {what}" for what, count in leaks.items() if count)
    way_out = f'"{CLEAN_TEST}" leaves them out.' if are_some_clean else "No test image is new."
    return (
        f'Of the {len(grouped):,} test images, {counts}, so the scores of "{TEST}" may be too '
        f"high. {way_out}"
    )
