"""All the analyses of one run, written into its folder."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from unseen.deep.analysis import figures, measures
from unseen.deep.analysis.alignment import alignment
from unseen.deep.analysis.baselines import baseline_features
from unseen.deep.analysis.features import Features, features_of
from unseen.deep.core.setup import CLASS_ENCODER
from unseen.deep.methods.poem import DOMAIN_ENCODER
from unseen.deep.training.rebuild import stored_plan
from unseen.runs.stored import StoredRun
from unseen.runs.stored_data import stored_data
from unseen.support.errors import UserError
from unseen.support.files import write_json
from unseen.support.outputs import claimed
from unseen.support.progress import log
from unseen.targets import TARGETS

FORMAT = 1
ANALYSIS = "analysis.json"
BASELINE = "two ERM models"
_FEWEST_PER_DOMAIN = 4


def analyze(
    folder: str | os.PathLike[str], source: object = None, *, device: str = "auto"
) -> dict[str, Any]:
    """Write `analysis.json` and the figures. `source` is the run's data, if it has moved."""
    run = StoredRun(Path(folder))
    if not run.finished:
        raise UserError(
            f"{run.folder} holds no finished run. Give the --out folder of `unseen train`, "
            "or one of the folders under a comparison's runs/."
        )
    TARGETS[run.record.data.target].require_plain_classes("analyze")
    data, plan = stored_data(run, source), stored_plan(run, device)
    split = plan.split(data)
    names = plan.task(data, split).domains
    smallest = np.unique(data.domain.codes[split.train], return_counts=True)[1].min()
    if len(names) < 2 or smallest < _FEWEST_PER_DOMAIN:
        raise UserError(
            f"The analyses compare source domains, so need two or more of {_FEWEST_PER_DOMAIN} "
            f"training images each. This run has {len(names)}, the smallest of {smallest}."
        )
    if plan.settings.frozen and not plan.settings.width:
        log.warning(
            "%s trains no encoder, so both columns describe the same frozen features. To see "
            "what training does to them, analyse a run of --method poem or erm.",
            plan.recipe,
        )
    with claimed(run.folder, "analyse a copy of it"):
        own = features_of(run, data, device)
        baseline = baseline_features(run, data, own, device)
        has_domain_encoder = DOMAIN_ENCODER in own.scored
        if not has_domain_encoder:
            own = replace(
                own, scored=own.scored | {DOMAIN_ENCODER: baseline.scored[DOMAIN_ENCODER]}
            )
        models = (
            {BASELINE: baseline} if plan.recipe == "erm" else {plan.name: own, BASELINE: baseline}
        )
        scores = _measure_and_draw(models, names, run.folder)
        analysis = {
            "format": FORMAT,
            "method": plan.name,
            "domain_encoder": "own" if has_domain_encoder else "baseline",
            "scored_on": "validation" if len(split.validation) else "training",
            "images": len(own.scored_domains),
            **scores.get(plan.name, scores[BASELINE]),
            "chance": {
                "centroid_entropy": float(np.log(len(names))),
                "domain_probe": 1 / len(names),
            },
            "baseline": scores[BASELINE],
            "alignment": alignment(
                own.scored[CLASS_ENCODER], own.scored_labels, own.scored_domains, names, run.folder
            ),
        }
        write_json(run.folder / ANALYSIS, analysis)
    return analysis


def _measure_and_draw(
    models: dict[str, Features], domain_names: tuple[str, ...], folder: Path
) -> dict[str, dict[str, Any]]:
    scores = {model: _domain_scores(features) for model, features in models.items()}
    energies, comparable = {}, {}
    for model, features in models.items():
        of_class, of_domain = features.scored[CLASS_ENCODER], features.scored[DOMAIN_ENCODER]
        scores[model] |= dict.fromkeys(("cosine", "cosines", "projection", "tsne_separation"))
        # A method that changes the feature's length leaves nothing to take an angle with.
        if of_class.shape == of_domain.shape:
            comparable[model] = features.scored
            energies[model] = measures.projection_energy(of_class, of_domain)
            cosines = measures.cosines(of_class, of_domain)
            scores[model] |= {
                "cosine": abs(cosines["random_pairs"]),
                "cosines": cosines,
                "projection": float(energies[model].sum()),
            }
    domains = np.array(domain_names)[models[BASELINE].scored_domains]
    for model, share in figures.draw_tsne(folder / "tsne.png", comparable, domains).items():
        scores[model]["tsne_separation"] = share
    figures.draw_projection(folder / "projection.png", energies)
    figures.draw_curves(folder / "curves.png", {name: f.curves for name, f in models.items()})
    return scores


def _domain_scores(features: Features) -> dict[str, Any]:
    of_class = features.scored[CLASS_ENCODER]
    samples = (features.fitted, features.fitted_domains, of_class, features.scored_domains)
    return {
        "centroid_entropy": measures.centroid_entropy(*samples),
        "domain_probe": measures.domain_probe(*samples),
        "source_accuracy": features.accuracy,
    }
