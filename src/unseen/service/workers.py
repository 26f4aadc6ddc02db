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
    label: str | float = Field(description="A class or grade, labels joined by |, or a number.")
    confidence: float = Field(description="The calibrated probability of the label.")
    probabilities: dict[str, float]
    low: float | None = Field(None, description="With `high`, the interval of a number.")
    high: float | None = None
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
        decided = model.decide(model.read_inputs([model.inputs(as_image(file))]))
        cells, is_number = (
            model.target.cells(decided.probabilities[0]),
            model.about.target == "number",
        )
        return Answer(
            label=model.target.said(model.classes, decided.labels)[0],
            confidence=round(float(decided.confidence[0]), 6),
            probabilities={} if is_number else dict(zip(model.classes, cells, strict=True)),
            **(dict(zip(("low", "high"), cells, strict=True)) if is_number else {}),
            unfamiliar=bool(decided.unfamiliar[0]) if model.rule.input_check else None,
            refer=bool(decided.refer[0]),
        )

    def _heatmap(self, file: bytes, label: str) -> bytes:
        model, image, png = self._model, as_image(file), BytesIO()
        heat = model.heatmap(image, model.classes.index(label))
        overlay(model.about.intensity.apply(image), heat).save(png, "png")
        return png.getvalue()
