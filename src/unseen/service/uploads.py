"""Reading uploads, with limits on the size of each, the time it takes, and the memory of all."""

import asyncio
import sys
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager

from fastapi import HTTPException, Request
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

SECONDS_OF_SILENCE = 20
"""How long a client may send nothing, where the service is waiting for it."""
_LEAST_BYTES_A_SECOND = 10_000
_LARGEST_UPLOADS_HELD = 4
_LARGEST_UPLOADS_DRAINED = 32
_CLOSE = {"Connection": "close"}


class _InMemoryForm(MultiPartParser):
    spool_max_size = sys.maxsize  # by default, a file over 1 MB goes to the disk


class Uploads:
    """Once the memory for uploads is full, only the oldest is read, and the others wait."""

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._held: dict[int, int] = {}  # the bytes of each request, oldest first
        self._freed = asyncio.Condition()

    @asynccontextmanager
    async def file_of(self, request: Request) -> AsyncIterator[bytes]:
        """The one file in the request. It counts as held until the block ends."""
        self._held[id(request)] = 0
        try:
            pieces = self._pieces(request)
            if request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
                yield await _only_file(_InMemoryForm(request.headers, pieces))
            else:
                yield b"".join([piece async for piece in pieces])
        finally:
            del self._held[id(request)]
            async with self._freed:
                self._freed.notify_all()

    async def _pieces(self, request: Request) -> AsyncGenerator[bytes, None]:
        """The rest of a long body is read and dropped, or many clients would miss the refusal."""
        stream, size, patience = request.stream(), 0, float(SECONDS_OF_SILENCE)
        while size <= _LARGEST_UPLOADS_DRAINED * self._most_bytes:
            asked = time.monotonic()
            if not (piece := await _next_piece(stream, patience)):
                break
            # Each byte earns a little time, so a trickle runs out of it as silence does.
            earned = len(piece) / _LEAST_BYTES_A_SECOND - (time.monotonic() - asked)
            patience = min(patience + earned, SECONDS_OF_SILENCE)
            size += len(piece)
            if size <= self._most_bytes:
                await self._hold(id(request), len(piece))
                yield piece
        if size > self._most_bytes:
            raise HTTPException(
                413,
                f"The upload is over the limit of {self._most_bytes / 10**6:g} MB. Scale the image "
                "down, or start the service with a larger --max-upload.",
            )

    async def _hold(self, key: int, size: int) -> None:
        def has_room() -> bool:
            fits = sum(self._held.values()) + size <= _LARGEST_UPLOADS_HELD * self._most_bytes
            return fits or key == next(iter(self._held))

        async with self._freed:
            await self._freed.wait_for(has_room)
            self._held[key] += size


async def _next_piece(stream: AsyncIterator[bytes], seconds: float) -> bytes:
    try:
        async with asyncio.timeout(seconds):
            return await anext(stream, b"")
    except TimeoutError:
        raise HTTPException(408, "The upload stalled. Send it again.", _CLOSE) from None
    except ClientDisconnect:
        raise HTTPException(400, "The upload was broken off.") from None


async def _only_file(parser: MultiPartParser) -> bytes:
    try:
        form = await parser.parse()
    except (MultiPartException, ValueError) as error:
        raise HTTPException(400, f"The form is malformed: {error}") from error
    try:
        sent = [value for _, value in form.multi_items() if isinstance(value, UploadFile)]
        if len(sent) != 1:
            raise HTTPException(400, f"The form has {len(sent)} files. Send one in each request.")
        return await sent[0].read()
    finally:
        await form.close()
