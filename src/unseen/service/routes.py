"""The service's addresses, and how an upload is read."""

import sys
from asyncio import wrap_future
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from importlib.resources import files
from typing import Any

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse
from PIL import Image
from pydantic import BaseModel
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

from unseen.data.images.decode import Unreadable
from unseen.model.model import Model
from unseen.service.workers import Answer, Workers
from unseen.support.errors import UnseenError, unknown_name
from unseen.support.version import __version__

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
    classes: list[str]
    max_upload_bytes: int


class Refusal(BaseModel):
    detail: str


class _InMemoryForm(MultiPartParser):
    spool_max_size = sys.maxsize  # by default, a file over 1 MB goes to the disk


def make_app(model: Model, most_bytes: int) -> FastAPI:
    # So that a model which cannot run fails now, and the first request is as quick as the others.
    model.probabilities(Image.new("RGB", (model.image_size,) * 2))
    workers, page = Workers(model), (files("unseen.service") / "page.html").read_text("utf-8")
    refusals: dict[int | str, dict[str, Any]] = {
        400: {"model": Refusal, "description": "The upload is not one readable image."},
        413: {"model": Refusal, "description": "The upload is too large."},
    }

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        yield
        workers.close()

    # FastAPI's own pages fetch their scripts from other hosts.
    app = FastAPI(
        title="unseen", version=__version__, docs_url=None, redoc_url=None, lifespan=lifespan
    )

    @app.exception_handler(UnseenError)
    async def refuse(request: Request, error: UnseenError) -> Response:
        if isinstance(error, Unreadable):
            return JSONResponse({"detail": f"Cannot read the upload: {error.reason}."}, 400)
        return JSONResponse({"detail": str(error)}, 400 if error.exit_status == 2 else 503)

    @app.post("/predict", openapi_extra=_UPLOAD, responses=refusals)
    async def predict(request: Request) -> Answer:
        """Label one image."""
        return await wrap_future(workers.predict(await _upload(request, most_bytes)))

    png = {200: {"content": {"image/png": {"schema": _FILE}}}}

    @app.post("/explain", openapi_extra=_UPLOAD, responses=refusals | png, response_class=Response)
    async def explain(request: Request, label: str | None = None) -> Response:
        """The image under a heatmap of what speaks for its label, or else for `label`."""
        file = await _upload(request, most_bytes)
        if label is None:
            label = (await wrap_future(workers.predict(file))).label
        elif label not in model.classes:
            raise unknown_name("class", label, model.classes)
        return Response(await wrap_future(workers.explain(file, label)), media_type="image/png")

    @app.get("/health")
    async def health() -> Health:
        return Health(classes=model.classes, max_upload_bytes=most_bytes)

    @app.get("/", include_in_schema=False)
    async def home() -> Response:
        return HTMLResponse(page, headers={"Content-Security-Policy": _PAGE_POLICY})

    return app


async def _upload(request: Request, most_bytes: int) -> bytes:
    pieces = _limited(request, most_bytes)
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        return b"".join([piece async for piece in pieces])
    try:
        form = await _InMemoryForm(request.headers, pieces).parse()
    except (MultiPartException, ValueError) as error:
        raise HTTPException(400, f"The form is malformed: {error}") from error
    try:
        sent = [value for _, value in form.multi_items() if isinstance(value, UploadFile)]
        if len(sent) != 1:
            raise HTTPException(400, f"The form has {len(sent)} files. Send one in each request.")
        return await sent[0].read()
    finally:
        await form.close()


async def _limited(request: Request, most_bytes: int) -> AsyncGenerator[bytes, None]:
    """The rest of a long body is read and dropped, or many clients would never see the refusal."""
    size = 0
    try:
        async for piece in request.stream():
            size += len(piece)
            if size <= most_bytes:
                yield piece
            elif size > 32 * most_bytes:
                break
    except ClientDisconnect as error:
        raise HTTPException(400, "The upload was broken off.") from error
    if size > most_bytes:
        raise HTTPException(
            413,
            f"The upload is over the limit of {most_bytes / 10**6:g} MB. Scale the image down, or "
            "start the service with a larger --max-upload.",
        )
