"""A hash of what a user's class or function does, so that editing it is noticed.

It follows the names that the code uses into the user's other functions, classes and constants,
and stops at libraries. It reads bytecode, which is what runs, so comments and layout play no part.
"""

import dis
import hashlib
import inspect
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from unseen.support.files import fingerprint

_LIBRARY_FOLDERS = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_NOT_CODE = ("Options", "paper", "_abc_impl")
_first_seen: dict[int, tuple[object, list[Any]]] = {}


def code_hash(thing: object, *, weights: bool = True) -> str:
    is_definition = isinstance(thing, type | FunctionType)
    package = str(thing.__module__).partition(".")[0] if is_definition else None
    return fingerprint(list(_Walk(package, weights).parts(thing)))[:16]


class _Walk:
    def __init__(self, package: str | None, weights: bool) -> None:
        self._package, self._weights = package, weights
        self._seen: dict[int, object] = {}

    def parts(self, thing: Any) -> Iterator[str]:
        if isinstance(thing, str | bytes | int | float | complex | None):
            yield repr(thing)
        elif isinstance(thing, tuple):
            for item in thing:
                yield from self.parts(item)
        elif isinstance(thing, set | frozenset):
            yield from sorted(part for item in thing for part in self.parts(item))
        elif id(thing) not in self._seen:
            self._seen[id(thing)] = thing
            yield str(getattr(thing, "__qualname__", type(thing).__qualname__))
            yield from self.parts(tuple(self._contents(thing)))

    def _contents(self, thing: Any) -> list[Any]:
        if isinstance(thing, dict | list):
            # As it was at first: a list that collects results must not look like an edit.
            items = thing.items() if isinstance(thing, dict) else thing
            return _first_seen.setdefault(id(thing), (thing, list(items)))[1]
        if isinstance(thing, staticmethod | classmethod) or inspect.ismethod(thing):
            return [thing.__func__]
        if isinstance(thing, property):
            return [thing.fget]
        if isinstance(thing, partial):
            return [thing.func, thing.args, thing.keywords]
        if isinstance(thing, CodeType):
            return [thing.co_code, thing.co_names, thing.co_consts]
        if isinstance(thing, FunctionType):
            return self._of_function(inspect.unwrap(thing))
        if isinstance(thing, type):
            owned = [base for base in thing.__mro__ if self._is_own(base.__module__)]
            members = [item for base in owned for item in sorted(vars(base).items())]
            return [(name, value) for name, value in members if _is_code(name, value)]
        if isinstance(thing, Tensor):
            thing = thing.detach().cpu().flatten().contiguous().view(torch.uint8).numpy()
        if isinstance(thing, np.ndarray):
            return [hashlib.sha256(thing.tobytes()).hexdigest()] if self._weights else []
        if isinstance(thing, nn.Module):
            plain = [item for item in vars(thing).items() if item[0][0] != "_"]
            tensors = [*thing.parameters(recurse=False), *thing.buffers(recurse=False)]
            return [type(thing), *plain, *thing.children(), *tensors]
        if isinstance(thing, Enum):
            return [thing.name]
        if isinstance(thing, ModuleType) or not (
            callable(thing) or self._is_own(type(thing).__module__)
        ):
            return []
        return [type(thing), *vars(thing).items()] if hasattr(thing, "__dict__") else []

    def _of_function(self, function: Any) -> list[Any]:
        if not isinstance(function, FunctionType) or not self._is_own(function.__module__):
            return []
        steps = list(_instructions(function.__code__))
        counters = {step.argval for step in steps if step.opname in ("STORE_GLOBAL", "STORE_DEREF")}
        names = [step.argval for step in steps if isinstance(step.argval, str)]
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        scope = dict(function.__globals__)
        for name, cell in cells:
            with suppress(ValueError):  # a variable that has no value yet
                scope[name] = cell.cell_contents
        used = [scope[name] for name in names if name in scope and name not in counters]
        for module in [each for each in used if isinstance(each, ModuleType)]:
            if self._is_own(module.__name__):
                used += [vars(module)[name] for name in names if name in vars(module)]
        return [function.__code__, function.__defaults__, function.__kwdefaults__, *used]

    def _is_own(self, module: str) -> bool:
        package = str(module).partition(".")[0]
        if package == "unseen" or package in sys.stdlib_module_names:
            return False
        file = getattr(sys.modules.get(module), "__file__", None) or ""
        return package == self._package or not file.startswith(_LIBRARY_FOLDERS)


def _is_code(name: str, value: object) -> bool:
    """Options are recorded by value, and Python's own entries include line numbers."""
    return name not in _NOT_CODE and (not name.startswith("__") or isinstance(value, FunctionType))


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    for step in dis.get_instructions(code):
        if step.opname.endswith(("GLOBAL", "DEREF", "ATTR", "METHOD")):
            yield step
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _instructions(inner)
