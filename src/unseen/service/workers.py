"""The threads that decode and predict. Each upload is a job of its own, and fails alone."""

from concurrent.futures import Future, ThreadPoolExecutor
from io import BytesIO

from pydantic import BaseModel, Field

from unseen.data.images.decode import as_image
from unseen.encoders.pictures import overlay
from unseen.linear.layers import Linear
from unseen.model.model import Model
from unseen.support.threads import cores

_MOST_THREADS = 16  # each may hold a large decoded image


class Answer(BaseModel):
    label: str
    confidence: float = Field(description="The calibrated probability of the label.")
    probabilities: dict[str, float]
    unfamiliar: bool | None = Field(
        description="Whether the image looks unlike every training site, so that the label "
        "should not be trusted. Null if the model cannot tell."
    )
    refer: bool = Field(description="Whether a person should decide on this image.")


class Workers:
    def __init__(self, model: Model) -> None:
        self._model = model
        # A trained network spreads each image over the cores by itself.
        threads = min(cores(), _MOST_THREADS if isinstance(model.head, Linear) else 2)
        self._predicting = ThreadPoolExecutor(threads, "predict")
        # Heatmaps are slower and less urgent, so they have their own queue and one thread.
        self._drawing = ThreadPoolExecutor(1, "explain")

    def predict(self, file: bytes) -> Future[Answer]:
        return self._predicting.submit(self._answer, file)

    def explain(self, file: bytes, label: str) -> Future[bytes]:
        return self._drawing.submit(self._heatmap, file, label)

    def close(self) -> None:
        self._predicting.shutdown(cancel_futures=True)
        self._drawing.shutdown(cancel_futures=True)

    def _answer(self, file: bytes) -> Answer:
        model = self._model
        decided = model.decide(model.read_pixels(model.pixels_of(as_image(file))[None]))
        chances, code = decided.probabilities[0].astype(float).round(6).tolist(), decided.labels[0]
        return Answer(
            label=model.classes[code],
            confidence=chances[code],
            probabilities=dict(zip(model.classes, chances, strict=True)),
            unfamiliar=bool(decided.unfamiliar[0]) if model.rule.input_check else None,
            refer=bool(decided.refer[0]),
        )

    def _heatmap(self, file: bytes, label: str) -> bytes:
        model, image, png = self._model, as_image(file), BytesIO()
        heat = model.heatmap(image, model.classes.index(label))
        overlay(model.about.intensity.apply(image), heat).save(png, "png")
        return png.getvalue()
