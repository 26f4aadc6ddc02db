"""The user's own code: plug-in files, and the backbones and augmentations that it registers."""

import hashlib
import importlib.util
import os
import re
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any, TypeVar

import cloudpickle

from unseen.support.errors import UserError

F = TypeVar("F", bound=Callable[..., Any])
_MODULE_PREFIX = "unseen_plugin_"


@dataclass(frozen=True)
class OwnBackbone:
    make: Callable[[], Any]
    pretrained: bool


backbones: dict[str, OwnBackbone] = {}
augmentations: dict[str, Callable[[Any], Any]] = {}
loaded_files: list[str] = []


def register_backbone(name: str, *, pretrained: bool = False) -> Callable[[F], F]:
    """Make `name` a backbone. Decorate an `nn.Module` class, or a function that returns a module.

    It is called without arguments. The module takes N×3×S×S images in 0-1. It gives N×D features,
    or feature maps, which are then averaged.

    Args:
        name: What to give as `backbone`.
        pretrained: Whether the module comes with the same weights every time.

    Example:
        >>> @register_backbone("one-layer")
        ... def one_layer():
        ...     return nn.Sequential(nn.Conv2d(3, 32, 3), nn.ReLU())
    """

    def decorate(make: F) -> F:
        backbones[name] = OwnBackbone(make, pretrained)
        return make

    _checked(name, "backbone")
    return decorate


def register_augmentation(name: str) -> Callable[[F], F]:
    """Make `name` an augmentation. Decorate a function from one C×S×S image in 0-1 to another.

    Draw from torch's global generator, as torchvision's transforms do: it is seeded for each image.

    Args:
        name: What to give as the setting `augment`.

    Example:
        >>> @register_augmentation("dim")
        ... def dim(image):
        ...     return image * torch.rand(())
    """

    def decorate(transform: F) -> F:
        augmentations[name] = transform
        return transform

    if _checked(name, "augmentation").lower() in ("none", "shift", "standard", "strong"):
        raise UserError(f"The augmentation {name!r} is built in. Choose another name.")
    return decorate


def load_plugin(file: str | os.PathLike[str]) -> None:
    """Run a Python file that registers methods, backbones or augmentations, as `--plugin` does.

    Args:
        file: Its path. It may import the files beside it.

    Example:
        >>> load_plugin("examples/new_method.py")
    """
    path = Path(file).expanduser().absolute()
    if not path.is_file():
        raise UserError(f"There is no plug-in file {path}.")
    name = _MODULE_PREFIX + hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:12]
    loader = SourceFileLoader(name, str(path))
    spec = importlib.util.spec_from_loader(name, loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    try:
        # Not from cached bytecode, which misses an edit that keeps the size within one second.
        exec(loader.source_to_code(path.read_bytes(), path), vars(module))
    except Exception as error:
        lines = [
            f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)
        ]
        where = f" at line {lines[-1]}" if lines else ""
        raise UserError(f"{path} failed{where}: {type(error).__name__}: {error}") from error
    # Workers then get the code that was loaded, whatever becomes of the file.
    cloudpickle.register_pickle_by_value(module)
    if str(path) not in loaded_files:
        loaded_files.append(str(path))


def missing(kind: str, name: str, register: str) -> UserError:
    return UserError(
        f"This model needs your own {kind}, {name}. Give its file with --plugin FILE.py, or call "
        f"{register} before loading the model."
    )


def is_from_plugin(defined: type) -> bool:
    return defined.__module__.startswith(_MODULE_PREFIX)


def _checked(name: object, kind: str) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w-]*", name):
        raise UserError(
            f'Name the {kind} with letters, digits, "-" and "_": @register_{kind}("my-name").'
        )
    return name
