"""Finished runs with chosen scores, written without training."""

import json
from dataclasses import asdict

import numpy as np

from unseen.learners.settings import Settings
from unseen.runs.heldout import Heldout
from unseen.runs.record import FORMAT
from unseen.runs.stored import StoredRun
from unseen.support.files import fingerprint, write_json

DOMAINS = ("north", "south", "east", "west")


def fake_run(
    root,
    method,
    domain,
    correct,
    *,
    seed=0,
    labels=None,
    groups=None,
    domains=DOMAINS,
    classes=("cat", "dog"),
    overrides=None,
    settings=None,
    data=None,
    extra=None,
    notes=(),
    confidence=0.9,
    copied=0,
    refer=None,
):
    """`correct` says which of the held-out images were labelled rightly, or what share of 400."""
    if np.isscalar(correct):
        correct = np.arange(400) < round(400 * correct)
    count, overrides = len(correct), overrides or {}
    labels = np.arange(count) % len(classes) if labels is None else labels
    predicted = np.where(correct, labels, (labels + 1) % len(classes))
    options = {name: {"weight": overrides.get(f"{name}.weight", 1.0)} for name in method.split("+")}
    given = {key: value for key, value in overrides.items() if "." not in key}
    counts = dict(zip(classes, np.bincount(labels, minlength=len(classes)).tolist(), strict=True))
    config = {
        "format": FORMAT,
        "method": method,
        "recipe": method,
        "holdout": [domain],
        "seed": seed,
        "settings": asdict(Settings()) | (settings or {}) | given,
        "options": options,
        "overrides": overrides,
        "tags": {},
        "data": {
            "name": "pets",
            "fingerprint": "0",
            "origin": {"source": "/data/pets"},
            "benchmark": None,
            "estimated_domains": False,
            "counts": dict.fromkeys(domains, counts),
            "problems": [],
            **(data or {}),
        },
    }
    folder = root / fingerprint(config)
    write_json(folder / "config.json", config)
    rows = domains.index(domain) * count + np.arange(count)
    confidence = np.broadcast_to(confidence, count)
    is_called = np.arange(len(classes)) == predicted[:, None]
    chances = np.where(
        is_called, confidence[:, None], (1 - confidence[:, None]) / (len(classes) - 1)
    )
    Heldout(
        domains=np.array(domains),
        classes=np.array(classes),
        row=rows,
        domain=np.full(count, domains.index(domain)),
        group=rows if groups is None else groups,
        label=labels,
        predicted=predicted,
        confidence=confidence,
        probabilities=chances if chances.size < 100_000 else None,
        margin=confidence,
        unfamiliar=np.zeros(count, bool),
        refer=refer,
        copy_row=np.where(np.arange(count) < copied, 0, -1),
        shares_group=np.zeros(count, bool),
    ).save(folder / "heldout.npz")
    records = [{"step": s, "loss": 1 / (s + 1), "source_accuracy": 0.9} for s in range(3)]
    (folder / "metrics.jsonl").write_text("".join(json.dumps(r) + "\n" for r in records))
    score = {
        "images": count,
        "accuracy": float(correct.mean()),
        "balanced_accuracy": float(np.mean([correct[labels == c].mean() for c in set(labels)])),
        "extra": extra or {},
    }
    result = {"format": FORMAT, "seconds": 2.0, "selected_step": 2, "source_accuracy": 0.9}
    result |= {"classes": list(classes), "domains": {domain: score}, "notes": list(notes)}
    write_json(folder / "result.json", result)
    return StoredRun(folder)


def fake_comparison(root, accuracies, seeds=1, domains=DOMAINS, **more):
    """Runs of each method, whose accuracy is one number or one for each domain."""
    return [
        fake_run(root, method, domain, accuracy, seed=seed, domains=domains, **more)
        for method, scores in accuracies.items()
        for domain, accuracy in zip(domains, np.broadcast_to(scores, len(domains)), strict=True)
        for seed in range(seeds)
    ]
