"""Labels that lie in files beside the images: they are read, or they stop the run."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from unseen.data.names import name_key
from unseen.data.other_formats import WRITE_A_TABLE, format_advice
from unseen.data.readers.archives import is_archive
from unseen.data.readers.contents import Contents
from unseen.data.readers.folder_names import is_level_name, is_split_name, split_named, words_of
from unseen.data.readers.image_files import IMAGE_SUFFIXES
from unseen.data.readers.listing import Listing, joined
from unseen.data.readers.tables.find_files import Places
from unseen.data.readers.tables.lists import is_split_list, read_split_lists
from unseen.data.readers.tables.read import list_table, read_table
from unseen.data.readers.tables.table import Columns, NoLabels, Table, candidates
from unseen.data.readers.text import is_table
from unseen.support.errors import UserError, listing

_TEXT = (".txt", ".lst", ".list", ".xml", ".yaml", ".yml", ".cls", ".dat", ".data")
_OPAQUE = {".mat", ".npy", ".npz", ".pkl", ".pickle", ".h5", ".hdf5", ".feather", ".arrow"}
_OPAQUE |= {".xls", ".xlsb", ".ods", ".numbers", ".sav", ".dta", ".rds", ".db", ".sqlite"}
_SAYS_LABELS = re.compile(r"label|anno|truth|\bgt\b|meta ?data|diagnos")
_SAYS_OTHERWISE = re.compile(r"submission|predict|heldout|sums?\b|\b(md|sha|maps?|names|idx|log)\b")
_OWN_PREDICTIONS = {"confidence", "unfamiliar"}
_SAMPLE_BYTES = 2**18


@dataclass(frozen=True)
class Unread:
    """A file that may hold labels, and why it gave none."""

    file: Path
    error: UserError
    table: Table | None = None


@dataclass(frozen=True)
class LabelFiles:
    read: dict[str, Listing]
    unread: list[Unread]
    sidecars: list[str]
    """Files named after images, if most images have one."""

    def together(self, name: str) -> Listing:
        """Splits, shards and sites are joined. Files that label one image differently are not."""
        given: dict[str, tuple[str, str]] = {}
        parts = []
        for file, part in self.read.items():
            pairs = list(zip(part.paths, part.labels, strict=True))
            for path, label in pairs:
                other, other_label = given.get(path, (file, label))
                if other_label != label:
                    raise UserError(
                        f"{other} and {file} give {path} the labels {other_label!r} and "
                        f"{label!r}. Give the one table that is right, in place of the folder."
                    )
            repeated = [row for row, (path, _) in enumerate(pairs) if path in given]
            parts.append(part.without(repeated, "repeated", "as another table has them too"))
            given |= {path: (file, label) for path, label in pairs if path and part.images is None}
        return replace(joined(name, parts), name=name)


def read_label_files(contents: Contents, columns: Columns, image_root: Path | None) -> LabelFiles:
    images = contents.files
    names = {Path(image).name for image in images}
    names |= {name.rsplit(".", 1)[0] for name in names}
    files = [Path(file) for file in contents.others if _may_be_data(Path(file))]
    sidecars = [str(file) for file in files if file.stem in names]
    if len(sidecars) < max(2, len(images) / 2):
        sidecars = []
    found = LabelFiles({}, [], sidecars)
    files = [file for file in files if not (sidecars and file.stem in names)]

    lists = [f for f in files if not columns.named and is_split_list(f, columns.encoding)]
    if lists:
        places = Places(lists[0].parent, image_root, contents)
        found.read[str(lists[0])] = read_split_lists(lists, "lists", places, columns.encoding)
        found.read.update(dict.fromkeys(map(str, lists[1:]), Listing("lists")))
    tables = {}
    for file in (file for file in files if file not in lists):
        table = None
        try:
            if not is_table(file):
                advice = format_advice([file.name]) or WRITE_A_TABLE
                raise NoLabels(f"{file} is in no form that is read. {advice}")
            table = read_table(file, columns)
            if not set(table.header) >= _OWN_PREDICTIONS:
                places = Places(file.parent, image_root, contents, table=file)
                tables[str(file)] = list_table(table, columns, file.stem, places)
        except UserError as error:
            found.unread.append(Unread(file, error, table))
    _name_origins(tables, contents)
    found.read.update(tables)
    return found


def _may_be_data(file: Path) -> bool:
    words = " ".join(words_of(file.name))
    if is_archive(file) and not is_table(file):
        return bool(_SAYS_LABELS.search(words))
    has_form = is_table(file) or file.suffix.lower() in (*_TEXT, *_OPAQUE)
    return has_form and not _SAYS_OTHERWISE.search(words)


def _name_origins(tables: dict[str, Listing], contents: Contents) -> None:
    """Several tables say which one a row came from. One in each site's folder names the site."""
    if len(tables) < 2:
        return
    folders = {file: [n for n in contents.others[file] if not is_level_name(n)] for file in tables}
    shared = set.intersection(*map(set, folders.values()))
    classes = [set(part.labels) for part in tables.values()]
    are_classes = all(len(own) == 1 for own in classes) and len(set.union(*classes)) == len(tables)
    for file, part in tables.items():
        count = len(part.paths)
        part.columns.setdefault("table", [Path(file).name.partition(".")[0]] * count)
        if split := split_named([Path(file).name, *contents.others[file]]):
            part.splits = [split] * count
        site = next((name for name in folders[file] if name not in shared), None)
        is_class = are_classes or set(map(name_key, part.labels)) == {name_key(site or "")}
        if site and not is_class and "domain" not in part.roles.values():
            part.domains = [site] * count
            part.notes.append("Each table's folder is its domain.")


def holds_labels(unread: Unread, contents: Contents, folders: Listing | None) -> bool:
    """Domains that share their classes are a strong sign, which only a stronger one outweighs."""
    file, table, images = unread.file, unread.table, contents.files
    if table is not None and (not table.lines or candidates("label", table.header)):
        return bool(table.lines)
    text = ""
    with suppress(OSError), file.open("rb") as stream:
        text = stream.read(_SAMPLE_BYTES).replace(b"\0", b"").decode(errors="replace")
    if file.suffix.lower() in _TEXT and _is_a_plain_list(text, folders):
        return False
    if _SAYS_LABELS.search(" ".join(words_of(file.name))) or is_split_name(file.stem):
        return True
    if folders is not None and is_convincing(folders):
        return False
    if table is not None:
        return len(table.header) > 1 and 2 * len(table.lines) >= len(images)
    names = {Path(image).name for image in images}
    names |= {stem for name in names if len(stem := name.rsplit(".", 1)[0]) > 4}
    mentioned = names.intersection(re.split(r"""[\s,;:"'<>|/\\=\[\]{}]+""", text))
    return file.suffix.lower() in _OPAQUE or len(mentioned) >= min(10, len(images) / 2)


def _is_a_plain_list(text: str, folders: Listing | None) -> bool:
    """Only paths, or only the names of the class folders."""
    lines = [line.strip() for line in text.splitlines()[:1000] if line.strip()]
    classes = set(folders.labels if folders else ())
    if len(lines) <= len(classes) + 1 and 2 * sum(name in text for name in classes) >= len(classes):
        return True
    is_path = re.compile(r"[^\s,;]+[/\\][^,;\t]*\D|[^\s,;]+[/\\][^\s,;]+").fullmatch
    return all(
        is_path(n) or (n.lower().endswith(IMAGE_SUFFIXES) and not re.search(r"[\s,;]", n))
        for n in lines
    )


def is_convincing(folders: Listing) -> bool:
    homes = Counter(label for label, _ in set(zip(folders.labels, folders.domains, strict=True)))
    return 2 * sum(count > 1 for count in homes.values()) >= len(homes) > 1


def sidecar_notice(sidecars: Sequence[str]) -> str:
    names = listing((Path(file).name for file in sidecars), 3)
    advice = format_advice(sidecars) or (
        f"A label file for each image, as YOLO and LabelMe write them, is not read. {WRITE_A_TABLE}"
    )
    return f"{len(sidecars):,} files are named after the images ({names}). {advice}"
