"""What a run must remember and its folder must not hold: paths, file names and patient ids.

A model's folder may go to another organisation. So a comparison or a search keeps these in its
`request.json`, and the cache keeps them for a run that stands alone. No result depends on them:
they say where the data lay, so that `analyze` can find it and a report can name it.
"""

import hashlib
import json
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from unseen.data.dataset import Column, Dataset, Problem
from unseen.data.groups import domains_are_patients
from unseen.data.readers.listing import ONE_DOMAIN
from unseen.learners.backbone_names import is_model_folder, split_names
from unseen.runs.record import RunRecord
from unseen.support.cache import cache_folder
from unseen.support.errors import UserError
from unseen.support.files import fingerprint, write_json
from unseen.support.outputs import output_file
from unseen.support.records import read_validated

FORMAT = 1
REQUEST = "request.json"
_BYTES_HASHED = 1 << 20


class Request(BaseModel):
    """What was asked for, with the user's own names for things."""

    format: int = FORMAT
    fingerprint: str
    name: str
    origin: dict[str, Any] | None
    """`load_data`'s arguments, `source` among them."""
    problems: list[Problem]
    plugins: list[str]
    paths: dict[str, str]
    """The path of each local backbone or weights file, by the name that runs store for it."""

    @classmethod
    def of(cls, records: list[RunRecord], earlier: "Request | None" = None) -> "Request":
        data, local = records[0].data, (path for each in records for path in _local_paths(each))
        plugins = (file for each in records if each.own_code for file in each.own_code.plugins)
        return cls(
            fingerprint=data.fingerprint,
            name=data.name,
            origin=data.origin,
            problems=data.problems,
            plugins=list(dict.fromkeys([*(earlier.plugins if earlier else ()), *plugins])),
            paths=(earlier.paths if earlier else {}) | {_content_name(p): p for p in set(local)},
        )

    @classmethod
    def stored_in(cls, folder: Path) -> "Request | None":
        with suppress(UserError):
            return read_validated(folder / REQUEST, cls, FORMAT)
        return None


def write_request(records: list[RunRecord], out: Path) -> None:
    with output_file(out / REQUEST) as scratch:
        write_json(scratch, Request.of(records, Request.stored_in(out)).model_dump())


def shareable(record: RunRecord) -> RunRecord:
    """The record as `config.json` holds it."""
    names = {path: _content_name(path) for path in _local_paths(record)}
    kinds = sorted({(problem.kind, problem.scope) for problem in record.data.problems})
    problems = [Problem(kind, "", kind.replace("_", " "), scope) for kind, scope in kinds]
    data = {"name": record.data.benchmark or "data", "origin": None, "problems": problems}
    # DomainBed's own arguments name folders, and a sweep gives them again each time.
    tags = {name: _without_folders(tag) for name, tag in record.tags.items()}
    return _with(record.model_copy(update={"tags": tags}), names, data, [])


def anonymised(data: Dataset) -> Dataset:
    """A model names its sites, but not where they are patients or merely the data's folder."""
    if domains_are_patients(data):
        digits = len(str(len(data.domains)))
        everyone = dict.fromkeys([*data.domains, *(data.test.domains if data.test else ())])
        new_names = {name: f"patient {n:0{digits}}" for n, name in enumerate(everyone, 1)}
    elif len(data.domains) == 1 and data.domains[0] in (data.name, *Path(data.paths[0]).parts):
        new_names = {data.domains[0]: ONE_DOMAIN}
    else:
        return data

    def renamed(part: Dataset) -> Dataset:
        names = tuple(new_names.get(name, name) for name in part.domains)
        return replace(part, domain=Column(names, part.domain.codes))

    return replace(renamed(data), test=data.test and renamed(data.test))


def shareable_backbone(backbone: str) -> str:
    return "+".join(_content_name(n) if is_model_folder(n) else n for n in split_names(backbone))


def remember(record: RunRecord) -> None:
    with suppress(OSError, UserError):  # without it, `analyze` asks for --data
        write_json(_cache_entry(shareable(record)), Request.of([record]).model_dump())


def restored(record: RunRecord, folder: Path) -> RunRecord:
    """A stored record with its private values, as far as this machine still knows them."""
    requests = list(map(Request.stored_in, folder.absolute().parents[:2]))
    with suppress(UserError):
        requests.append(read_validated(_cache_entry(record), Request, FORMAT))
    for found in requests:
        if found and found.fingerprint == record.data.fingerprint:
            data = {"name": found.name, "origin": found.origin, "problems": found.problems}
            return _with(record, found.paths, data, found.plugins)
    return record


def _with(
    record: RunRecord, names: dict[str, str], data: dict[str, Any], plugins: list[str]
) -> RunRecord:
    """The record with other names for its backbones and weights, and other facts of its data."""

    def renamed(values: dict[str, Any]) -> dict[str, Any]:
        changed = dict(values)
        if isinstance(backbone := values.get("backbone"), str):
            changed["backbone"] = "+".join(names.get(name, name) for name in split_names(backbone))
        if values.get("weights") in names:
            changed["weights"] = names[values["weights"]]
        return changed

    variant, own_code, tags = record.variant, record.own_code, json.dumps(record.tags)
    for old, new in ((json.dumps(name)[1:-1] for name in pair) for pair in names.items()):
        tags = new.join(re.split(rf'(?<=[="+]){re.escape(old)}(?=[\\",+])', tags))  # of a search
    if variant:
        values, text = renamed(variant.values), variant.text
        for key in {"backbone", "weights"} & values.keys():
            text = text.replace(f"{key}={variant.values[key]}", f"{key}={values[key]}")
        variant = replace(variant, values=values, text=text)
    if own_code and own_code.hashes:
        own_code = own_code.model_copy(update={"plugins": plugins})
    changes = {
        "settings": replace(record.settings, **renamed(vars(record.settings))),
        "overrides": renamed(record.overrides),
        "variant": variant,
        "tags": json.loads(tags),
        "own_code": own_code,
        "data": record.data.model_copy(update=data),
    }
    return record.model_copy(update=changes)


def _without_folders(tag: Any) -> Any:
    if not isinstance(tag, dict):
        return tag
    return {key: _without_folders(value) for key, value in tag.items() if not key.endswith("_dir")}


def _local_paths(record: RunRecord) -> list[str]:
    weights = [file for file in [record.settings.weights] if file and _expanded(file).is_file()]
    return [*filter(is_model_folder, split_names(record.settings.backbone)), *weights]


def _expanded(path: str) -> Path:
    return Path(path).expanduser()


def _content_name(path: str) -> str:
    """A name from the start and the end of each file, which follows a model that is moved."""
    place, digests = _expanded(path), []
    for file in filter(Path.is_file, place.iterdir()) if place.is_dir() else [place]:
        if file == place or file.suffix in (".json", ".safetensors", ".bin"):
            with file.open("rb") as stream:
                start = stream.read(_BYTES_HASHED)
                stream.seek(max(0, file.stat().st_size - _BYTES_HASHED))
                digests.append(hashlib.sha256(start + stream.read()).hexdigest())
    return f"local-{fingerprint(sorted(digests))[:10]}"


def _cache_entry(shared: RunRecord) -> Path:
    settings = shared.settings
    own = shared.own_code.hashes if shared.own_code else {}
    key = fingerprint(shared.data.fingerprint, settings.backbone, settings.weights, own)
    return cache_folder("requests") / f"{key}.json"
