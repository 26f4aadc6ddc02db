"""`adapted.json`: a run's scores after it was adapted to a held-out site, which saw that site."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict

from unseen.support.files import write_json
from unseen.support.records import read_validated

FORMAT = 2
"""It also rises when `adapt` changes, so that a new rehearsal keeps no earlier score."""
ADAPTED = "adapted.json"


class Draws(BaseModel):
    """By metric, a score for each draw of the images to give. Both are on the other images."""

    model_config = ConfigDict(frozen=True)

    before: dict[str, list[float]]
    after: dict[str, list[float]]
    one_group: bool
    """Whether the site is one group, which the given and the scored images then share."""


class AdaptedScores(BaseModel):
    format: int = FORMAT
    sites: dict[str, dict[int, Draws | None]] = {}
    """By the number of labels, where 0 is unlabelled images. None if the site is too small."""

    @classmethod
    def load(cls, folder: Path) -> "AdaptedScores":
        path = folder / ADAPTED
        return read_validated(path, cls, FORMAT) if path.exists() else cls()

    def save(self, folder: Path) -> None:
        write_json(folder / ADAPTED, self.model_dump(mode="json"))
