"""The threads that decode and predict, so that requests never wait on one another's I/O."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from threading import Lock

import torch
from pydantic import BaseModel, Field

from unseen.data.images.decode import as_image
from unseen.deep.gradient_heatmaps import Explainer, overlay
from unseen.model.batches import infer
from unseen.model.explanations import png_of
from unseen.model.model import Model

_LARGEST_BATCH = 32


class Answer(BaseModel):
    label: str
    confidence: float = Field(description="The calibrated probability of the label.")
    probabilities: dict[str, float]
    unfamiliar: bool | None = Field(
        description="Whether the image looks unlike every training site, so that the label "
        "should not be trusted. Null if the model cannot tell."
    )


def _use_cores(count: int) -> None:
    torch.get_num_threads()  # a thread's first call takes over what any other has set last
    torch.set_num_threads(count)


class Workers:
    """Each core takes images of its own. Those that wait meanwhile are predicted together."""

    def __init__(self, model: Model) -> None:
        self._model, self._cores = model, torch.get_num_threads()
        self._count = self._cores if model.device.type == "cpu" else min(self._cores, 2)
        self._largest_batch = 1 if model.network.uses_other_images else _LARGEST_BATCH
        self._waiting: deque[tuple[bytes, Future[Answer]]] = deque()
        self._taking = Lock()
        self._pool = ThreadPoolExecutor(self._count, "predict", _use_cores, (1,))
        # One heatmap at a time, since its backward pass takes much memory.
        self._drawing = ThreadPoolExecutor(1, "explain", _use_cores, (self._cores,))

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self._model)

    def predict(self, file: bytes) -> Future[Answer]:
        answer: Future[Answer] = Future()
        self._waiting.append((file, answer))
        self._pool.submit(self._answer_some)
        return answer

    def explain(self, file: bytes, label: str) -> Future[bytes]:
        def draw() -> bytes:
            image, code = as_image(file), self._model.classes.index(label)
            return png_of(overlay(image, self._explainer.heatmap(image, code)))

        return self._drawing.submit(draw)

    def close(self) -> None:
        self._pool.shutdown()
        self._drawing.shutdown(cancel_futures=True)
        torch.set_num_threads(self._cores)

    def _answer_some(self) -> None:
        with self._taking:
            share = min(-(-len(self._waiting) // self._count), self._largest_batch)
            taken = [self._waiting.popleft() for _ in range(share)]
        if not (wanted := [job for job in taken if job[1].set_running_or_notify_cancel()]):
            return
        model, (files, answers) = self._model, zip(*wanted, strict=True)
        try:
            found = infer(model, as_image, files, in_threads=False)
            codes = model.calibration.decide(found.probabilities)
            for row, (answer, code) in enumerate(zip(answers, codes, strict=True)):
                if row in found.unreadable:
                    answer.set_exception(found.unreadable[row])
                    continue
                chances = found.probabilities[row].astype(float).round(6).tolist()
                said = Answer(
                    label=model.classes[code],
                    confidence=chances[code],
                    probabilities=dict(zip(model.classes, chances, strict=True)),
                    unfamiliar=bool(found.unfamiliar[row]) if model.tells_unfamiliar else None,
                )
                answer.set_result(said)
        except Exception as error:  # whatever it is, no request may be left waiting
            for answer in answers:
                if not answer.done():
                    answer.set_exception(error)
