"""The command line. Its modules import torch only inside a command, so that help is instant."""

import os
import sys

_STOPPED_BY_CTRL_C = 130
_SPINS_BEFORE_SLEEP = {"GOMP_SPINCOUNT": "5000", "KMP_BLOCKTIME": "0"}
"""By default, OpenMP's idle threads spin for milliseconds, on cores that another command needs."""


def main(arguments: list[str] | None = None) -> None:
    if "OMP_WAIT_POLICY" not in os.environ:  # OpenMP reads these once, when torch is imported
        for name, value in _SPINS_BEFORE_SLEEP.items():
            os.environ.setdefault(name, value)
    try:
        from unseen.cli.app import run

        run(arguments)
    except KeyboardInterrupt:  # before a command began, so there is nothing to say
        sys.exit(_STOPPED_BY_CTRL_C)
