"""Choosing the reader for a path."""

from pathlib import Path

from unseen.data.dataset import Problem
from unseen.data.readers.archives import archive_stem, is_archive, unpacked
from unseen.data.readers.folders import NoClassFolders, list_folder
from unseen.data.readers.image_files import is_clutter
from unseen.data.readers.listing import Listing
from unseen.data.readers.tables.lists import is_split_list, read_split_lists
from unseen.data.readers.tables.read import TABLE_SUFFIXES, list_table, read_table
from unseen.data.readers.tables.table import Columns
from unseen.support.errors import UserError, listing

_SPREADSHEETS = (".csv", ".tsv", ".xlsx")


def list_path(path: Path, columns: Columns, image_root: Path | None) -> Listing:
    if path.is_dir():
        return _list_any_folder(path, path.name, columns, image_root)
    if is_archive(path):
        folder = unpacked(path)
        try:
            return _list_any_folder(folder, archive_stem(path), columns, image_root)
        except UserError as error:
            raise UserError(str(error).replace(str(folder), str(path))) from error
    if is_split_list(path, columns.encoding):
        refuse_columns(columns, f"{path} is a list of paths and class numbers")
        return read_split_lists([path], path.stem, image_root, columns.encoding)
    return list_table(read_table(path, columns), columns, path.stem, path.parent, image_root)


def refuse_columns(columns: Columns, reason: str) -> None:
    if columns.named:
        raise UserError(
            f"{reason}, so it has no column {columns.named[0]!r}. "
            "Give a table that has this column, or leave out the option."
        )


def _list_any_folder(root: Path, name: str, columns: Columns, image_root: Path | None) -> Listing:
    """Class folders come first; failing those, the lists or the one table at the top."""
    files = _top_files(root)
    tables = [file for file in files if file.suffix.lower() in TABLE_SUFFIXES]
    if columns.named and not tables:
        refuse_columns(columns, f"{root} is a folder")
    no_folders = None
    if not columns.named and image_root is None:
        try:
            found = list_folder(root, name)
        except NoClassFolders as error:
            no_folders = error
        else:
            found.problems += [_unread(t) for t in tables if t.suffix.lower() in _SPREADSHEETS]
            return found

    lists = [file for file in files if is_split_list(file, columns.encoding)]
    if lists and not columns.named:
        return read_split_lists(lists, name, image_root, columns.encoding)
    if len(tables) == 1:
        table = read_table(tables[0], columns)
        return list_table(table, columns, name, tables[0].parent, image_root)
    if tables:
        raise UserError(f"{root} holds the tables {listing(t.name for t in tables)}. Give one.")
    raise no_folders or UserError(
        f"--image-root is for tables and lists, and {root} holds none. Leave out the option."
    )


def _top_files(root: Path) -> list[Path]:
    """The files in `root`, or in the one folder that wraps everything."""
    try:
        entries = sorted(entry for entry in root.iterdir() if not is_clutter(entry.name))
        if len(entries) == 1 and entries[0].is_dir() and not entries[0].is_symlink():
            return _top_files(entries[0])
        return [entry for entry in entries if entry.is_file()]
    except OSError as error:
        raise UserError(f"Cannot list {root}: {error.strerror}. Make it readable.") from error


def _unread(table: Path) -> Problem:
    message = f"Labels come from the folders' names. To take them from {table}, give that file."
    return Problem("unread_table", str(table), message)
