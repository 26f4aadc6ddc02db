"""Choosing the reader for a path, and for a folder, between its names and its label files."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from unseen.data.benchmarks.catalogue import recognise
from unseen.data.dataset import left_out
from unseen.data.images.sequences import MISSING, file_stamp
from unseen.data.names import name_key
from unseen.data.options import DataOptions
from unseen.data.readers.archives import archive_stem, is_archive, unpacked
from unseen.data.readers.contents import Contents, read_contents
from unseen.data.readers.folder_names import is_level_name, is_split_name, splits_of
from unseen.data.readers.folders import NoClassFolders, list_tree, with_levels
from unseen.data.readers.label_files import (
    LabelFiles,
    holds_labels,
    is_convincing,
    read_label_files,
    sidecar_notice,
)
from unseen.data.readers.listing import ONE_DOMAIN, Listing, joined
from unseen.data.readers.tables.find_files import Places
from unseen.data.readers.tables.lists import is_split_list, read_split_lists
from unseen.data.readers.tables.read import list_table, read_table
from unseen.data.readers.tables.table import NoLabels
from unseen.data.readers.test_lists import mark_listed, read_test_lists
from unseen.data.readers.text import is_table
from unseen.support.errors import UserError, listing

_OR_FOLDERS = "If the folders' names are the labels, add --labels-from folders."


def list_paths(paths: Sequence[Path], options: DataOptions) -> Listing:
    """Of several, each that names no domain is one itself, unless they are splits."""
    if len(paths) == 1:
        return _list_path(paths[0], options)
    parts = [_list_path(path, options) for path in paths]
    places = [(*path.parent.parts, archive_stem(path)) for path in paths]
    shared = set.intersection(*map(set, places))
    stems = [(*place[:-1], place[-1].partition(".")[0]) for place in places]
    splits = splits_of(stems, [""] * len(paths))
    for path, place, part, split in zip(paths, places, parts, splits, strict=True):
        if split:
            part.splits = [split] * len(part.paths)
        own = [name for name in place if name not in shared and not is_level_name(name)]
        if len(set(part.domains)) == 1 and "domain" not in part.roles.values():
            site = own[-1] if own else ONE_DOMAIN
            site = site.partition(".")[0] if path.is_file() and own and site == path.name else site
            part.domains = [ONE_DOMAIN if is_split_name(site) else site] * len(part.paths)
    return joined(paths[0].parent.name, parts)


def _list_path(path: Path, options: DataOptions) -> Listing:
    if path.is_dir():
        return _list_contents(read_contents(path), path.name, options)
    if is_archive(path) and not is_table(path):
        folder = unpacked(path)
        try:
            return _list_contents(read_contents(folder), archive_stem(path), options)
        except UserError as error:
            raise UserError(str(error).replace(str(folder), str(path))) from error
    return list_file(path, options)


def list_file(path: Path, options: DataOptions) -> Listing:
    """A table, or a list of `path number`."""
    places = Places(path.parent, options.root, table=path)
    if is_split_list(path, options.columns.encoding):
        found = read_split_lists([path], path.stem, places, options.columns.encoding)
    else:
        found = list_table(read_table(path, options.columns), options.columns, path.stem, places)
    mark_listed(found, read_test_lists(path.parent.glob("*.txt"), options.encoding))
    return with_levels(found, options.level_names, Contents(options.root or path.parent))


def _list_contents(contents: Contents, name: str, options: DataOptions) -> Listing:
    lists = read_test_lists(map(Path, contents.others), options.encoding)
    found = _list_folder(contents.without(set(map(str, lists))), name, options)
    unused = mark_listed(found, lists)
    found.problems += left_out("unread_table", unused, "as test lists that name none of the images")
    return found


def _list_folder(contents: Contents, name: str, options: DataOptions) -> Listing:
    must_be_folders = options.labels_from == "folders" or "class" in options.level_names
    folders, no_folders = None, None
    try:
        folders = list_tree(contents, name, options.level_names)
    except NoClassFolders as error:
        if must_be_folders:
            raise
        no_folders = error
    wants_table = options.wants_table
    if folders and (
        must_be_folders or (recognise(folders) and not (wants_table or options.columns.named))
    ):
        return folders

    files = read_label_files(contents, options.columns, options.root)
    usable = None if wants_table else folders
    _stop_at_unread(files, contents, usable)
    if not files.read:
        if usable:
            return usable
        if files.unread and (wants_table or not contents.images):
            raise files.unread[0].error
        raise no_folders or UserError(
            f"{contents.root} holds no table or list. Leave out the options that are for those."
        )
    tables = with_levels(files.together(name), options.level_names, contents)
    rest = contents.without({*tables.paths, *files.read})
    settled = usable and not options.columns.named and _reconciled(usable, tables, files, contents)
    if settled:
        return settled
    names = listing((Path(file).name for file in files.read), 3)
    tables.problems += left_out("unlisted", rest.files, f"as images without a row in {names}")
    tables.problems += rest.account()
    return tables


def _stop_at_unread(files: LabelFiles, contents: Contents, folders: Listing | None) -> None:
    """Beside tables that were read, one with no labels is expected, as for a test set."""
    way_out = f" {_OR_FOLDERS}" if folders else ""
    for unread in sorted(files.unread, key=lambda unread: unread.table is None):
        is_excused = files.read and isinstance(unread.error, NoLabels)
        if not is_excused and holds_labels(unread, contents, folders):
            raise UserError(f"{unread.file.name} seems to hold the labels. {unread.error}{way_out}")
    if files.sidecars and not files.read and not (folders and is_convincing(folders)):
        raise UserError(f"In {contents.root}, {sidecar_notice(files.sidecars)}{way_out}")


def _reconciled(
    folders: Listing, tables: Listing, files: LabelFiles, contents: Contents
) -> Listing | None:
    """The listing to use where there are both. None stands for the tables'."""
    rows = {path: row for row, path in enumerate(folders.paths)}
    both = [(rows[path], row) for row, path in enumerate(tables.paths) if path in rows]

    def match(ours: list[str], theirs: list[str]) -> bool:
        pairs = {(name_key(ours[at]), name_key(theirs[row])) for at, row in both if theirs[row]}
        return len(pairs) == len({a for a, _ in pairs}) == len({b for _, b in pairs}) > 0

    has_sites, names_sites = (len(set(one.domains)) > 1 for one in (folders, tables))
    shares_classes = {*map(name_key, set(tables.labels))} & {*map(name_key, set(folders.labels))}
    beyond = [p for p in tables.paths if p not in rows and file_stamp(p) != MISSING]
    if match(folders.labels, tables.labels):
        same_sites = not names_sites or match(folders.domains, tables.domains)
        if same_sites and (not beyond or has_sites):
            return _with_columns_of(folders, tables, {row for _, row in both}, files, contents)
        if not has_sites and (not same_sites or len({at for at, _ in both}) == len(rows)):
            return None
    elif not both and beyond and shares_classes and not has_sites and not names_sites:
        rest = list_tree(contents.without({*tables.paths, *files.read}), folders.name)
        places = contents.places
        folders_of = [places.get(path, ()) for path in (*rest.paths, *tables.paths)]
        splits = splits_of(folders_of, rest.labels + tables.labels)
        rest.splits, tables.splits = splits[: len(rest.paths)], splits[len(rest.paths) :]
        return joined(
            folders.name, [rest, replace(tables, domains=rest.domains[:1] * len(tables.paths))]
        )
    elif both and not shares_classes and not is_convincing(folders):
        are_sites = any(match(level, tables.domains) for level in (folders.labels, folders.domains))
        are_numbered = len({re.sub(r"\d+", "", name) for name in set(folders.labels)}) == 1
        if (names_sites and are_sites) or (are_numbered and not has_sites):
            return None
    names = listing((Path(file).name for file in files.read), 3)
    raise UserError(
        f"{contents.root} can be read in two ways.\n"
        f"  --labels-from folders: {_outline(folders)}\n"
        f"  --labels-from tables: {_outline(tables)}, by {names}\n"
        "Add one of these flags. With the tables, --levels domain makes the top folders the sites."
    )


def _with_columns_of(
    folders: Listing,
    tables: Listing,
    matched: set[int],
    files: LabelFiles,
    contents: Contents,
) -> Listing:
    """The tables say what the folders say, so they add only their other columns."""
    own = {problem.kind for problem in contents.account()}
    folders.problems = [problem for problem in folders.problems if problem.kind not in own]
    folders.problems += contents.without(files.read).account()
    folders.problems += [p for p in tables.problems if not p.left_out]
    folders.take_from(tables, ["splits"], [t for t in tables.columns if t not in tables.roles])
    extra = [tables.place(row) for row in range(len(tables.paths)) if row not in matched]
    folders.problems += left_out(
        "unused_rows", extra, "as they name no image in a class folder", unit="row"
    )
    return folders


def _outline(found: Listing) -> str:
    classes, domains = (listing(sorted(set(names))) for names in (found.labels, found.domains))
    return f"{len(found.paths):,} images; classes {classes}; domains {domains}"
