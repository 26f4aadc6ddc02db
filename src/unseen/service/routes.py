"""The service's addresses."""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import asynccontextmanager
from importlib.resources import files
from typing import Any, TypeVar

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse
from PIL import Image
from pydantic import BaseModel, Field

from unseen.data.images.decode import Unreadable
from unseen.model.model import Model
from unseen.service.uploads import Uploads
from unseen.service.workers import Answer, Workers
from unseen.stats.verdict import Verdict
from unseen.support.errors import UnseenError, UserError, unknown_name
from unseen.support.version import __version__

T = TypeVar("T")
_FILE = {"type": "string", "format": "binary"}
_UPLOAD = {
    "requestBody": {
        "required": True,
        "description": "One image file, as the body or as the only file of a form.",
        "content": {
            "application/octet-stream": {"schema": _FILE},
            "multipart/form-data": {"schema": {"type": "object", "properties": {"file": _FILE}}},
        },
    }
}
_PAGE_POLICY = (
    "default-src 'none'; connect-src 'self'; img-src blob: data:; "
    "script-src 'unsafe-inline'; style-src 'unsafe-inline'"
)


class Health(BaseModel):
    status: str = "ok"
    version: str = __version__
    name: str
    intended_use: str | None
    target: str = Field(description="class, labels, grade or number.")
    classes: list[str]
    sources: list[str] = Field(description="The sites that the model was trained on.")
    image_size: int
    verdict: Verdict = Field(description="Whether it was shown to work at new sites.")
    adaptation: list[str] = Field(description="How it was adapted to one site, if it was.")
    max_error: float = Field(description="The error rate allowed among answers not referred.")
    max_upload_bytes: int


class Refusal(BaseModel):
    detail: str
    refer: bool = Field(default=True, description="An image that gets no answer needs a person.")


_REFUSALS: dict[int | str, dict[str, Any]] = {
    400: {"model": Refusal, "description": "The upload is not one readable image."},
    408: {"model": Refusal, "description": "The upload stalled."},
    413: {"model": Refusal, "description": "The upload is too large."},
}
_PNG: dict[int | str, dict[str, Any]] = {200: {"content": {"image/png": {"schema": _FILE}}}}


def make_app(model: Model, name: str, most_bytes: int) -> FastAPI:
    # So that a model which cannot run fails now, and the first request is as quick as the others.
    model.read_inputs([model.inputs(Image.new("RGB", (model.image_size,) * 2))])
    workers, uploads, about = Workers(model), Uploads(most_bytes), model.about
    page = (files("unseen.service") / "page.html").read_text("utf-8")

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        yield
        workers.close()

    # FastAPI's own pages fetch their scripts from other hosts.
    app = FastAPI(
        title="unseen", version=__version__, docs_url=None, redoc_url=None, lifespan=lifespan
    )
    for failure in (HTTPException, UnseenError, MemoryError):
        app.add_exception_handler(failure, _refuse)

    @app.post(
        "/predict", openapi_extra=_UPLOAD, response_model_exclude_unset=True, responses=_REFUSALS
    )
    async def predict(request: Request) -> Answer:
        """Label one image."""
        async with uploads.file_of(request) as file:
            return await _while_wanted(request, workers.predict(file))

    @app.post(
        "/explain", openapi_extra=_UPLOAD, responses=_REFUSALS | _PNG, response_class=Response
    )
    async def explain(request: Request, label: str | None = None) -> Response:
        """The image under a heatmap of what speaks for its label, or else for `label`."""
        async with uploads.file_of(request) as file:
            if label is None:
                answer = await _while_wanted(request, workers.predict(file))
                likeliest = max(model.classes, key=lambda name: answer.probabilities.get(name, 0))
                label = str(answer.label) if model.target.has_classes else likeliest
            elif label not in model.classes:
                raise unknown_name(model.target.noun, label, model.classes)
            png = await _while_wanted(request, workers.explain(file, label))
        return Response(png, media_type="image/png")

    @app.get("/health")
    async def health() -> Health:
        """What the model is for, and the evidence on it."""
        return Health(
            name=name,
            intended_use=about.intended_use,
            target=about.target,
            classes=model.classes,
            sources=list(about.sources),
            image_size=model.image_size,
            verdict=about.verdict,
            adaptation=about.adaptation,
            max_error=model.rule.max_error,
            max_upload_bytes=most_bytes,
        )

    @app.get("/", include_in_schema=False)
    async def home() -> Response:
        return HTMLResponse(page, headers={"Content-Security-Policy": _PAGE_POLICY})

    return app


async def _refuse(request: Request, error: Exception) -> Response:
    status, detail, headers = 400 if isinstance(error, UserError) else 503, str(error), None
    if isinstance(error, HTTPException):
        status, detail, headers = error.status_code, error.detail, error.headers
    elif isinstance(error, Unreadable):
        detail = f"Cannot read the upload: {error.reason}."
    elif isinstance(error, MemoryError):
        detail = "The service has too little memory for this image. Scale it down, or try later."
    return JSONResponse(Refusal(detail=detail).model_dump(), status, headers)


async def _while_wanted(request: Request, work: Future[T]) -> T:
    """The work's result. If the client leaves first, work that has not begun is dropped."""
    result = asyncio.wrap_future(work)
    # Once the body has been read, the only message that can come is a disconnection.
    left: asyncio.Future[Any] = asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([result, left], return_when=asyncio.FIRST_COMPLETED)
        if not result.done():
            raise HTTPException(400, "The request was broken off.")
        return result.result()
    finally:
        left.cancel()
        result.cancel()
