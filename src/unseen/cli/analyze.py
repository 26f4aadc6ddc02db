import json
from typing import Annotated, Any

import typer

from unseen.cli.flags import Device, Json, ModelFolder
from unseen.support.tables import EMPTY, aligned, percent


def analyze(
    model: ModelFolder,
    data: Annotated[str | None, typer.Option(help="The run's data, if it has moved.")] = None,
    as_json: Json = False,
    device: Device = "auto",
) -> None:
    """Run the papers' analyses of a run's features, beside two ERM models that it trains."""
    from unseen.deep.analysis import analyze as analyses

    found = analyses.analyze(model, data, device=device)
    if as_json:
        print(json.dumps(found, indent=2))
        return
    own, baseline, chance = _cells(found), _cells(found["baseline"]), found["chance"]
    ideal = {
        "Centroid cross-entropy": f"{chance['centroid_entropy']:.2f}",
        "Domain probe, %": percent(chance["domain_probe"]),
    }
    rows = [
        [name, own.get(name, EMPTY), baseline.get(name, EMPTY), ideal.get(name, "")]
        for name in baseline | own
    ]
    print(aligned([["", found["method"], analyses.BASELINE, "chance"], *rows]))
    print(f"\n{analyses.ANALYSIS} and the figures are in {model}.")


def _cells(scores: dict[str, Any]) -> dict[str, str]:
    cells = {
        "Centroid cross-entropy": f"{scores['centroid_entropy']:.2f}",
        "Domain probe, %": percent(scores["domain_probe"]),
    }
    if cosines := scores["cosines"]:
        cells |= {
            "Mean cosine, random pairs": f"{scores['cosine']:.4f}",
            "Mean |cosine|, random pairs": f"{cosines['random_pairs_absolute']:.4f}",
            "Mean |cosine|, same image": f"{cosines['same_image']:.4f}",
            "SVD projection": f"{scores['projection']:.5f}",
            "t-SNE separation, %": percent(scores["tsne_separation"]),
        }
    tasks = scores["source_accuracy"].items()
    return cells | {f"Source accuracy on {task}, %": percent(value) for task, value in tasks}
