"""Failures that a user can mend, and the wording they share."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

# What `pip install ./runtime` leaves out, by the name that is imported.
_ONLY_IN_FULL_INSTALL = {"torch", "torchvision", "timm", "transformers", "tokenizers", "sklearn"}
_ONLY_IN_FULL_INSTALL |= {"huggingface_hub", "gdown", "mlxtend", "onnxscript", "requests"}
_RUNTIME_EXTRAS = ("dicom", "heic", "parquet", "ray", "slurm")


class UnseenError(Exception):
    """A failure whose message gives the cause and the way out, so it needs no traceback."""

    exit_status = 1


class UserError(UnseenError, ValueError):
    """A mistake in the data, the flags or the settings."""

    exit_status = 2


class Unsuitable(UserError):
    """A method that cannot work with this data or preset."""


class NewerFormat(UserError):
    """A sound file from a later release, which must never be taken for damaged."""


class Interrupted(KeyboardInterrupt):
    """Work stopped on a signal, after saving what it needs to continue."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.exit_status = 128 + signal_number


def unknown_name(kind: str, name: str, known: Iterable[str]) -> UserError:
    """The error for a name that is not among `known`, with the nearest one that is."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    nearest = difflib.get_close_matches(name.casefold(), by_folded, n=1, cutoff=0.5)
    hint = f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""
    return UserError(f"Unknown {kind} {name!r}.{hint} Known: {listing(by_folded.values(), 50)}.")


def listing(items: Iterable[object], most: int = 5) -> str:
    """The first few items, and how many more there are."""
    names = [str(item) for item in items]
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return (", ".join(names[:most]) or "none") + more


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise _missing_extra(module, extra, purpose) from error


def _missing_extra(module: str, extra: str, purpose: str) -> UserError:
    project = "./runtime" if extra in _RUNTIME_EXTRAS and not find_spec("torch") else "."
    return UserError(
        f"{purpose} needs the {extra!r} extra, and {module} is not installed. "
        f'In the checkout of unseen, run: pip install "{project}[{extra}]"'
    )


@contextmanager
def needs_torch(purpose: str) -> Iterator[None]:
    """Say what to install if the block imports something that the runtime install lacks."""
    try:
        yield
    except ModuleNotFoundError as error:
        missing = (error.name or "").partition(".")[0]
        if missing == "pyarrow":
            raise _missing_extra(missing, "parquet", "Reading Parquet") from error
        if missing not in _ONLY_IN_FULL_INSTALL:
            raise
        raise UserError(
            f"{purpose} needs the full install of unseen, with PyTorch, and {missing} is not "
            "installed. In the checkout of unseen, run: pip install ."
        ) from error
