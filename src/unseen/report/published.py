"""The papers' figures, for the settings in which they were measured.

`published.csv` holds them as printed in the two papers that `PAPERS` names, by table.
"""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

import pandas as pd

from unseen.data.benchmarks.catalogue import BENCHMARKS, canonical_name
from unseen.learners.registry import built_in_names
from unseen.presets import preset_named
from unseen.runs.record import RunRecord
from unseen.support.tables import EMPTY, Grid

PAPERS = {
    "POEM": "Jo and Yoon, POEM (AAAI 2023)",
    "DIR-GAN": "Nguyen et al., DIR-GAN (NeurIPS 2021)",
}
_DEFINING = ("backbone", "image_size", "split", "augment", "freeze_bn", "steps", "epochs")
_CAVEATS = {
    "POEM": "The authors ran POEM and the rows marked (reproduced) under SWAD's form of the "
    "protocol. The other rows are quoted from earlier papers.",
    "DIR-GAN": "Rows other than DIR-GAN are quoted from earlier papers.",
}
_OUR_NAMES = {"i-mixup": "mixup", "da": "dann", "lg": "crossgrad", "d-sam": "dsam"}
_MIXED_CASE = """ANDMask CausIRL-CORAL CausIRL-MMD CondCAD CrossGrad DIR-Color DIR-Linear DIR-Warp
Fish Fishr GroupDRO JiGen MetaReg MixStyle Mixup SagNet SANDMask SelfReg Transfer VREx Anchored"""
_NAMES = {name.lower(): name for name in _MIXED_CASE.split()}
_NAMES |= {"dsam": "D-SAM", "erm-plus-plus": "ERM++"}
"""The other built-in methods are known by their initials, in capitals."""


def published_name(label: str) -> str:
    """A row's label, with each built-in method spelled as the literature spells it."""

    def spelled(name: str) -> str:
        return _NAMES.get(name, name.upper()) if name in built_in_names() else name

    return re.sub(r"^[^ \[]+", lambda recipe: "+".join(map(spelled, recipe[0].split("+"))), label)


def paper_of(record: RunRecord) -> str | None:
    """The paper whose setting a run has, whatever its hyperparameters."""
    settings, benchmark = record.settings, record.data.benchmark
    if settings.weights == "random" or settings.frozen or settings.train_from:
        return None
    counts = {domain: sum(found.values()) for domain, found in record.data.counts.items()}
    if benchmark in BENCHMARKS and not BENCHMARKS[benchmark].is_whole(counts):
        return None
    preset = preset_named(settings.preset)
    theirs = preset.defaults(benchmark, record.methods)
    same = all(getattr(settings, key) == theirs[key] for key in _DEFINING if key in theirs)
    return preset.paper if same else None


def published_grids(
    benchmark: str | None, papers: set[str | None], methods: Collection[str], domains: Sequence[str]
) -> list[Grid]:
    """These methods' published figures, if every run had one paper's setting; or else nothing."""
    if len(papers) != 1 or (paper := next(iter(papers))) is None or benchmark is None:
        return []
    wanted = {_recipe(method) for method in methods}
    lines = pd.read_csv(Path(__file__).with_suffix(".csv"), dtype=str)
    lines = lines[(lines.paper == paper) & (lines.benchmark.map(canonical_name) == benchmark)]
    lines = lines[[_recipe(method) in wanted for method in lines.method]]
    if lines.empty:
        return []
    figures = lines.accuracy + (" ± " + lines.spread).fillna("")
    table = figures.groupby([lines.method, lines.target]).first().unstack()
    domains = [domain for domain in domains if domain in table]
    table = table.reindex(lines.method.unique(), columns=[*domains, "average"]).fillna(EMPTY)
    rows = table.reset_index().to_numpy().tolist()
    title = (
        f"Published, not measured here: {PAPERS[paper]}, Table {', '.join(lines.table.unique())}"
    )
    return [Grid(title, ["Method", *domains, "Mean of all domains"], rows, [_CAVEATS[paper]])]


def _recipe(name: str) -> frozenset[str]:
    parts = name.lower().removesuffix(" (reproduced)").split("+")
    return frozenset(_OUR_NAMES.get(part, part) for part in parts)
