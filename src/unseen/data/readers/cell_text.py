"""Values of any type as the text a user would have typed for them."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any


def cell_text(value: Any) -> str:
    """Empty for a missing value. Several values are joined by commas."""
    if isinstance(value, str):
        return str(value).strip()
    if type(value).__name__ in ("NoneType", "NAType", "NaTType"):
        return ""
    if hasattr(value, "tolist"):  # NumPy's and PyTorch's scalars and vectors
        return cell_text(value.tolist())
    if isinstance(value, list | tuple):
        return ", ".join(map(cell_text, value))
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace").strip()
    if isinstance(value, float):
        return "" if value != value else str(value).removesuffix(".0")
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    return str(value)


def column_text(values: Iterable[Any]) -> list[str]:
    return [cell_text(value) for value in values]
