"""Renaming an ONNX graph's values, so that graphs can be joined.

`onnx.compose` leaves out the weights that a loop's body reads from the graph around it.
"""

from collections.abc import Callable
from typing import Any


def rename(graph: Any, new_name: Callable[[str], str]) -> None:
    """In place. Nodes lose their names, which need not exist but must differ."""
    for value in (*graph.input, *graph.output, *graph.initializer, *graph.value_info):
        value.name = new_name(value.name)
    for node in graph.node:
        node.name = ""
        for names in (node.input, node.output):
            names[:] = [name and new_name(name) for name in names]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                rename(attribute.g, new_name)
