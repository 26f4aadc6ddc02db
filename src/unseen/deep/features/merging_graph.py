"""The 8-bit graph of unseen 0.1.0, whose models were fitted to its features and did not store it.

It merges alike tokens (Bolya et al., 2023, "ToMe"), which saves a tenth of the time and more than
doubles the error. No operator here may change, or those models' close calls would.
"""

import math
from typing import Any

import numpy as np
from onnx import TensorProto

from unseen.deep.features.vit_graph import VitGraph

_FEWEST_PATCHES_TO_MERGE = 196
_UNMERGED_BLOCKS, _MERGE_RATE, _MERGED_EARLY = 0.25, 0.75, 0.375


class MergingGraph(VitGraph):
    _held: str | None = None
    """For each token: how many it stands for, and its share of all and of central patches."""

    def normed(self, tokens: str, eps: float) -> str:
        variance = self.op("ReduceMean", self.op("Pow", tokens, 2.0), [-1])
        normed = self.op("Div", tokens, self.op("Sqrt", self.op("Add", variance, eps)))
        return self.op("Mul", normed, np.ones(self.width))

    def attention(self, scores: str) -> str:
        """A merged token draws the attention that its patches would have drawn together."""
        if self._held:
            scores = self.op(
                "Add", scores, self.op("Log", self.op("Gather", self._held, 0, axis=1))
            )
        return self.op("Softmax", scores)

    def shares(self, summary: str) -> Any:
        return self.op("Transpose", self._column(2 if summary == "centre" else 1))

    def after_attention(self, tokens: str, index: int) -> str:
        first = math.ceil(_UNMERGED_BLOCKS * self.depth)
        blocks = range(first, self.depth // 2 if self.reads_text else self.depth)
        if self.patches < _FEWEST_PATCHES_TO_MERGE or index not in blocks:
            return tokens
        if self.reads_text:
            return self._merge(tokens, round(self.patches * _MERGED_EARLY / len(blocks)))
        return self._merge(tokens, round(self.patches * _MERGE_RATE / self.depth))

    def _merge(self, tokens: str, most: int) -> str:
        """Average `most` odd patches into their likest even ones, ranked by Ward's criterion."""
        odd, even = (np.arange(self.prefix + start, self.count, 2) for start in (0, 1))
        pairs = min(most, len(even))
        unit, sizes = self.op("LpNormalization", tokens), self._column(0)
        likeness = self.op(
            "Gemm", self.op("Gather", unit, odd), self.op("Gather", unit, even), transB=1
        )
        inverse = self.op("Reciprocal", sizes)
        across = self.op("Transpose", self.op("Gather", inverse, even))
        lightness = self.op("Add", self.op("Gather", inverse, odd), across)
        cost = self.op("Div", self.op("Sub", 1.0, likeness), lightness)
        least = self.op("ReduceMin", cost, [1], keepdims=0)
        _, order = self.ops("TopK", 2, least, [len(odd)], largest=0)
        going, staying = self.ops("Split", 2, order, [pairs, len(odd) - pairs])
        partners = self.op("Gather", self.op("ArgMin", cost, axis=1), going)
        going, staying = (self.op("Gather", odd, chosen) for chosen in (going, staying))
        if self.prefix:
            staying = self.op("Concat", [0], staying, axis=0)
        targets = self.op("Equal", np.arange(len(even))[:, None], self.op("Transpose", partners))
        targets = self.op("Cast", targets, to=TensorProto.FLOAT)

        def summed(rows: str) -> str:
            joining = self.op("MatMul", targets, self.op("Gather", rows, going))
            joined = self.op("Add", self.op("Gather", rows, even), joining)
            return self.op("Concat", self.op("Gather", rows, staying), joined, axis=0)

        totals = summed(self.op("Mul", tokens, sizes))
        self._held, self.count = summed(self._holdings()), self.count - pairs
        return self.op("Div", totals, self._column(0))

    def _holdings(self) -> str:
        if self._held:
            return self._held
        mean, centre = super().shares("mean"), super().shares("centre")
        return self.op("Identity", np.vstack([np.ones_like(mean), mean, centre]).T)

    def _column(self, column: int) -> str:
        return self.op("Gather", self._holdings(), [column], axis=1)
