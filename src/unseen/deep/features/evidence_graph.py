"""Where a ViT's features get their evidence, from one forward pass and no gradients.

A head is linear in pooled tokens. Each of those is what stood at its place, plus what attention
copied to it from every patch. So a patch is credited with both, along the head's direction, as far
as it differs from the average patch. What the MLPs then make of a copy is not followed.
"""

import math
from functools import reduce

import numpy as np

from unseen.deep.features.onnx_graph import array
from unseen.deep.features.vit_graph import Attended, Pooled, VitGraph

SLOPE = "slope"
_REGISTER_NORM = 4.0
_FIRST_BLOCK_READ = 0.5
"""As a share of the depth. Earlier copies are rewritten before they reach the head."""


def evidence_of(graph: VitGraph) -> str:
    """The grid of each patch's share in the product of the features and `SLOPE`."""
    terms, start = [], 0
    late = graph.attended[int(_FIRST_BLOCK_READ * graph.depth) :]
    for part in graph.pooled:
        slope = graph.op("Unsqueeze", graph.op("Slice", SLOPE, [start], [start + part.width]), [0])
        start += part.width
        if part.each_alone:
            scores = graph.op("Gemm", slope, _centred(graph, part.each_alone), transB=1)
            terms.append(graph.op("Mul", scores, 1 / graph.patches))
            continue
        direction = _direction(graph, part, slope)
        sizes = graph.inverse_sizes(part.tokens, part.eps)
        normed = _centred(graph, graph.op("Mul", part.tokens, sizes))
        terms.append(graph.op("Mul", graph.op("Gemm", direction, normed, transB=1), part.shares))
        readers = graph.op("Mul", graph.op("Transpose", sizes), part.shares)
        blocks = (block for block in late if block.index < part.depth)
        terms += [_copied(graph, block, readers, direction) for block in blocks]
    total = graph.op("Reshape", reduce(lambda a, b: graph.op("Add", a, b), terms), [-1])
    for part in graph.pooled:
        total = graph.op("Where", _is_ordinary(graph, part), total, 0.0)
    patches = graph.op("Relu", graph.op("Slice", total, [graph.prefix], [graph.count]))
    return graph.op("Reshape", patches, [math.isqrt(graph.patches)] * 2)


def _is_ordinary(graph: VitGraph, part: Pooled) -> str:
    """A transformer takes some patches over as memory, and those say nothing of their place.

    They grow a huge norm (Darcet et al., Vision Transformers Need Registers, ICLR 2024).
    """
    inverse = graph.op("Reshape", graph.inverse_sizes(part.tokens, part.eps), [-1])
    return graph.op(
        "Greater", graph.op("Mul", inverse, _REGISTER_NORM), graph.op("ReduceMean", inverse)
    )


def _direction(graph: VitGraph, part: Pooled, slope: str) -> str:
    """The slope with respect to the normed and rotated tokens."""
    if part.projection is not None:
        slope = graph.op("Gemm", slope, part.projection, transB=1)
    if part.norm is not None:
        slope = graph.op("Mul", slope, array(part.norm.weight))
    return graph.op("Gemm", slope, graph.back, transB=1)


def _copied(graph: VitGraph, block: Attended, readers: str, direction: str) -> str:
    """A row with what one block's attention copies from each token to the `readers`."""
    sought = graph.transposed_product(direction, block.outward, block.is_exact)
    sought = graph.op("Reshape", sought, [block.heads, 1, -1])
    offered = graph.op("Transpose", _centred(graph, block.values), perm=[0, 2, 1])
    reach = graph.op("MatMul", readers, block.weights)
    by_head = graph.op("Mul", reach, graph.op("MatMul", sought, offered))
    return graph.op("ReduceSum", by_head, np.array([0]), keepdims=0)


def _centred(graph: VitGraph, rows: str) -> str:
    return graph.op("Sub", rows, graph.op("ReduceMean", rows, [-2]))
