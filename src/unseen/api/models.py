"""What is done with a trained model. Each takes its folder, or the result of `load_model`."""

from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any

from unseen.api.arguments import Place, model_of
from unseen.data.intensity import decoded_with
from unseen.data.unlabelled import as_dataset, images_in
from unseen.model.embeddings import Embeddings, embeddings_of
from unseen.model.explanations import Explanations, explanations_of
from unseen.model.folder import open_model
from unseen.model.model import Model
from unseen.support.outputs import require_replaceable
from unseen.support.progress import log


def load_model(folder: Place) -> Any:
    """Open a trained or adapted model, on the CPU. It needs no network, and runs no stored code.

    Args:
        folder: The `out` of `train` or `adapt`, or what either returned.

    Returns:
        A `Model`. Where PyTorch is installed it is also a `torch.nn.Module`, which takes
        N×3×S×S RGB in 0-1 at `image_size` and gives logits.

    Example:
        >>> load_model("model").classify("new-scans")
    """
    return as_module(open_model(folder))


def as_module(model: Model) -> Any:
    if not find_spec("torch"):
        return model
    from unseen.deep.torch_model import TorchModel

    return TorchModel(model)


def export(
    model: Model | Place, out: Place, *, unfamiliar: bool = False, max_error: float | None = None
) -> Path:
    """Write one ONNX file, once onnxruntime has agreed with the model on it.

    Args:
        model: A model's folder, or the result of `load_model`.
        out: The file to write. Its outputs are `logits`, `probabilities`, `label_index` and
            `refer`.
        unfamiliar: Add that flag as the second output.
        max_error: The error rate allowed among the answers that are not referred.

    Returns:
        The file's path.

    Example:
        >>> export("model", "model.onnx")
    """
    from unseen.model.export import export_onnx

    loaded = model_of(model, "cpu" if isinstance(model, str | PathLike) else None)
    difference = export_onnx(loaded.with_max_error(max_error), Path(out), unfamiliar=unfamiliar)
    log.info("onnxruntime's logits match the model's to %.0e.", difference)
    if loaded.uses_other_images:
        log.warning("This model reads its whole batch: give it mixed images of one site at a time.")
    return Path(out)


def explain(
    model: Model | Place,
    images: Any,
    *,
    out: Place | None = None,
    label: str | int | None = None,
    skip_bad: bool = False,
    device: str | None = None,
    **reading: Any,
) -> Explanations:
    """Draw, over each image, a heatmap of what speaks for the model's answer.

    Args:
        model: A model's folder, or the result of `load_model`.
        images: What `Model.classify` takes.
        out: A folder, which gets a PNG for each image.
        label: The class to explain, in place of the answer.
        skip_bad: Leave unreadable images out, and do not raise.
        device: auto, cpu, cuda, cuda:N or mps.
        **reading: The arguments of `load_data`, such as `path_column`.

    Returns:
        A list with each image's `path`, `label`, `confidence` and `picture`.

    Example:
        >>> explain("model", "scan.png", out="heatmaps")
    """
    return explanations_of(
        model_of(model, device),
        images_in(images, **reading),
        out=None if out is None else Path(out),
        label=None if label is None else str(label),
        skip_bad=skip_bad,
    )


def embed(
    model: Model | Place,
    images: Any,
    *,
    out: Place | None = None,
    skip_bad: bool = False,
    device: str | None = None,
    workers: int | None = None,
    executor: str = "local",
    **reading: Any,
) -> Embeddings:
    """Compute the features that a model sees in each image.

    Args:
        model: A model's folder, or the result of `load_model`.
        images: What `Model.classify` takes.
        out: An .npz file to write.
        skip_bad: Leave unreadable images out, and do not raise.
        device: auto, cpu, cuda, cuda:N or mps.
        workers: How many workers share a frozen backbone's work.
        executor: Where they run: "local", "ray" or "slurm:...".
        **reading: The arguments of `load_data`, such as `path_column`.

    Returns:
        The `paths`, and a row of `features` for each.

    Example:
        >>> embed("model", "new-scans").features.shape
    """
    if out is not None:
        require_replaceable(Path(out))
    loaded, listed = model_of(model, device), images_in(images, **reading)
    if loaded.encoder and listed.paths and (workers or executor != "local"):
        from unseen.study.executors import executor_for
        from unseen.study.sharding import compute_features

        readable = decoded_with(as_dataset(listed, skip_bad), loaded.about.intensity)
        shared = None if out is None else Path(out).parent
        compute_features(readable, loaded.encoder, None, executor_for(executor, workers), shared)
    found = embeddings_of(loaded, listed, skip_bad)
    if out is not None:
        found.save(out)
    return found
