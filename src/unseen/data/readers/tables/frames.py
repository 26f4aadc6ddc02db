"""Tables that are Python objects, and may hold the images themselves."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from unseen.data.readers.tables.table import Table
from unseen.support.errors import UserError


def object_table(source: Any) -> Table | None:
    """A DataFrame, a Hugging Face data set, or any sequence of dicts; otherwise None."""
    if hasattr(source, "iloc") and hasattr(source, "columns"):
        frame = source.reset_index(allow_duplicates=True) if any(source.index.names) else source
        header = [str(name) for name in frame.columns]
        return Table("DataFrame", header, lambda at: frame.iloc[:, at].tolist(), range(len(frame)))
    if isinstance(source, dict):
        raise UserError(
            f"The data is a dict of {', '.join(map(repr, list(source)[:5]))}. "
            "Pass one of its values, or make a DataFrame of it."
        )
    if hasattr(source, "column_names") and hasattr(source, "features") and _has_rows(source):
        names = list(source.column_names)
        return Table("dataset", names, lambda at: _feature(source, names[at]), range(len(source)))
    if _has_rows(source) and not hasattr(source, "iloc") and isinstance(source[0], dict):
        keys = list(source[0])
        header = [str(key) for key in keys]
        return Table("dataset", header, lambda at: _Field(source, keys[at]), range(len(source)))
    return None


def _has_rows(source: Any) -> bool:
    return hasattr(source, "__getitem__") and hasattr(source, "__len__") and len(source) > 0


def _feature(source: Any, name: str) -> Sequence[Any]:
    feature = source.features[name]
    if hasattr(feature, "names"):  # A ClassLabel, where -1 means no label.
        return ["" if code is None or code < 0 else feature.names[code] for code in source[name]]
    return _Field(source.select_columns([name]), name)


@dataclass(frozen=True, eq=False)
class _Field(Sequence[Any]):
    """One key of every item, fetched when it is needed so that images are not all held."""

    items: Any
    key: Any

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, index: Any) -> Any:
        if index >= len(self):
            raise IndexError(index)
        return self.items[index].get(self.key)
