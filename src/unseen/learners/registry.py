"""Finding methods and heads by name: built in, registered by a program, or from an entry point."""

import pkgutil
import re
import sys
from collections.abc import Mapping
from functools import cache
from importlib import import_module, metadata
from typing import Any, TypeVar, get_type_hints

from unseen.learners.learner import Learner, NoOptions
from unseen.learners.options import fill_options
from unseen.support.errors import UserError, unknown_name
from unseen.support.plugins import is_from_plugin
from unseen.support.progress import log, waiting

AUTO = "auto"
ENTRY_POINTS = "unseen.methods"
_METHODS, _HEADS = "unseen.deep.methods", "unseen.linear.heads"

L = TypeVar("L", bound=type[Learner])
_registered: dict[str, type[Learner]] = {}


def register(method: L) -> L:
    """Class decorator: make a method or a head known by its `name`.

    Args:
        method: A subclass of `Method`, or a head.

    Returns:
        The same class.

    Example:
        >>> @register
        ... class SmallLogits(Method):
        ...     name = "small-logits"
        ...
        ...     def terms(self, step):
        ...         return {"logits": 0.01 * step.logits.square().mean()}
    """
    name = getattr(method, "name", "")
    if not re.fullmatch(r"[a-z][a-z0-9_-]*", name) or name == AUTO:
        raise UserError(
            f"{method.__qualname__} needs a `name` of lower-case letters, digits, '-' and '_', "
            f"other than {AUTO!r}."
        )
    # The same module may define it again, as a notebook does.
    built_in = _built_in().get(name)
    owner = _registered[name].__module__ if name in _registered else built_in
    if owner not in (None, built_in, method.__module__):
        if method.__module__ == built_in:  # imported late, for a method that builds on it
            return method
        raise UserError(f"The method name {name!r} is taken by {owner}. Choose another.")
    if built_in and owner == built_in != method.__module__:
        log.warning("%s is now your %s, not the built-in one.", name, method.__qualname__)
    if is_from_plugin(method) and (options := method.options_class()) is not NoOptions:
        # Annotations given as text cannot be resolved in a worker, which lacks the module.
        options.__annotations__ = get_type_hints(options)
    _registered[name] = method
    return method


def is_built_in(method: type[Learner]) -> bool:
    return method.__module__ == _built_in().get(method.name)


def built_in_names() -> set[str]:
    return set(_built_in())


def method_names() -> list[str]:
    """All that `--method` takes, heads included."""
    return sorted({*_built_in(), *_registered, *_entry_points(*sys.path).names})


def head_names() -> set[str]:
    return {*_modules_of(_HEADS), *(n for n, c in _registered.items() if c.is_head)}


def method_class(name: str) -> type[Learner]:
    if name not in _registered:
        for entry in _entry_points(*sys.path).select(name=name):
            if isinstance(loaded := entry.load(), type):
                register(loaded)
    if name not in _registered and (module := _built_in().get(name)):
        with waiting(f"Loading {name}"):  # the first gradient method also loads PyTorch
            import_module(module)
    if name not in _registered:
        raise unknown_name("method", name, [*method_names(), AUTO])
    return _registered[name]


def make_learner(name: str, options: Mapping[str, Any]) -> Any:
    """The method or head of this name, with options that may be text."""
    learner = method_class(name)
    return learner(fill_options(learner.options_class(), options, f"{name}."))


def split_recipe(recipe: str) -> list[str]:
    """The known method names in a recipe such as "poem+swad"."""
    if "[" in recipe:
        raise UserError(f"Only compare and train take a variant such as {recipe}. Use --set here.")
    names = [name.strip().lower() for name in recipe.split("+")]
    for name in names:
        if name == AUTO:
            raise UserError(f"{AUTO!r} is a whole recipe, and cannot be joined with '+'.")
        if method_class(name).is_head and len(names) > 1:
            raise UserError(
                f"{' and '.join(names)} cannot be combined: {name} takes no gradient step."
            )
        if names.count(name) > 1:
            raise UserError(f"{recipe!r} names {name} twice.")
    return names


def _built_in() -> dict[str, str]:
    return _modules_of(_METHODS) | _modules_of(_HEADS)


@cache
def _entry_points(*search_path: str) -> metadata.EntryPoints:
    """Finding them reads every installed package, so it is done once for each search path."""
    return metadata.entry_points(group=ENTRY_POINTS)


@cache
def _modules_of(package: str) -> dict[str, str]:
    modules = pkgutil.iter_modules(import_module(package).__path__)
    return {m.name.replace("_", "-"): f"{package}.{m.name}" for m in modules if not m.ispkg}
