"""Images that need no labels, as `predict` takes them: files, tables, or objects in memory."""

import os
from collections.abc import Iterable, Sized
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from unseen.data.benchmarks.catalogue import canonical_name
from unseen.data.checks import bad_rows
from unseen.data.dataset import Column, Dataset
from unseen.data.from_listing import build
from unseen.data.images.decode import contents_of
from unseen.data.images.sequences import MemoryImages
from unseen.data.load import load_data
from unseen.data.options import DataOptions, absolute
from unseen.data.prepare import as_asked
from unseen.data.readers.archives import is_archive, unpacked
from unseen.data.readers.by_path import list_file
from unseen.data.readers.contents import Contents, read_contents
from unseen.data.readers.folder_names import splits_of
from unseen.data.readers.folders import NoClassFolders, list_tree, with_levels
from unseen.data.readers.in_memory import annotate
from unseen.data.readers.label_files import read_label_files
from unseen.data.readers.listing import ONE_DOMAIN, Listing, joined
from unseen.data.readers.masks_and_extras import masks
from unseen.data.readers.tables.find_files import Places
from unseen.data.readers.tables.frames import object_table
from unseen.data.readers.tables.read import list_table
from unseen.data.readers.text import LISTS, is_table
from unseen.support.errors import UserError, listing


def images_in(given: Any, **arguments: Any) -> Listing:
    """One image or many, in their order, from anything that `load_data` or `as_image` takes.

    `arguments` are those of `load_data`. Labels and domains are read where they are plain, so that
    `keep` and `drop` can use them. A test split is listed like the other images.
    """
    if isinstance(given, Listing):
        return given
    options = DataOptions(**arguments)
    options.needs_labels = False
    found = _listed(given, options)
    if not found.paths:
        return found
    annotate(found, options.domains, options.groups, options.factors)
    return as_asked(found, options)


def _listed(given: Any, options: DataOptions) -> Listing:
    if isinstance(given, Dataset):
        return _listing_of(given)
    items = _indexable(given)
    if not len(items):
        return Listing("images")
    first = None if hasattr(items, "iloc") else items[0]
    if not is_one_image(first) and (table := object_table(items)):
        return list_table(table, options.columns, table.name, Places(Path.cwd(), options.root))
    if _is_path(first) and all(map(_is_path, items)):
        return _list_paths([Path(path) for path in items], options)
    paths = [f"image {row}" for row in range(len(items))]
    if isinstance(items, list | tuple):
        paths = [
            os.fspath(x) if _is_path(x) else name for x, name in zip(items, paths, strict=True)
        ]
        items = [contents_of(x) if hasattr(x, "read") else x for x in items]  # a pipe reads once
    images = MemoryImages(items, 0 if type(first) is tuple else None)
    return Listing.unlabelled("images", paths, images=images)


def _listing_of(data: Dataset) -> Listing:
    rows = np.arange(len(data))

    def text(column: Column) -> list[str]:
        return column.text(rows).tolist()

    return Listing(
        data.name,
        list(data.typed_paths or data.paths),
        text(data.label),
        text(data.domain),
        groups=text(data.group) if data.group else None,
        per=text(data.per) if data.per else None,
        columns={title: text(column) for title, column in data.columns.items()},
        images=data.images,
    )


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
    data = build(listed, images.paths[0])
    if not skip_bad and (bad := bad_rows(data)):
        raise UserError(f"Cannot read {bad[0].message}")
    return data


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


def _list_paths(paths: list[Path], options: DataOptions) -> Listing:
    """In the order given. A file that is named is listed even if it is missing or no image."""
    if not any(path.exists() for path in paths):
        if len(paths) == 1 and canonical_name(str(paths[0])):
            return _listing_of(load_data(paths[0], image_root=options.image_root))
        raise UserError(f"There is no file or folder {listing(paths)}. Check the path.")
    found = joined("images", [_list_path(path, options) for path in paths])
    if not found.paths:
        why = "".join(f" {problem.message}" for problem in found.problems)
        raise UserError(
            f"There are no images in {listing(paths)}.{why} Give image files, folders or a table."
        )
    return found


def _list_path(path: Path, options: DataOptions) -> Listing:
    if path.is_file() and (is_table(path) or path.suffix.lower() in LISTS):
        return list_file(absolute(path), options)
    folder = unpacked(path.absolute()) if path.is_file() and is_archive(path) else path
    if not folder.is_dir():
        return Listing.unlabelled(path.name, [str(path)])
    return _list_folder(read_contents(folder), path.name, options)


def _list_folder(contents: Contents, name: str, options: DataOptions) -> Listing:
    """Every image but the masks, with what the folders and any tables there say of it."""
    files = None
    if options.labels_from != "folders":
        files = read_label_files(contents, options.columns, options.root)
    if files and (options.wants_table or not contents.images):
        if files.read:
            return with_levels(files.together(name), options.level_names, contents)
        if files.unread and options.wants_table:
            raise files.unread[0].error

    found = Listing.unlabelled(name, contents.files)
    found.splits = splits_of(list(contents.places.values()), found.labels)
    with suppress(NoClassFolders):
        tree = list_tree(contents, name)
        found.take_from(tree, ["labels", "domains"], list(tree.columns))
        # Only class folders make it sure that what looks like masks is not the images.
        aside = masks(contents.images) - set(tree.paths)
        rows = [row for row, path in enumerate(found.paths) if path in aside]
        found = found.without(rows, "masks", "as masks", "To use them, give their folder.")
    for table in files.read.values() if files else ():
        lists = ["labels", "splits", *["domains"] * ("domain" in table.roles.values())]
        found.take_from(table, lists, list(table.columns))
        found.roles |= table.roles
    found.problems += contents.without(files.read if files else ()).account()
    return with_levels(found, options.level_names, contents)
