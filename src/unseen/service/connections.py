"""Whom the service answers, and how long it waits for a request."""

import asyncio
import ipaddress
from collections.abc import Collection
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from unseen.service import uploads


@dataclass(frozen=True)
class KnownHostsOnly:
    """Refuses requests that name, or come from a page of, any host but this machine and `names`.

    Otherwise any web page that the user opens could use the model, and could read the answers by
    pointing its own name at 127.0.0.1 (DNS rebinding).
    """

    app: ASGIApp
    names: Collection[str]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(raw=scope.get("headers", []))
        addresses = [*(f"//{host}" for host in headers.getlist("host")), *headers.getlist("origin")]
        if all(map(self._is_known, addresses)):
            return await self.app(scope, receive, send)
        detail = (
            "The Host or Origin header names another machine. Behind a proxy, start the service "
            "with --allow-host and the name that clients use."
        )
        await JSONResponse({"detail": detail}, 400)(scope, receive, send)

    def _is_known(self, address: str) -> bool:
        try:
            host = urlsplit(address).hostname or ""
            return host in ("localhost", *self.names) or ipaddress.ip_address(host).is_loopback
        except ValueError:
            return False


class TimedProtocol(H11Protocol):
    """Drops a connection on which no whole header arrives in time. Uvicorn would keep it."""

    _timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._expect_request()

    def on_response_complete(self) -> None:
        self._expect_request()
        super().on_response_complete()

    def _expect_request(self) -> None:
        def drop_if_none_came() -> None:
            if self.cycle is answered:
                self.transport.abort()

        answered = self.cycle
        if self._timer:
            self._timer.cancel()
        self._timer = self.loop.call_later(uploads.SECONDS_OF_SILENCE, drop_if_none_came)
