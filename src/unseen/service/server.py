"""Starting and stopping the service."""

import ipaddress
import re
import socket
import threading
import time
from os import PathLike
from pathlib import Path
from typing import Self

import uvicorn
from starlette.types import ASGIApp

from unseen.api.arguments import Names, Place, model_of, names_in
from unseen.model.model import Model
from unseen.service.connections import KnownHostsOnly, TimedProtocol
from unseen.service.routes import make_app
from unseen.support.errors import UnseenError, UserError
from unseen.support.progress import log, waiting

_MOST_CONNECTIONS = 256
_SECONDS_TO_FINISH = 10


class Service:
    """Answers at `url`, in the background, until `stop` or the end of a `with` block."""

    def __init__(self, app: ASGIApp, listener: socket.socket) -> None:
        host, port = listener.getsockname()[:2]
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{port}"
        config = uvicorn.Config(
            app,
            http=TimedProtocol,
            ws="none",
            log_config=None,
            log_level="error",
            access_log=False,
            limit_concurrency=_MOST_CONNECTIONS,
            timeout_graceful_shutdown=_SECONDS_TO_FINISH,
        )
        self._server = uvicorn.Server(config)
        # A thread of its own, since a notebook's has an event loop already.
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()
        while not self._server.started:
            if not self._thread.is_alive():
                listener.close()
                raise UnseenError("The service could not start, for the reason above.")
            time.sleep(0.01)

    def wait(self) -> None:
        """Serve until Ctrl-C."""
        while self._thread.is_alive():
            time.sleep(0.2)  # a join cannot be interrupted on Windows

    def stop(self) -> None:
        """Finish the requests that have begun, and free the port."""
        self._server.should_exit = True
        self._thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.stop()

    def __repr__(self) -> str:
        return f"Service({self.url})"


def serve(
    model: Model | Place,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    max_upload: float = 32,
    max_error: float | None = None,
    allow_host: Names | None = None,
    device: str | None = None,
) -> Service:
    """Start answering `POST /predict` in the background, and return at once.

    Args:
        model: A model, or its folder.
        host: The address to listen on. `0.0.0.0` lets other machines in.
        port: The port to listen on. 0 takes any that is free.
        max_upload: The largest upload, in megabytes.
        max_error: The error rate allowed among the answers that are not referred.
        allow_host: Names that clients may use for the service, such as that of a proxy.
        device: Where a trained network runs.

    Returns:
        The running service, with its `url`. A script then calls `wait()`.

    Example:
        >>> with serve("model", port=0) as service:
        ...     requests.post(f"{service.url}/predict", open("scan.png", "rb")).json()
    """
    if not 0 < max_upload < float("inf"):
        raise UserError(f"--max-upload is in megabytes, such as 32, and cannot be {max_upload}.")
    allowed = [_host_name(name) for name in names_in(allow_host)]
    name = Path(model).resolve().name if isinstance(model, str | PathLike) else "Image classifier"
    with waiting("Loading the model"):
        loaded = model_of(model, device).with_max_error(max_error)
        app: ASGIApp = make_app(loaded, name, int(max_upload * 10**6))
    listener = _listen(host, port)
    address = listener.getsockname()[0]
    warn_if_exposed(address)
    if allowed or ipaddress.ip_address(address).is_loopback:
        app = KnownHostsOnly(app, [host.lower(), *allowed])
    loaded.about.log_verdict()
    if loaded.uses_other_images:
        log.warning(
            "This model reads its whole batch, and the service shows it each image alone. "
            "It was scored on batches of one site, which `unseen predict` gives it."
        )
    return Service(app, listener)


def _host_name(given: str) -> str:
    if not re.fullmatch(r"[\w.-]+", given):
        raise UserError(f"--allow-host takes a name such as scans.example.org, not {given!r}.")
    return given.lower()


def warn_if_exposed(address: str) -> None:
    if not ipaddress.ip_address(address).is_loopback:
        log.warning(
            "Listening on %s: anyone who can reach this machine can use the model, and images "
            "travel unencrypted. Put a proxy with a login and TLS before it.",
            address,
        )


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        cause = str(getattr(error, "strerror", error)).split(" (while")[0].rstrip(".")
        raise UserError(
            f"Cannot listen on {host}, port {port}: {cause}. Choose another --port or --host."
        ) from error
    # Or each answer on a kept connection waits 40 ms for the acknowledgement of its header.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
