"""All that is known of the formats that earlier releases stored.

Each function turns an old file into today's values, in memory. Both releases of formats 1 and 2
call themselves 0.1.0, so some differences go by missing keys.
"""

import base64
import io
import json
import re
from collections.abc import Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from unseen.data.images.intensity import IntensityRule
from unseen.learners.registry import head_names
from unseen.linear.adapting.site import FEWEST_LABELLED, LabelledSite
from unseen.linear.calibration import Calibration
from unseen.linear.decision import DecisionRule
from unseen.linear.input_check import NearestImages
from unseen.linear.layers import Correction
from unseen.linear.operating_point import OperatingPoint
from unseen.linear.statistics import SourceStatistics, Whitener
from unseen.model.about import About
from unseen.model.model import Model
from unseen.stats.verdict import Verdict
from unseen.support.array_files import load_arrays
from unseen.support.errors import UserError, needs_torch
from unseen.support.files import require_format
from unseen.support.outputs import RECORD, adopt

_MODEL, _BACKBONE, _CORRECTION = "model.safetensors", "backbone.safetensors", "correction."
_REPORT_STARTS = {
    "results.csv": b"method,holdout,seed,",
    "heldout.csv": b"method,holdout,seed,",
    "suspects.csv": b"finding,path,",
    "selected.csv": b"selection,",
    "search.html": b'content="unseen ',
    "report.html": b'content="unseen ',
    "report.json": b', "metric": ',
    "views.json": b', "runs": ',
}
_PATH = re.compile(r"(^|\+)[/~.]|\\|/[^+]*/")
"""What no name of timm's or the hub's has."""
_NO_VERDICT = "unseen 0.1.0 made it, and stored no verdict"


def run_config(config: dict[str, Any]) -> dict[str, Any]:
    """A `config.json` of format 1."""
    settings, overrides = dict(config["settings"]), dict(config["overrides"])
    options = {method: dict(values) for method, values in config["options"].items()}
    for values in (settings, overrides):
        values.pop("edition", None)
    lda = options.get("lda", {})
    copies = {name: lda.pop(name) for name in ("copies", "copies_share") if name in lda}
    if copies.get("copies"):
        settings |= copies
    overrides = given_values(overrides)
    options.get("anchored", {}).setdefault("sites", 0.0)
    options.get("anchored", {}).setdefault("own", 1.0)
    if "dir-gan" in options:
        options["dir-gan"].setdefault("recipe", "fast")
    settings = _settings(settings) | {"intensity": "per-image"}
    settings["refit"] = settings.get("refit", False) and config["recipe"] in head_names()
    if (settings.get("specificity") or settings.get("sensitivity")) and not settings["positive"]:
        classes = sorted({name for counts in config["data"]["counts"].values() for name in counts})
        settings["positive"] = overrides["positive"] = classes[-1]  # the alphabet chose
    data = config["data"]
    if data["origin"] and not data["benchmark"]:  # it read test images too, and guessed no groups
        reading = {"use_test": True, "group_column": "none", "target": "class"}
        data = data | {"origin": reading | data["origin"]}
    return config | {"settings": settings, "overrides": overrides, "options": options, "data": data}


def given_values(values: Mapping[str, Any]) -> dict[str, Any]:
    """Settings and options as a run or a config file of 0.1.0 names them."""
    return {key.replace("lda.copies", "copies"): value for key, value in values.items()}


def run_result(result: dict[str, Any]) -> dict[str, Any]:
    """A `result.json` of format 1, which listed the files that are now counted."""
    if validation := result.get("validation"):
        return result | {"validation": validation | {"copies": len(validation["copies"])}}
    return result


def heldout_arrays(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A `heldout.npz` of format 1 or 2, which kept the paths and pictures of some mistakes."""
    mistakes, (paths, thumbnails) = (
        arrays.pop("mistakes"),
        np.full((2, len(arrays["row"])), "", object),
    )
    paths[mistakes] = arrays.pop("mistake_paths").tolist()
    thumbnails[mistakes] = list(map(_jpeg_address, arrays["thumbnails"]))
    return {"paths": paths} | arrays | {"thumbnails": thumbnails}


def _jpeg_address(stored: Any) -> str:
    """Format 1 held a thumbnail as pixels."""
    if not isinstance(stored, bytes):
        Image.fromarray(stored).save(file := io.BytesIO(), "jpeg", quality=85)
        stored = file.getvalue()
    return f"data:image/jpeg;base64,{base64.b64encode(stored).decode()}"


def protocol_about(about: dict[str, Any]) -> dict[str, Any]:
    """Our part of a line of `results.jsonl`. Format 1 joined the data and the model in a title."""
    if "title" in about:
        about["data"], _, about["model"] = about.pop("title").partition(": ")
    return about


def reading_advice(config: Mapping[str, Any]) -> str:
    """Why the same files can be other data today than they were for this run."""
    if config["format"] > 1:
        return ""
    return (
        " unseen 0.1.0 began it, which trained on test folders and did not group by patient. "
        "To read the data as it did, add --use-test, or --group-column none."
    )


def adopt_report(folder: Path) -> None:
    """Before outputs were recorded, a report's files were known by how they start."""
    if not (folder / RECORD).exists():
        for name, mark in _REPORT_STARTS.items():
            if (path := folder / name).is_file():
                with path.open("rb") as file:
                    adopt([path] if mark in file.read(1000) else [])


def network_weights(folder: Path) -> dict[str, Any]:
    """The state of the network that a run of format 1 trained."""
    from unseen.deep.tensor_files import load_tensors

    return load_tensors(folder / _MODEL)[0]


def old_model(folder: Path, device: str) -> Model:
    """A model of format 1 or 2: float32 weights, from which its graph is built anew."""
    with needs_torch("A model of unseen 0.1.0"):
        from unseen.deep.features.encoders import encoder_of_weights
        from unseen.deep.tensor_files import load_tensors
        from unseen.deep.trained_network import network_from

    weights, header = load_tensors(folder / _MODEL)
    if "model" not in header:
        raise UserError(f"{folder} lacks its model.json. Restore it from a copy, or train again.")
    stored = json.loads(header["model"])
    require_format(folder / _MODEL, stored["format"], 2)
    task, architecture = stored["task"], _architecture(stored["architecture"])
    settings: dict[str, Any] = _settings(task["settings"]) | {"weights": None}
    if _PATH.search(settings["backbone"]):  # it would pass into adapted models
        settings["backbone"] = "local"
    task = task | {"settings": settings}
    names = [name for name in weights if name.startswith(_CORRECTION)]
    parts = {name.removeprefix(_CORRECTION): weights.pop(name).numpy() for name in names}
    encoder, backbone = None, None
    if task["inputs"] == "features":
        encoder = encoder_of_weights(architecture, folder / _BACKBONE)
        architecture = {"width": encoder.width}
    elif task["inputs"] == "maps":
        backbone = load_tensors(folder / _BACKBONE)[0]
    description = {"own_methods": []} | stored | {"task": task, "architecture": architecture}
    network = network_from(description, weights, backbone)
    first = folder / "first" if parts else folder
    about = About(
        classes=stored.get("adapted_classes", task["classes"]),
        image_size=task["settings"]["image_size"],
        intensity=IntensityRule.per_image(),
        method="not recorded",
        backbone=network.task.settings.backbone,
        version="0.1.0",
        sources=dict.fromkeys(task["domains"]),
        verdict=Verdict.untested(_NO_VERDICT),
        adaptation=["It was adapted to one site."] if parts else [],
    )
    hashes, statistics = folder / "trained_on.safetensors", _statistics(first)
    return Model(
        about,
        encoder,
        network.as_linear() or network.on(device),
        decision_rule(folder),
        statistics=statistics,
        trained_on=load_arrays(hashes)[0]["hashes"] if hashes.exists() else None,
        correction=_correction(**parts) if parts else None,
        first_rule=decision_rule(first) if parts else None,
        labelled_site=_labelled_site(folder / "site.safetensors", statistics),
    )


def decision_rule(folder: Path) -> DecisionRule:
    """From `calibration.safetensors`, which users were free to delete."""
    if not (path := folder / "calibration.safetensors").exists():
        return DecisionRule(Calibration())
    arrays, header = load_arrays(path)
    numbers = json.loads(header["calibration"])
    require_format(path, numbers.pop("format"), 2)
    point, limit = OperatingPoint(**numbers.pop("point", {})), numbers.pop("familiarity")
    if point.rate and point.positive is None:
        point = replace(point, positive=1)  # the alphabet chose
    calibration = Calibration(**numbers, point=point, validation=arrays.get("validation"))
    if limit is None:
        return DecisionRule(calibration)
    check = NearestImages.of(arrays["centre"], arrays["references"], limit)
    return DecisionRule(calibration, check)


def _settings(settings: dict[str, Any]) -> dict[str, Any]:
    pooling = settings.get("pooling") or ("own+mean" if settings["frozen"] else "own")
    return {key: value for key, value in settings.items() if key != "edition"} | {
        "pooling": pooling
    }


def _architecture(architecture: dict[str, Any]) -> dict[str, Any]:
    if "parts" in architecture or "members" in architecture:
        return architecture
    pooling = "own+mean" if architecture.get("frozen") else "own"
    return {"pooling": pooling, "channels": 3} | architecture


def _correction(
    centre: np.ndarray, weight: np.ndarray, mixing: np.ndarray, bias: np.ndarray
) -> Correction:
    return Correction(weight, mixing, bias - weight @ centre)


def _statistics(folder: Path) -> SourceStatistics | None:
    from unseen.deep.tensor_files import load_state

    if not (path := folder / "statistics.safetensors").exists():
        return None
    state = load_state(path)
    whitener = state["whitener"]
    state["whitener"] = Whitener(
        [each.numpy() for each in whitener["directions"]], whitener["scales"]
    )
    state["logit_spread"] = float(state["logit_covariance"].trace())
    values = (state[field.name] for field in fields(SourceStatistics))
    return SourceStatistics(*(each.numpy() if hasattr(each, "numpy") else each for each in values))


def _labelled_site(path: Path, statistics: SourceStatistics | None) -> LabelledSite | None:
    """An adapted model kept every image that it was given."""
    if statistics is None or not path.exists():
        return None
    site = load_arrays(path)[0]
    if (has_label := site["labels"] >= 0).sum() < FEWEST_LABELLED:
        return None
    centre = statistics.whiten(site["features"][has_label].astype(np.float32)).mean(0)
    return LabelledSite(site["hashes"][has_label], centre)
