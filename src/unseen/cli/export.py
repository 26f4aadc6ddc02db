from pathlib import Path
from typing import Annotated

import typer

from unseen.cli.flags import ModelFolder


def export(
    model: ModelFolder,
    out: Annotated[Path, typer.Option(metavar="FILE.onnx", help="Where to write.")],
    unfamiliar: Annotated[
        bool, typer.Option("--unfamiliar", help="Add that flag as a second output.")
    ] = False,
) -> None:
    """Write a model as one ONNX file, checked against onnxruntime."""
    import unseen

    loaded = unseen.load_model(model)
    unseen.export(loaded, out, unfamiliar=unfamiliar)
    size, outputs = loaded.image_size, "logits and unfamiliar" if unfamiliar else "logits"
    print(f"Wrote {out}.")
    print(f"It takes float32 RGB in 0-1 of shape (N, 3, {size}, {size}), and gives {outputs}.")
