"""A trained model, and the files that hold it."""

import json
import os
import shutil
import stat
from collections.abc import Iterable, Sized
from contextlib import suppress
from dataclasses import asdict, fields, replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from more_itertools import chunked
from PIL import Image
from torch import Tensor, nn

from unseen.data.images.decode import DECODER, as_image
from unseen.data.unlabelled import images_in, is_one_image
from unseen.deep.assemble import build_network, frozen_part
from unseen.deep.backbones.adapters import to_grey
from unseen.deep.backbones.load import Backbone, restore_backbone
from unseen.deep.core import Network, Task
from unseen.deep.core.recipe import Recipe
from unseen.deep.randomness import seeded
from unseen.deep.tensor_files import load_tensors, save_tensors
from unseen.learners.options import fill_options
from unseen.learners.registry import is_built_in, make_learner, method_class, method_names
from unseen.learners.settings import MODEL_SETTINGS, Settings
from unseen.linear.calibration import Calibration
from unseen.model.batches import infer_listed, refuse_unreadable
from unseen.model.corrected import CorrectedNetwork, Correction, read_out, uncorrected
from unseen.model.trained_on import load_trained_on
from unseen.support import notebook, plugins
from unseen.support.cache import cache_folder, entry_lock
from unseen.support.errors import UserError, listing
from unseen.support.files import atomic, require_format

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 2
"""That of an adapted model. The others are written as 1, which 0.1.0 reads too."""
MODEL_FILE = "model.safetensors"
BACKBONE_FILE = "backbone.safetensors"
_CORRECTION = "correction."
_IMAGES_AT_ONCE = 32
_IMAGES_HELD = 1024


class Model(nn.Module):
    """Takes N×3×H×W RGB in 0-1 at `image_size`; gives logits in `classes`' order."""

    def __init__(
        self,
        task: Task,
        frozen: nn.Module,
        network: Network,
        calibration: Calibration,
        backbone: Backbone | None = None,
    ) -> None:
        super().__init__()
        self.task = task
        self.frozen = frozen
        self.network = network
        self.calibration = calibration
        self.backbone = backbone if task.inputs == "features" else None
        """Set where the network takes this backbone's features, which the cache may hold."""
        self.classes = list(task.classes)
        self.trained_on: np.ndarray | None = None
        """A short hash of each source image, if its folder has them."""
        self.image_size = task.settings.image_size
        self.takes_features = task.inputs == "features"

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def tells_unfamiliar(self) -> bool:
        """False if it had too few validation images to learn what is far from them."""
        return self.calibration.familiarity is not None

    def forward(self, images: Tensor) -> Tensor:
        """The largest logit gives the label, unless an operating point was chosen."""
        return self.calibration.logits(self.network(self._inputs(images)))

    def classify(self, images: Any, *, skip_bad: bool = False, **table: Any) -> "pd.DataFrame":
        """A row for each image, with `label`, `confidence`, `unfamiliar` and each `p(CLASS)`.

        `images` is one or many paths, folders, tables, open files, bytes, PIL images or arrays, or
        a DataFrame. `table` holds `path_column`, `image_root` or `encoding`. An unreadable image
        raises, unless `skip_bad` lets its row have only an `error`.
        """
        from unseen.model.predictions import prediction_table

        listed = images_in(images, **table)
        found = prediction_table(self, listed, skip_bad)
        is_row_for_row = hasattr(images, "iloc") and len(images) == len(found)
        return found.set_axis(images.index) if is_row_for_row else found

    def predict(self, images: Any, **table: Any) -> list[str]:
        """The class of each image. It takes what `classify` does."""
        chosen = self.calibration.decide(self.probabilities(images, **table))
        return [self.classes[index] for index in chosen]

    def probabilities(self, images: Any, **table: Any) -> np.ndarray:
        """A row for each image, and a column for each of `classes`."""
        if isinstance(images, Iterable) and not (isinstance(images, Sized) or is_one_image(images)):
            # A stream may be larger than memory.
            square = (self.image_size, self.image_size)
            small = (as_image(image).resize(square, Image.Resampling.BILINEAR) for image in images)
            pieces = map(self.probabilities, chunked(small, _IMAGES_HELD))
            return np.concatenate([self.probabilities([]), *pieces])
        found = infer_listed(self, images_in(images, **table))
        refuse_unreadable(found.unreadable)
        return found.probabilities

    def read_out(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """A batch's `descriptors`, and its logits before calibration."""
        return read_out(self.network, self._inputs(images), self.takes_features)

    @torch.no_grad()
    def assess(self, images: Tensor) -> tuple[np.ndarray, np.ndarray]:
        """A batch's probabilities, and which of its images are unlike every training domain."""
        described, logits = self.read_out(images)
        probabilities = self.calibration.probabilities(logits)
        if self.calibration.familiarity is None:
            return probabilities, np.zeros(len(images), bool)
        return probabilities, self.calibration.familiarity.flags(described.float().cpu()).numpy()

    def first_outputs(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """A batch's descriptors, and its logits as they were before any adapting."""
        return read_out(uncorrected(self.network), self._inputs(images), self.takes_features)

    def batches(self, count: int) -> list[list[int]]:
        """The positions up to `count`, in groups to predict together."""
        order = np.arange(count)
        if self.network.uses_other_images:
            # Files come sorted by class, and a batch of one class does not describe its site.
            order = np.random.default_rng(0).permutation(order)
        pieces = np.array_split(order, -(-count // _IMAGES_AT_ONCE)) if count else []
        return [batch.tolist() for batch in pieces]

    def _inputs(self, images: Tensor) -> Tensor:
        return self.frozen(to_grey(images) if self.task.settings.channels == 1 else images)

    def _repr_html_(self) -> str:
        return notebook.fragment(
            f"A model on {self.task.settings.backbone}, at {self.image_size} px.",
            f"Classes: {listing(self.classes, 20)}.",
            f"Trained on: {listing(self.task.domains, 20)}.",
        )


def descriptors(task: Task, network: Network, inputs: Tensor) -> Tensor:
    """What familiarity is judged on. Frozen features keep more of an image than an adapter does."""
    return inputs if task.inputs == "features" else network.embed(inputs)


def save_model(
    folder: Path, task: Task, recipe: Recipe, backbone: Backbone, network: Network
) -> None:
    """Write what prediction needs, and nothing else."""
    # Other methods leave no trace in the network, so need not be installed to load it.
    adapted_by = {m.name: asdict(m.options) for m in recipe.overriding("adapt_network")}
    settings = asdict(task.settings)
    if not adapted_by:  # `adapt_network` may read any setting
        settings = {name: value for name, value in settings.items() if name in MODEL_SETTINGS}
    description = {
        "format": 1,
        "task": asdict(task) | {"settings": settings},
        "architecture": backbone.architecture,
        "decoder": DECODER,
        "adapted_by": adapted_by,
        "own_methods": [name for name in adapted_by if not is_built_in(method_class(name))],
    }
    if task.inputs != "pixels":
        _share_backbone(backbone, folder / BACKBONE_FILE)
    save_tensors(folder / MODEL_FILE, network.state_dict(), {"model": json.dumps(description)})


def save_corrected(first: Path, folder: Path, correction: Correction, classes: list[str]) -> None:
    """The model in `first`, with this correction in place of any that it has."""
    weights, header = load_tensors(first / MODEL_FILE)
    description = json.loads(header["model"]) | {"format": FORMAT, "adapted_classes": classes}
    if (shared := first / BACKBONE_FILE).exists():
        with atomic(folder / BACKBONE_FILE) as scratch:
            try:
                shared.open("rb+").close()  # links share their permissions
                os.link(shared, scratch)
            except OSError:  # read-only, or on another file system
                shutil.copyfile(shared, scratch)
    weights |= correction.state_dict(prefix=_CORRECTION)
    save_tensors(folder / MODEL_FILE, weights, {"model": json.dumps(description)})


def load_model(folder: str | os.PathLike[str]) -> Model:
    """The model in a run's folder, on the CPU and ready to predict. Needs no network."""
    return load_beside(Path(folder), None)


def load_beside(folder: Path, known: Backbone | None) -> Model:
    """`known` is the frozen backbone of a model of the same comparison, and is not read again."""
    if not (folder / MODEL_FILE).is_file():
        raise UserError(
            f"{folder} holds no {MODEL_FILE}. Give the --out folder of a finished `unseen train`, "
            "or one of the folders under a comparison's runs/."
        )
    weights, header = load_tensors(folder / MODEL_FILE)
    description = json.loads(header["model"])
    require_format(folder / MODEL_FILE, description["format"], FORMAT)
    task = _read_task(description["task"])
    with seeded(torch.device("cpu"), "load"):
        if (
            known
            and task.inputs == "features"
            and known.architecture == description["architecture"]
        ):
            backbone = known
        else:
            state = None if task.inputs == "pixels" else load_tensors(folder / BACKBONE_FILE)[0]
            backbone = restore_backbone(description["architecture"], state)
        frozen, network = frozen_part(task, backbone), build_network(task, backbone.encoder)
        for name, options in description["adapted_by"].items():
            is_own = name in description.get("own_methods", ())
            if name not in method_names() or (is_own and is_built_in(method_class(name))):
                raise plugins.missing("method", name, "unseen.register")
            network = make_learner(name, options).adapt_network(network, task)
    names = [name for name in weights if name.startswith(_CORRECTION)]
    correction = {name.removeprefix(_CORRECTION): weights.pop(name) for name in names}
    network.load_state_dict(weights)
    if correction:
        network = CorrectedNetwork(network, Correction(**correction), task.inputs == "features")
        task = replace(task, classes=tuple(description["adapted_classes"]))
    model = Model(task, frozen, network, Calibration.load(folder), backbone)
    model.trained_on = load_trained_on(folder)
    return model.eval()


def _read_task(stored: dict[str, Any]) -> Task:
    known = {field.name for field in fields(Settings)}
    settings = {k: v for k, v in stored["settings"].items() if k in known}
    return Task(
        settings=fill_options(Settings, settings),
        classes=tuple(stored["classes"]),
        domains=tuple(stored["domains"]),
        factors={name: tuple(values) for name, values in stored["factors"].items()},
        inputs=stored["inputs"],
        pretrained=stored["pretrained"],
    )


def _share_backbone(backbone: Backbone, target: Path) -> None:
    """Put the frozen weights in a run's folder as a hard link, so that runs share one copy."""
    original = cache_folder("backbone-files") / f"{backbone.weights_key}.safetensors"
    with entry_lock(original):
        if not _is_whole(original):
            save_tensors(original, backbone.encoder.state_dict())
            _verified.add((original, original.stat().st_mtime_ns))
    # A link cannot cross file systems, but a neighbouring run may already hold a copy.
    neighbours = target.parent.parent.glob(f"*/{target.name}")
    header = _header(original)
    with atomic(target) as scratch:
        for source in (original, *islice(neighbours, 8)):
            with suppress(OSError):
                # Links share their permissions, so one read-only model would lock all later ones.
                if source.stat().st_mode & stat.S_IWUSR and _header(source) == header:
                    os.link(source, scratch)
                    return
        shutil.copyfile(original, scratch)


_verified: set[tuple[Path, int]] = set()


def _is_whole(path: Path) -> bool:
    try:
        version = (path, path.stat().st_mtime_ns)
        if version not in _verified:
            load_tensors(path)
            _verified.add(version)
    except (OSError, UserError):
        return False
    return True


def _header(path: Path) -> tuple[int, bytes]:
    """Enough to tell two tensor files apart, since the header holds their checksum."""
    with path.open("rb") as file:
        return path.stat().st_size, file.read(1 << 16)
