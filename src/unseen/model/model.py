"""A trained model in use: from pictures to features, logits and decisions."""

from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from more_itertools import chunked
from PIL import Image

from unseen.data.dataset import Dataset
from unseen.data.images.decode import Unreadable, resize
from unseen.data.images.digests import digest_of, pixel_key_of
from unseen.data.images.sequences import FileImages, map_rows
from unseen.data.intensity import decoded_with
from unseen.data.readers.listing import Listing
from unseen.encoders.cache import cached_features, stream_features
from unseen.encoders.frozen import FrozenEncoder, Inputs
from unseen.linear.adapting.site import LabelledSite
from unseen.linear.decision import DecisionRule, Decisions
from unseen.linear.layers import Correction, Linear
from unseen.linear.statistics import SourceStatistics
from unseen.model.about import About
from unseen.model.readout import Readout, refuse_unreadable
from unseen.stats.drift import Reference
from unseen.support import notebook
from unseen.support.errors import UserError, listing
from unseen.support.progress import progress
from unseen.targets import TARGETS, Target
from unseen.targets.units import Units, require_per

if TYPE_CHECKING:
    import pandas as pd

Read = Callable[[int], Image.Image]
"""Gives the picture at a position, or raises `Unreadable`."""
_IMAGES_AT_ONCE = 32
_PICTURES_OF_A_STREAM = 64


class Network(Protocol):
    """A trained PyTorch network, as `deep` provides it."""

    uses_other_images: bool
    parts: dict[str, slice]
    """The columns of its features, if it takes pixels: `own`, and perhaps `stages`."""

    def read_out(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Features and logits, from the encoder's features or else from uint8 pixels."""

    def heatmap(self, model: "Model", picture: Image.Image, code: int) -> np.ndarray: ...

    def onnx(self) -> Any:
        """From "inputs" to "features" and "raw_logits"."""

    def on(self, device: str) -> "Network": ...

    def save(self, folder: Path) -> dict[str, Any]: ...


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """The default is a frozen `encoder` and a linear `head`, and needs no PyTorch."""

    about: About
    encoder: FrozenEncoder | None
    """None where the head is a whole network that takes pixels."""
    head: Linear | Network
    rule: DecisionRule
    statistics: SourceStatistics | None = None
    """What `adapt` needs to know of the sources."""
    reference: Reference | None = None
    """What `monitor` needs to know of them."""
    trained_on: np.ndarray | None = None
    """A short hash of each image that it was trained or adapted on."""
    correction: Correction | None = None
    first_rule: DecisionRule | None = None
    """In an adapted model, the rule for the logits before `correction`."""
    labelled_site: LabelledSite | None = None
    """The images whose labels gave `correction`."""

    @property
    def classes(self) -> list[str]:
        """The names of the classes, labels or grades, in the order of the outputs."""
        return self.about.classes

    @property
    def target(self) -> Target:
        return TARGETS[self.about.target]

    @property
    def image_size(self) -> int:
        """The side, in pixels, of the square that the backbone sees."""
        return self.about.image_size

    @property
    def uses_other_images(self) -> bool:
        """Whether an image's answer depends on the rest of its batch."""
        return not isinstance(self.head, Linear) and self.head.uses_other_images

    @property
    def parts(self) -> dict[str, slice]:
        """The columns of each part of its features."""
        if self.encoder:
            return self.encoder.parts
        assert not isinstance(self.head, Linear)
        return self.head.parts

    def on(self, device: str) -> "Model":
        """A trained network moves to the device. A frozen encoder stays where it was opened."""
        return self if isinstance(self.head, Linear) else replace(self, head=self.head.on(device))

    def with_max_error(self, max_error: float | None) -> "Model":
        if max_error is None:
            return self
        return replace(self, rule=replace(self.rule, max_error=max_error))

    def with_pool(self, pool: str | None) -> "Model":
        return replace(self, about=self.about.model_copy(update={"pool": pool})) if pool else self

    def classify(
        self,
        images: Any,
        *,
        skip_bad: bool = False,
        max_error: float | None = None,
        pool: str | None = None,
        **reading: Any,
    ) -> "pd.DataFrame":
        """Label images, and say which of the labels need a person.

        Args:
            images: One or many paths, folders, tables, open files, bytes, PIL images or arrays,
                or a DataFrame.
            skip_bad: Give an unreadable image a row with an `error`, and do not raise.
            max_error: The error rate allowed among the answers that are not referred.
            pool: With `per`, "mean" or "any": how the images of a patient or part are joined.
            **reading: The arguments of `load_data`, such as `path_column` or `per`.

        Returns:
            A row for each image: `path`, `label`, `confidence`, `unfamiliar`, `refer` and each
            `p(CLASS)`, or for a number `low` and `high`. A DataFrame's index and columns are kept.
            With `per`, there is a row for each patient or part.

        Example:
            >>> load_model("model").classify("new-scans").query("not refer")
        """
        from unseen.data.unlabelled import images_in
        from unseen.model.predictions import prediction_table

        model, listed = self.with_max_error(max_error).with_pool(pool), images_in(images, **reading)
        require_per(pool, listed.per)
        found = prediction_table(model, listed, skip_bad, reading.get("per"))
        is_row_for_row = hasattr(images, "iloc") and len(images) == len(found)
        return found.set_axis(images.index) if is_row_for_row else found

    def predict(self, images: Any, **reading: Any) -> list[Any]:
        """The `label` of each image, even a foreign one. It takes what `classify` does."""
        return self.target.said(self.classes, self.decisions(images, **reading).labels)

    def probabilities(self, images: Any, **reading: Any) -> np.ndarray:
        """A row for each image, and a column for each of `classes`."""
        if self.about.target == "number":
            raise UserError("A number has no probabilities. `classify` gives its interval.")
        return self.decisions(images, **reading).probabilities

    def decisions(self, images: Any, pool: str | None = None, **reading: Any) -> Decisions:
        from unseen.data.unlabelled import images_in, is_one_image

        if isinstance(images, Iterable) and not (isinstance(images, Sized) or is_one_image(images)):
            # A stream may be larger than memory.
            pieces = map(self.decisions, chunked(images, _PICTURES_OF_A_STREAM))
            return Decisions.joined([self.decisions([]), *pieces])
        model, listed = self.with_pool(pool), images_in(images, **reading)
        decisions, unreadable = self.answer(listed, model.units_in(listed))
        refuse_unreadable(unreadable)
        return decisions

    def units_in(self, images: Listing) -> Units | None:
        """The patients or parts of `--per`. An image that names none stands alone."""
        if not images.per:
            return None
        ids = [f"={name}" if name else str(row) for row, name in enumerate(images.per)]
        units = Units.of(
            np.array(ids), np.array(images.domains or [""] * len(ids)), self.about.pool
        )
        if units.pool == "any":
            self.target.sought(self.rule.calibration.point, len(self.classes))
        return units

    def answer(
        self, images: Listing, units: Units | None = None
    ) -> tuple[Decisions, dict[int, Unreadable]]:
        """The decision on each image or unit, and why some could not be read."""
        count, unreadable = len(images.paths), dict[int, Unreadable]()
        logits = np.full((count, len(self.classes)), np.nan, np.float32)
        unfamiliar = np.zeros(count, bool)
        with progress("Predicting", count) as advance:
            for positions, readout in self.readouts(reader_of(images), count, unreadable):
                logits[positions] = readout.logits
                unfamiliar[positions] = self.rule.unfamiliar(readout.features)
                advance(len(positions))
        if units:  # The image that could not be read may be the one that matters.
            unreadable = {int(units.codes[at]): error for at, error in unreadable.items()}
            logits, unfamiliar = (
                self.target.pooled(self.rule, logits, units),
                units.highest(unfamiliar),
            )
            logits[list(unreadable)] = np.nan
        return self.rule.by_logits(logits, unfamiliar), unreadable

    def embedding(self, readout: Readout) -> np.ndarray:
        """The features that the head reads, without a network's summaries of its stages."""
        return readout.features if self.encoder else readout.features[:, self.parts["own"]]

    def decide(self, readout: Readout) -> Decisions:
        return self.rule.apply(readout.features, readout.logits)

    def read(self, read: Read, count: int, cache: bool = True) -> Readout:
        """The features and logits of `count` pictures. An unreadable one has a row of NaN."""
        unreadable: dict[int, Unreadable] = {}
        with progress("Reading images", count) as advance:
            batches = []
            for batch in self.readouts(read, count, unreadable, cache):
                batches.append(batch)
                advance(len(batch[0]))
        return Readout.gathered(batches, count, unreadable, len(self.classes))

    def read_data(self, data: Dataset, rows: np.ndarray) -> Readout:
        """As `read`, for rows of a data set. An image whose features are cached is not decoded."""
        if self.encoder is None:
            read = _locked(data.images.__getitem__, not isinstance(data.images, FileImages))
            found = self.read(lambda position: read(int(rows[position])), len(rows))
            refuse_unreadable(found.unreadable)
            return found
        data = decoded_with(data, self.about.intensity)
        features = cached_features(data, self.encoder, rows)
        batches = [
            (batch, self._read_out(features[rows[batch]], data.digests[rows[batch]]))
            for batch in self._batches(len(rows))
        ]
        return Readout.gathered(batches, len(rows), {}, len(self.classes))

    def readouts(
        self, read: Read, count: int, unreadable: dict[int, Unreadable], cache: bool = True
    ) -> Iterator[tuple[np.ndarray, Readout]]:
        """Batches of the readable pictures, with their positions. The rest go in `unreadable`."""
        batches, digests, intensity = (
            self._batches(count),
            np.zeros(count, "S32"),
            self.about.intensity,
        )
        order = [position for batch in batches for position in batch.tolist()]

        def keyed(turn: int) -> tuple[str, Image.Image]:
            picture = read(order[turn])
            digests[order[turn]] = digest = digest_of(picture, intensity)
            scaled = intensity.apply(picture)
            return digest if scaled is picture else pixel_key_of(picture, intensity), scaled

        def pixels(turn: int) -> np.ndarray | Unreadable:
            try:
                return resize(keyed(turn)[1], self.image_size)
            except Unreadable as error:
                return error

        if self.encoder:
            inputs = stream_features(self.encoder, keyed, count, cache)
        else:
            inputs = map_rows(pixels, range(count))
        for batch in batches:
            readable = {}
            for position, found in zip(batch.tolist(), inputs, strict=False):
                if isinstance(found, Unreadable):  # made anew, which frees its traceback's frames
                    unreadable[position] = Unreadable(found.name, found.reason)
                else:
                    readable[position] = found
            if positions := list(readable):
                stacked = np.stack(list(readable.values()))
                yield np.array(positions), self._read_out(stacked, digests[positions])
        next(inputs, None)  # lets the cache write its last rows

    def inputs(self, picture: Image.Image) -> Inputs:
        """What the model sees of a picture."""
        picture = self.about.intensity.apply(picture)
        if self.encoder:
            return self.encoder.inputs(picture)
        return {"images": resize(picture, self.image_size)}

    def read_inputs(self, inputs: Sequence[Inputs]) -> Readout:
        """For the `inputs` of some pictures. It runs in the calling thread, and stores nothing."""
        encoder = self.encoder
        rows = encoder.features(inputs) if encoder else np.stack([one["images"] for one in inputs])
        return self._read_out(rows, np.zeros(len(inputs), "S32"))

    def heatmap(self, picture: Image.Image, code: int, cache: bool = False) -> np.ndarray:
        """A square from 0 to 1, to be stretched over the picture: what speaks for class `code`."""
        scaled = self.about.intensity.apply(picture)
        if not isinstance(self.head, Linear):
            return self.head.heatmap(self, scaled, code)
        assert self.encoder is not None
        weight = self.head.weight
        if self.correction:
            weight = self.correction.weight + self.correction.mixing @ weight
        if not self.target.has_classes:
            return self.encoder.heatmap(scaled, weight[code].astype(np.float32))
        rivals = np.arange(len(weight)) != code
        shares = np.ones(1)
        if rivals.sum() > 1:  # the log-odds weigh each other class by its probability
            logits = self.read(lambda _: picture, 1, cache).logits[0, rivals]
            shares = np.exp((logits - logits.max()) / self.rule.calibration.temperature)
        slope = weight[code] - shares / shares.sum() @ weight[rivals]
        return self.encoder.heatmap(scaled, slope.astype(np.float32))

    def onnx(self) -> Any:
        """An ONNX model from "images" in 0-1 to "features" and "raw_logits"."""
        from unseen.model.logits_graph import logits_graph

        return logits_graph(self)

    def _read_out(self, inputs: np.ndarray, digests: np.ndarray) -> Readout:
        if isinstance(self.head, Linear):
            features, first = inputs, self.head(inputs)
        else:
            features, first = self.head.read_out(inputs)
        logits = self.correction(features, first) if self.correction else first
        return Readout(features, logits, first, digests, {})

    def _batches(self, count: int) -> list[np.ndarray]:
        order = np.arange(count)
        if self.uses_other_images:
            # Files come sorted by class, and a batch of one class does not describe its site.
            order = np.random.default_rng(0).permutation(order)
        return np.array_split(order, -(-count // _IMAGES_AT_ONCE)) if count else []

    def __repr__(self) -> str:
        return f"Model({listing(self.classes)}; on {self.about.backbone})"

    def _repr_html_(self) -> str:
        return notebook.fragment(
            f"A model on {self.about.backbone}, at {self.image_size} px.",
            f"{self.target.plural.capitalize()}: {listing(self.classes, 20)}.",
            f"Trained on: {listing(self.about.sources, 20)}.",
            str(self.about.verdict),
        )


def reader_of(images: Listing) -> Read:
    return _locked(
        images.read, images.images is not None and not isinstance(images.images, FileImages)
    )


def _locked(read: Read, is_users_object: bool) -> Read:
    """Files are decoded on several cores. A user's own data set need not be safe to share."""
    lock = Lock()

    def one_at_a_time(position: int) -> Image.Image:
        with lock:
            return read(position)

    return one_at_a_time if is_users_object else read
