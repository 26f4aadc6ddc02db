"""What comparisons found, kept in the cache until a model of that kind is trained."""

from contextlib import suppress
from pathlib import Path

from unseen.runs.record import RunRecord
from unseen.support.cache import cache_folder
from unseen.support.errors import UserError
from unseen.support.files import fingerprint, read_versioned, write_json

FORMAT = 1


def remember_verdict(record: RunRecord, sentences: list[str]) -> None:
    with suppress(OSError, UserError):  # a report is worth making even where no cache is
        write_json(_entry(record), {"format": FORMAT, "sentences": sentences})


def verdict_on(record: RunRecord) -> list[str]:
    """That of the latest comparison with this run's data, method and settings, if any."""
    with suppress(UserError):
        return read_versioned(_entry(record), FORMAT)["sentences"]
    return []


def _entry(record: RunRecord) -> Path:
    given = dict(record.given)
    if record.settings.specificity is None and record.settings.sensitivity is None:
        given.pop("positive", None)  # alone, it changes no label
    key = fingerprint(
        record.data.fingerprint, record.model, record.settings.edition, record.name, given
    )
    return cache_folder("verdicts") / f"{key}.json"
