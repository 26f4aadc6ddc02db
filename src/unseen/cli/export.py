from pathlib import Path
from typing import Annotated

import typer

from unseen.cli.flags import MaxError, ModelFolder


def export(
    model: ModelFolder,
    out: Annotated[Path, typer.Option(metavar="FILE.onnx", help="Where to write.")],
    unfamiliar: Annotated[
        bool, typer.Option("--unfamiliar", help="Add that flag as a second output.")
    ] = False,
    max_error: MaxError = None,
) -> None:
    """Write a model as one ONNX file that gives labels and referrals, checked in onnxruntime."""
    import unseen
    from unseen.api.arguments import model_of

    loaded = model_of(model, "cpu").with_max_error(max_error)
    unseen.export(loaded, out, unfamiliar=unfamiliar)
    size = loaded.image_size
    print(f"Wrote {out}.")
    print(f"Input: images, float32 RGB in 0-1, of shape (N, 3, {size}, {size}).")
    if (view := loaded.about.view) != "square":
        print(f"The model's view is {view}. docs/views.md shows how to prepare its inputs.")
    answer = "value, low, high" if loaded.about.target == "number" else "probabilities, label_index"
    print(f"Outputs: logits, {'unfamiliar, ' * unfamiliar}{answer}, refer.")
