"""Starting and stopping the service."""

import ipaddress
import socket
import threading
import time
from typing import Any, Self

from unseen.api.arguments import Place, model_of
from unseen.model.model import Model
from unseen.support.errors import UnseenError, UserError, import_extra
from unseen.support.progress import log

_MOST_CONNECTIONS = 256
_SECONDS_TO_FINISH = 10


class Service:
    """Answers at `url`, in the background, until `stop` or the end of a `with` block."""

    def __init__(self, app: Any, listener: socket.socket) -> None:
        import uvicorn

        host, port = listener.getsockname()[:2]
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{port}"
        config = uvicorn.Config(
            app,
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
    device: str | None = None,
) -> Service:
    """Start answering `POST /predict`, and return at once. A script then calls `wait()`.

    `max_upload` is in megabytes. Port 0 takes any that is free.
    """
    for module in ("fastapi", "uvicorn", "python_multipart"):
        import_extra(module, "serve", "Serving")
    from unseen.service.routes import make_app

    if not 0 < max_upload < float("inf"):
        raise UserError(f"--max-upload is in megabytes, such as 32, and cannot be {max_upload}.")
    loaded = model_of(model, device)
    app = make_app(loaded, int(max_upload * 10**6))
    listener = _listen(host, port)
    warn_if_exposed(listener.getsockname()[0])
    if loaded.network.uses_other_images:
        log.warning(
            "This model reads its whole batch, and the service shows it each image alone. "
            "It was scored on batches of one site, which `unseen predict` gives it."
        )
    return Service(app, listener)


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
