"""Spawrious (Lynch et al., 2023): dogs whose backgrounds predict the breed, until the test."""

from pathlib import Path

from unseen.data.readers.image_files import is_image
from unseen.data.readers.listing import Listing
from unseen.support.errors import UserError

_BREEDS = ("bulldog", "dachshund", "labrador", "corgi")
_PER_FOLDER = 3168
_CORRELATED = (0.97, 0.87)
"""One to one: the share of a breed's images that have its own background, in each source."""

# Each breed's background in the sources and in the test, and the one that all breeds share.
_BACKGROUNDS = {
    "o2o-easy": ("desert jungle dirt snow", "dirt snow desert jungle", "beach"),
    "o2o-medium": ("mountain beach dirt jungle", "jungle dirt beach snow", "desert"),
    "o2o-hard": ("jungle mountain snow desert", "mountain snow desert jungle", "beach"),
    "m2m-easy": ("desert mountain dirt jungle", "dirt jungle mountain desert", None),
    "m2m-medium": ("beach snow mountain desert", "desert mountain beach snow", None),
    "m2m-hard": ("dirt jungle snow beach", "snow beach dirt jungle", None),
}


def spawrious(folder: Path, name: str) -> Listing:
    """From `folder/COPY/BACKGROUND/BREED/image`."""
    trained, tested, shared = _BACKGROUNDS[name.removeprefix("spawrious-")]
    found = Listing(name)

    def add(domain: str, copy: int, background: str, breed: str, most: int | None = None) -> None:
        place = folder / str(copy) / background / breed
        if not place.is_dir():
            raise UserError(f"{name} needs the folder {place}, which is not there.")
        files = sorted(str(file) for file in place.iterdir() if not file.name.startswith("."))
        for file in list(filter(is_image, files))[:most]:
            found.add(file, breed, domain)

    for group, share in enumerate(_CORRELATED):
        source = f"{group + 1}_SC_group_{group + 1}"
        for position, breed in enumerate(_BREEDS):
            if shared:
                own = int(share * _PER_FOLDER)
                add(source, group, trained.split()[position], breed, own)
                add(source, group, shared, breed, _PER_FOLDER - own)
                add("0_Test", group, tested.split()[position], breed)
            else:  # in the second source, neighbouring breeds swap backgrounds
                add(source, 0, trained.split()[position ^ group], breed, _PER_FOLDER)
                add("0_Test", 0, tested.split()[position ^ group], breed)
    return found
