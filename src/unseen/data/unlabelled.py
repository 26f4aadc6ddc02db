"""Images that need no labels, as `predict` takes them: files, folders, archives and tables."""

import os
from collections.abc import Iterable
from pathlib import Path

from unseen.data.dataset import Problem
from unseen.data.readers.archives import is_archive, unpacked
from unseen.data.readers.image_files import is_document, is_image, walk
from unseen.data.readers.listing import Listing, joined
from unseen.data.readers.tables.read import TABLE_SUFFIXES, list_unlabelled, read_table
from unseen.data.readers.tables.table import Columns
from unseen.support.errors import UserError, listing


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
    if path.is_file() and path.suffix.lower() in TABLE_SUFFIXES:
        return list_unlabelled(
            read_table(path, columns), columns, path.absolute().parent, image_root
        )
    if path.is_file() and is_archive(path):
        path = unpacked(path.absolute())
    if not path.is_dir():
        return Listing(path.name, [str(path)])
    found, others = Listing(path.name), []
    for _, files in walk(path):
        for file in files:
            if is_image(file):
                found.paths.append(file)
            elif not is_document(Path(file).name):
                others.append(file)
    if others:
        message = f"{len(others)} files are of no known image type: {listing(others, 3)}."
        found.problems.append(Problem("not_image", others[0], message))
    return found
