"""Images that need no labels, as `predict` takes them: files, folders, archives and tables."""

import os
from collections.abc import Iterable
from pathlib import Path

from unseen.data.readers.archives import is_archive, unpacked
from unseen.data.readers.contents import read_contents
from unseen.data.readers.listing import Listing, joined
from unseen.data.readers.tables.find_files import Places
from unseen.data.readers.tables.read import list_unlabelled, read_table
from unseen.data.readers.tables.table import Columns
from unseen.data.readers.text import is_table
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
    if path.is_file() and is_table(path):
        places = Places(path.absolute().parent, image_root, table=path)
        return list_unlabelled(read_table(path, columns), columns, places)
    if path.is_file() and is_archive(path):
        path = unpacked(path.absolute())
    if not path.is_dir():
        return Listing(path.name, [str(path)])
    contents = read_contents(path)
    return Listing(path.name, contents.files, problems=contents.account())
