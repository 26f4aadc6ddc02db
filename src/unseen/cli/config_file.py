"""Reading a YAML file with every value left as the text that was typed."""

import re
from itertools import count
from pathlib import Path
from typing import Any

import yaml

from unseen.data.readers.text import read_text
from unseen.support.errors import UserError

MAX_BYTES = 10**6
MAX_VALUES = 100_000


def read_config(path: Path) -> dict[str, Any]:
    """Nested maps and lists of text, so that `007`, `no` and `5e-5` are not misread.

    Whoever uses a value converts it. A key with no value gives empty text.
    """
    # Text copied from a page is often indented with no-break spaces.
    text = read_text(Path(path), MAX_BYTES).replace("\xa0", " ")
    text = re.sub(r"(?m)[ \t]+$", "", text)
    text = re.sub(r"(?<=[^\s])[ \t]*\t[ \t]*", " ", text)  # YAML allows these; PyYAML does not.
    try:
        nodes = yaml.compose_all(text, yaml.BaseLoader)
        documents = [node for node in nodes if node.value != ""]
        if not documents:
            return {}
        if len(documents) > 1:
            raise UserError(f"{path} holds several YAML documents. Remove the --- between them.")
        content = _Converter(path).convert(documents[0])
    except yaml.YAMLError as error:
        raise UserError(_explain(error, text, path)) from error
    except RecursionError:
        raise UserError(f"{path} is nested too deeply, or refers to itself. Flatten it.") from None
    if not isinstance(content, dict):
        raise UserError(f"{path} must hold lines of `key: value`, with a space after the colon.")
    return content


def _explain(error: yaml.YAMLError, text: str, path: Path) -> str:
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        return f"{path} is not valid YAML: {str(error).splitlines()[0]}. Save it again as text."
    number = error.problem_mark.line
    line = text.split("\n")[number]
    if "\t" in line:
        return f"Line {number + 1} of {path} is indented with a tab. YAML needs spaces there."
    way_out = "Check its indentation and quotes, and those of the line before."
    if "\\" in line and '"' in line:
        way_out = "Put a path that has backslashes in single quotes."
    return f"{path} is not valid YAML at line {number + 1}: {error.problem}. {way_out}"


class _Converter:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.seen = count()

    def convert(self, node: yaml.Node) -> Any:
        # Aliases let a small file stand for a vast one.
        if next(self.seen) > MAX_VALUES:
            raise UserError(f"{self.path} holds over {MAX_VALUES:,} values. Shorten it.")
        if isinstance(node, yaml.SequenceNode):
            return [self.convert(item) for item in node.value]
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node)
        # Word processors curl the quotes, which YAML would keep as part of the value.
        curled = getattr(node, "style", None) is None and re.fullmatch("[“„‘](.*)[”“’]", node.value)
        return curled[1] if curled else node.value

    def _mapping(self, node: yaml.MappingNode) -> dict[str, Any]:
        inherited: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key_node, value_node in node.value:
            key, value = self.convert(key_node), self.convert(value_node)
            place = f"Line {key_node.start_mark.line + 1} of {self.path}"
            if not isinstance(key, str):
                raise UserError(f"{place} has a list or map for a key. Put the key in quotes.")
            if key in own:
                raise UserError(f"{place} gives {key!r} a second time. Keep only one of the two.")
            bases = value if isinstance(value, list) else [value]
            if key == "<<" and all(isinstance(base, dict) for base in bases):
                for base in bases:
                    inherited = base | inherited
            else:
                own[key] = value
        return inherited | own
