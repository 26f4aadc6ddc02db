"""What the text after --backbone names: the family of a network."""

from importlib import import_module

from unseen.deep.backbones.families import FAMILIES, Found
from unseen.deep.backbones.hub import Repository
from unseen.learners.backbone_names import SMALL_CNN
from unseen.support import plugins
from unseen.support.errors import UserError

_WEIGHTS_SUFFIXES = (".safetensors", ".pt", ".pth", ".bin", ".ckpt")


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
