from contextlib import suppress
from typing import Annotated

import typer

from unseen.cli.flags import Device, MaxError, ModelFolder


def serve(
    model: ModelFolder,
    port: Annotated[int, typer.Option(help="0 takes any that is free.")] = 8000,
    host: Annotated[
        str, typer.Option(help="The address to listen on. 0.0.0.0 lets other machines in.")
    ] = "127.0.0.1",
    max_upload: Annotated[
        float, typer.Option(metavar="MB", help="The largest upload that is taken.")
    ] = 32,
    max_error: MaxError = None,
    allow_host: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="A name that clients use, such as a proxy's. Repeatable."
        ),
    ] = None,
    device: Device = "auto",
) -> None:
    """Answer over HTTP, with a page for trying images."""
    import unseen

    service = unseen.serve(
        model,
        host=host,
        port=port,
        max_upload=max_upload,
        max_error=max_error,
        allow_host=allow_host,
        device=device,
    )
    with service, suppress(KeyboardInterrupt):  # the usual way to end it
        print(f"Serving at {service.url}", flush=True)
        service.wait()
