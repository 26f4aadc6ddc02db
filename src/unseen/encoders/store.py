"""Opening the encoder that `FrozenEncoder.save` put in a model's folder, without PyTorch."""

from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from unseen.encoders.frozen import SIDE_BY_SIDE, FrozenEncoder, side_by_side
from unseen.encoders.graph import GRAPH, GraphEncoder, StoredGraph
from unseen.support.array_files import DamagedFile


def load_encoder(folder: Path, description: dict[str, Any]) -> FrozenEncoder | None:
    """The encoder, checked for damage and on its test image. None if it needs PyTorch."""
    described = members_of(description)
    if any(member["kind"] != GRAPH for member in described):
        return None
    members = [graph_in(folder, member) for member in described]
    for member in members:
        member.check()
    return side_by_side(members)


def members_of(description: dict[str, Any]) -> list[dict[str, Any]]:
    return description["members"] if description["kind"] == SIDE_BY_SIDE else [description]


def graph_in(folder: Path, description: dict[str, Any]) -> GraphEncoder:
    try:
        return GraphEncoder(folder, TypeAdapter(StoredGraph).validate_python(description))
    except ValidationError as error:
        raise DamagedFile(
            f"The description of the encoder in {folder} is damaged. "
            "Restore the folder from a copy, or train again."
        ) from error
