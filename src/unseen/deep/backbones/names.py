"""What the text after --backbone names: one network or several, and each one's family."""

from importlib import import_module

from unseen.deep.backbones.families import FAMILIES, Found
from unseen.deep.backbones.hub import Repository, is_model_folder
from unseen.support import plugins
from unseen.support.errors import UserError

SMALL_CNN = "small-cnn"
RANDOM = "random"
_WEIGHTS_SUFFIXES = (".safetensors", ".pt", ".pth", ".bin", ".ckpt")


def split_names(text: str) -> list[str]:
    """The backbones of `A+B`. A model's folder may have a + in its path."""
    pieces, names = text.split("+"), []
    while pieces:
        folders = (n for n in range(len(pieces), 1, -1) if is_model_folder("+".join(pieces[:n])))
        count = next(folders, 1)
        names.append("+".join(pieces[:count]))
        del pieces[:count]
    if len(names) > 1:
        names = [name.strip() for name in names]
        if not all(names) or len(set(names)) < len(names):
            raise UserError(f"{text!r} needs a different backbone on each side of every +.")
    return names


def starts_pretrained(name: str, weights: str | None) -> bool:
    if own := plugins.backbones.get(name):
        if own.pretrained and weights == RANDOM:
            raise UserError(f"{name} brings its own weights, so weights={RANDOM} would be untrue.")
        return own.pretrained or weights not in (None, RANDOM)
    return weights != RANDOM and (name != SMALL_CNN or weights is not None)


def recognize(repository: Repository, image_size: int) -> Found:
    """The description that the first family to know this name gives."""
    name, path = repository.name, repository.path
    if name not in (SMALL_CNN, *plugins.backbones) and not repository.is_folder:
        if path.is_file() or name.endswith(_WEIGHTS_SUFFIXES):
            raise UserError(
                f"A weights file does not say which network it is for. Name both, as in: "
                f"--backbone resnet50 --set weights={name}"
            )
        if not name.strip() or name[0] in ".~" or path.is_absolute() or "/" in repository.owner:
            raise UserError(
                f"{repository.given!r} is not a model's folder, which would hold a config.json."
            )
    for family in FAMILIES:
        if found := import_module(FAMILIES[family]).recognize(repository, image_size):
            return {"family": family, **found[0]}, found[1]
    raise UserError(
        f"{name} has no config.json of timm or transformers. "
        "Name the architecture in --backbone, and its file in --set weights=FILE."
    )
