"""What all views share."""

import copy
from pathlib import Path
from typing import Any, ClassVar

from unseen.encoders.frozen import FrozenEncoder
from unseen.support.files import fingerprint

VIEW = "view"


class View(FrozenEncoder):
    """A backbone that is shown pictures in another way. Models store `name` and `options`."""

    name: ClassVar[str]

    def __init__(self, backbone: FrozenEncoder, **options: Any) -> None:
        self.backbone, self.options = backbone, options
        self.key = fingerprint(self.name, options, backbone.key)
        self.image_size, self.pretrained = backbone.image_size, backbone.pretrained
        self.parts, self.batch = backbone.parts, backbone.batch
        self.device = getattr(backbone, "device", "cpu")

    @property
    def cache_key(self) -> str:
        return fingerprint(self.key, self.backbone.cache_key)

    def reading_from(self, folder: Path) -> "View":
        moved = copy.copy(self)
        moved.backbone = self.backbone.reading_from(folder)
        return moved

    def save(self, folder: Path) -> dict[str, Any]:
        backbone = self.backbone.save(folder)
        return {"kind": VIEW, "name": self.name, "options": self.options, "backbone": backbone}
