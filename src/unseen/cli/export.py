from pathlib import Path
from typing import Annotated

import typer

from unseen.cli.flags import ModelFolder
from unseen.support.progress import log


def export(
    model: ModelFolder,
    out: Annotated[Path, typer.Option(metavar="FILE.onnx", help="Where to write.")],
) -> None:
    """Write a model as one ONNX file, checked against onnxruntime."""
    from unseen import load_model
    from unseen.inference.onnx_file import export_onnx

    loaded = load_model(model)
    difference = export_onnx(loaded, out)
    size = loaded.image_size
    print(f"Wrote {out}. onnxruntime's logits match the model's to {difference:.0e}.")
    print(f"It takes float32 RGB in 0-1 of shape (N, 3, {size}, {size}), and gives logits.")
    if loaded.network.uses_other_images:
        log.warning("This model reads its whole batch: give it mixed images of one site at a time.")
