"""Paths as the user knows them, for pages that will be passed around."""

import os
import re
from dataclasses import replace
from pathlib import PurePath

from unseen.data.dataset import Dataset
from unseen.support.cache import cache_folder


def without_machine_paths(data: Dataset) -> Dataset:
    """The same data, with no folder of this machine in its `paths` or its `problems`.

    A path is spelled as in the user's table, or else from the folder that holds the data.
    """
    spelled = dict(zip(data.paths, data.typed_paths or (), strict=False))
    folders = sorted(_folders_of(data, spelled), key=len, reverse=True)
    unpacked = re.escape(f"{cache_folder('archives')}{os.sep}") + r"\w+"
    prefix = re.compile(rf"(?<![^\s'\"(])(?:{'|'.join([unpacked, *map(re.escape, folders)])})[/\\]")

    def shown(text: str) -> str:
        return prefix.sub("", spelled.get(text, text))

    problems = (replace(p, path=shown(p.path), message=shown(p.message)) for p in data.problems)
    return replace(
        data,
        paths=tuple(map(shown, data.paths)),
        typed_paths=data.typed_paths and tuple(map(shown, data.typed_paths)),
        problems=tuple(problems),
        test=data.test and without_machine_paths(data.test),
    )


def _folders_of(data: Dataset, spelled: dict[str, str]) -> set[str]:
    """The folders that paths start from, and all above them."""
    origin = data.origin or {}
    sources = origin.get("source") or []
    sources = [sources] if isinstance(sources, str) else sources
    # Several sources keep their own names, or their files could not be told apart.
    starts = [PurePath(s).parent if len(sources) > 1 else PurePath(s) for s in sources]
    starts += [PurePath(origin["image_root"])] if "image_root" in origin else []
    starts += {PurePath(p.removesuffix(typed)) for p, typed in spelled.items() if p.endswith(typed)}
    known = tuple(f"{start}{os.sep}" for start in starts if start.is_absolute())
    if others := [p for p in data.paths if PurePath(p).is_absolute() and not p.startswith(known)]:
        starts.append(PurePath(os.path.commonpath([PurePath(path).parent for path in others])))
    above = (up for start in starts if start.is_absolute() for up in (start, *start.parents))
    return {str(folder) for folder in above if folder.name}
