"""Keeping this machine's folders out of a page that will be passed around."""

import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePath

from markupsafe import escape
from more_itertools import collapse

from unseen.report.comparison import Comparison


def without_folders(text: str, folders: set[str]) -> str:
    """Make each path relative to the deepest of `folders` that holds it. `text` may be HTML."""
    spellings = sorted({*folders, *map(str, map(escape, folders))}, key=len, reverse=True)
    return re.sub(rf"(?<![\w+/.<-])(?:{'|'.join(map(re.escape, spellings))})[/\\]", "", text)


def local_folders(comparison: Comparison) -> set[str]:
    """Those that hold the data, the runs, or anything else that the user named by its path."""
    paths = {PurePath(name) for name in _named(comparison) if isinstance(name, str | PurePath)}
    folders = {folder for path in paths if path.is_absolute() for folder in (path, *path.parents)}
    return {str(folder) for folder in folders if folder.name}


def _named(comparison: Comparison) -> Iterator[object]:
    yield from (Path.cwd(), Path.home(), *comparison.failures)
    for run in comparison.runs:
        record = run.record
        yield from (run.folder.absolute().parent.parent, record.settings.backbone)
        yield record.settings.weights
        yield from collapse([record.overrides.values(), (record.data.origin or {}).values()])
        yield from record.own_code.plugins if record.own_code else ()
    for ranking in comparison.rankings:  # Earlier releases stored the images' paths in full.
        if whole := list(filter(os.path.isabs, ranking.shown_paths.values())):
            yield os.path.commonpath(list(map(os.path.dirname, whole)))
