"""Images that need no labels, as `predict` takes them: files, tables, or objects in memory."""

import os
from collections.abc import Iterable, Sized
from dataclasses import replace
from pathlib import Path
from typing import Any

from PIL import Image

from unseen.data.dataset import Dataset
from unseen.data.from_listing import build
from unseen.data.images.decode import contents_of
from unseen.data.images.sequences import MemoryImages
from unseen.data.readers.archives import is_archive, unpacked
from unseen.data.readers.contents import read_contents
from unseen.data.readers.listing import ONE_DOMAIN, Listing, joined
from unseen.data.readers.tables.find_files import Places
from unseen.data.readers.tables.frames import object_table
from unseen.data.readers.tables.read import list_unlabelled, read_table
from unseen.data.readers.tables.table import Columns
from unseen.data.readers.text import is_table
from unseen.support.errors import UserError, listing


def images_in(
    given: Any,
    *,
    path_column: str | None = None,
    image_root: str | os.PathLike[str] | None = None,
    encoding: str | None = None,
    **flags: Any,
) -> Listing:
    """One image or many, in their order: what `list_images` or `as_image` takes, or a table."""
    if isinstance(given, Listing):
        return given
    if isinstance(given, Dataset):
        return Listing(given.name, list(given.typed_paths or given.paths), images=given.images)
    items = _indexable(given)
    if not len(items):
        return Listing("images")
    first = None if hasattr(items, "iloc") else items[0]
    if not is_one_image(first) and (table := object_table(items)):
        root = Path(image_root).expanduser().absolute() if image_root else None
        return list_unlabelled(table, Columns(path_column), Places(Path.cwd(), root))
    if _is_path(first) and all(map(_is_path, items)):
        return list_images(items, path_column=path_column, image_root=image_root, encoding=encoding)
    paths = [f"image {row}" for row in range(len(items))]
    if isinstance(items, list | tuple):
        paths = [
            os.fspath(x) if _is_path(x) else name for x, name in zip(items, paths, strict=True)
        ]
        items = [contents_of(x) if hasattr(x, "read") else x for x in items]  # a pipe reads once
    return Listing("images", paths, images=MemoryImages(items, 0 if type(first) is tuple else None))


def is_one_image(given: Any) -> bool:
    """Going through one image as if it were several would label each of its rows."""
    if hasattr(given, "ndim") and not hasattr(given, "iloc"):
        shape = given.shape
        return len(shape) == 2 or (len(shape) == 3 and (shape[2] <= 4 or shape[0] == 3))
    if isinstance(given, dict):
        return given.keys() == {"bytes", "path"}
    kinds = str | bytes | bytearray | memoryview | os.PathLike | Image.Image
    return isinstance(given, kinds) or (hasattr(given, "read") and not hasattr(given, "iloc"))


def as_dataset(images: Listing, skip_bad: bool = False) -> Dataset:
    """The images in their order and under one label, so that the caches can know them."""
    alike = [ONE_DOMAIN] * len(images.paths)
    listed = replace(images, labels=alike, domains=alike, keeps_order=True)
    survey = build(listed, images.paths[0], skip_bad)
    if survey.bad_rows and not skip_bad:
        raise UserError(f"Cannot read {survey.bad_rows[0].message}")
    return survey.data


def _indexable(given: Any) -> Any:
    if is_one_image(given):
        return [given]
    if hasattr(given, "iloc"):  # a Series is indexed by its labels, not by position
        return given if given.ndim == 2 else given.tolist()
    if isinstance(given, Sized) and hasattr(given, "__getitem__") and not isinstance(given, dict):
        return given
    if isinstance(given, dict) or not isinstance(given, Iterable):
        raise UserError(
            f"Cannot read images from a {type(given).__name__}. Give paths, bytes, open files, "
            "PIL images, arrays or a DataFrame."
        )
    return list(given)


def _is_path(item: object) -> bool:
    return isinstance(item, str | os.PathLike)


def list_images(
    paths: Iterable[str | os.PathLike[str]],
    *,
    path_column: str | None = None,
    image_root: str | os.PathLike[str] | None = None,
    encoding: str | None = None,
) -> Listing:
    """In the order given. A file that is named is listed even if it is missing or no image."""
    sources = [Path(path) for path in paths]
    if not any(path.exists() for path in sources):
        raise UserError(f"There is no file or folder {listing(sources)}. Check the path.")
    columns = Columns(path_column, encoding=encoding)
    root = Path(image_root).expanduser().absolute() if image_root else None
    found = joined("images", [_list_source(path, columns, root) for path in sources])
    if not found.paths:
        why = "".join(f" {problem.message}" for problem in found.problems)
        raise UserError(
            f"There are no images in {listing(sources)}.{why} Give image files, folders or a table."
        )
    return found


def _list_source(path: Path, columns: Columns, image_root: Path | None) -> Listing:
    if path.is_file() and is_table(path):
        places = Places(path.absolute().parent, image_root, table=path)
        return list_unlabelled(read_table(path, columns), columns, places)
    if path.is_file() and is_archive(path):
        path = unpacked(path.absolute())
    if not path.is_dir():
        return Listing(path.name, [str(path)])
    contents = read_contents(path)
    return Listing(path.name, contents.files, problems=contents.account())
