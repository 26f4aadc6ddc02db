"""Reading a stored JSON file into the pydantic model that describes it."""

from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from unseen.support.errors import UserError
from unseen.support.files import read_versioned

M = TypeVar("M", bound=BaseModel)


def read_validated(path: Path, schema: type[M], newest_format: int) -> M:
    return validated(schema, read_versioned(path, newest_format), path)


def validated(schema: type[M], content: dict[str, Any], path: Path) -> M:
    try:
        return schema.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise UserError(
            f"{path} is damaged ({where}: {first['msg']}). Restore it from a copy."
        ) from error
