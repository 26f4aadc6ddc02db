"""The command line. Its modules import torch only inside a command, so that help is instant."""

import sys

_STOPPED_BY_CTRL_C = 130


def main(arguments: list[str] | None = None) -> None:
    try:
        from unseen.cli.app import run

        run(arguments)
    except KeyboardInterrupt:  # before a command began, so there is nothing to say
        sys.exit(_STOPPED_BY_CTRL_C)
