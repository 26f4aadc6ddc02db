"""What the text after --backbone says, as far as that can be told without PyTorch."""

from pathlib import Path

from unseen.support import plugins
from unseen.support.errors import UserError

SMALL_CNN = "small-cnn"
RANDOM = "random"
SIGLIP, DINO = "google/siglip2-base-patch16-224", "facebook/dinov2-small"
PINNED = {
    SIGLIP: "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
    DINO: "ed25f3a31f01632728cabb09d1542f84ab7b0056",
}
"""The commits that the default backbones' names stand for, whatever the hub gets later."""


def is_model_folder(name: str) -> bool:
    return (Path(name).expanduser() / "config.json").is_file()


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
