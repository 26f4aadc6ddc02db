"""Opening the encoder that `FrozenEncoder.save` put in a model's folder, without PyTorch."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from unseen.encoders.frozen import SIDE_BY_SIDE, FrozenEncoder, side_by_side
from unseen.encoders.graph import GRAPH, GraphEncoder, StoredGraph
from unseen.encoders.views.tiles import Tiles
from unseen.encoders.views.view import VIEW
from unseen.encoders.views.whole import Whole
from unseen.support.array_files import DamagedFile
from unseen.support.errors import UserError

Description = dict[str, Any]
_VIEWS = {view.name: view for view in (Whole, Tiles)}


def load_encoder(folder: Path, description: Description) -> FrozenEncoder | None:
    """The encoder, checked for damage and on its test image. None if it needs PyTorch."""
    if any(backbone["kind"] != GRAPH for backbone in backbones_in(description)):
        return None
    return encoder_from(description, lambda backbone: graph_in(folder, backbone).checked())


def encoder_from(
    description: Description, backbone: Callable[[Description], FrozenEncoder]
) -> FrozenEncoder:
    """What `save` described, given a way to open each of its backbones."""
    if description["kind"] == SIDE_BY_SIDE:
        return side_by_side([encoder_from(each, backbone) for each in description["members"]])
    if description["kind"] == VIEW:
        if description["name"] not in _VIEWS:
            raise UserError("This model has a view from a later release. Upgrade unseen.")
        shown = backbone(description["backbone"])
        return _VIEWS[description["name"]](shown, **description["options"])
    return backbone(description)


def backbones_in(description: Description) -> list[Description]:
    members = description["members"] if description["kind"] == SIDE_BY_SIDE else [description]
    return [member["backbone"] if member["kind"] == VIEW else member for member in members]


def graph_in(folder: Path, description: dict[str, Any]) -> GraphEncoder:
    try:
        return GraphEncoder(folder, TypeAdapter(StoredGraph).validate_python(description))
    except ValidationError as error:
        raise DamagedFile(
            f"The description of the encoder in {folder} is damaged. "
            "Restore the folder from a copy, or train again."
        ) from error
