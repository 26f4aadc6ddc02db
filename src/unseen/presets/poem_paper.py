"""The recipes of Jo and Yoon (AAAI 2023), Table 5, under SWAD's form of the DomainBed protocol."""

from collections.abc import Sequence

from unseen.presets.domainbed import ranges
from unseen.presets.preset import (
    AS_DOMAINBED_COMPUTES,
    Candidate,
    Preset,
    Values,
)

_GRID: dict[str, tuple] = {
    "lr": (1e-5, 3e-5, 5e-5),
    "dropout": (0.0, 0.1, 0.5),
    "weight_decay": (1e-4, 1e-6),
    "miro.domain_weight": (0.0, 0.01, 0.1),
}

# Each row below has one value for each of these, in this order.
_BENCHMARKS = ("pacs", "vlcs", "office-home", "terra-incognita", "domainnet")
_Rows = dict[str, tuple[float, float, float, float, float]]

_POEM: _Rows = {
    "lr": (5e-5, 1e-5, 1e-5, 3e-5, 3e-5),
    "dropout": (0.1, 0.1, 0.5, 0.5, 0.5),
    "weight_decay": (1e-6, 1e-4, 1e-4, 1e-4, 1e-6),
}
_POEM_SWAD: _Rows = {
    "lr": (5e-5, 5e-5, 3e-5, 5e-5, 3e-5),
    "dropout": (0.1, 0.0, 0.5, 0.0, 0.5),
    "weight_decay": (1e-6, 0.0, 1e-4, 0.0, 1e-6),
}
_POEM_MIRO: _Rows = {
    "lr": (3e-5, 1e-5, 1e-5, 3e-5, 3e-5),
    "dropout": (0.1, 0.1, 0.5, 0.0, 0.1),
    "weight_decay": (1e-4, 1e-4, 1e-4, 1e-4, 1e-6),
    "miro.domain_weight": (0.01, 0.0, 0.01, 0.0, 0.0),
    "steps": (10_001, 10_001, 10_001, 10_001, 30_001),
}
_MIRO: _Rows = {
    "lr": (3e-5, 1e-5, 3e-5, 3e-5, 3e-5),
    "dropout": (0.0, 0.5, 0.1, 0.0, 0.1),
    "weight_decay": (0.0, 1e-6, 1e-6, 1e-4, 0.0),
    "miro.weight": (0.01, 0.01, 0.1, 0.1, 0.1),
}
_SWAD: _Rows = {
    "eval_every": (100, 50, 100, 100, 500),
    "swad.ratio": (1.3, 1.2, 1.3, 1.3, 1.3),
}
_PROTOCOL: _Rows = {
    "steps": (5001, 5001, 5001, 5001, 15_001),
    "eval_every": (200, 200, 200, 200, 1000),
}
_COMMON = {
    **AS_DOMAINBED_COMPUTES,
    "backbone": "torchvision/resnet50",
    "image_size": 224,
    "crop_size": 320,
    "freeze_bn": True,
    "augment": "standard",
    "sampling": "domains",
    "batch_size": 32,
    "optimizer": "adam",
    "lr": 5e-5,
    "schedule": "constant",
    "split": "domainbed",
    "selection": "best",
    "bn_batches": 500,
}


def defaults(benchmark: str | None, methods: Sequence[str]) -> Values:
    """Data that the paper did not use gets PACS's."""
    rows = dict(_PROTOCOL)
    if "swad" in methods:
        rows |= _SWAD
    if "miro" in methods:
        rows |= _MIRO
    if "poem" in methods:
        rows |= _POEM_MIRO if "miro" in methods else _POEM_SWAD if "swad" in methods else _POEM
        rows["batch_size"] = (32, 32, 32, 32, 20)
    column = _BENCHMARKS.index(benchmark) if benchmark in _BENCHMARKS else 0
    chosen = _COMMON | {name: row[column] for name, row in rows.items()}
    return chosen | {"swad.repeats": True} if "swad" in methods else chosen


PRESET = Preset(
    defaults,
    methods=("erm", "poem"),
    candidates=(Candidate("the paper's best", "poem+miro+swad"),),
    ranges=ranges,
    grid=_GRID,
    trials_share_a_seed=True,
    paper="POEM",
)
