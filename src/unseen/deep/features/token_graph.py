"""A transformer's tokens within an ONNX graph: how they are held, merged and pooled."""

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto
from scipy.fft import dct

from unseen.deep.backbones.pooling import central
from unseen.deep.features.onnx_graph import Graph, array


class TokenGraph(Graph):
    """Tokens are kept centred and rotated, which changes no result in exact arithmetic.

    A few of a ViT's channels are far larger than the rest, and would use up the 8 bits. The
    rotation spreads them over all channels (Ashkboos et al., 2024, "QuaRot").
    """

    def __init__(self, width: int, prefix: int, patches: int, in_8_bits: bool) -> None:
        super().__init__(in_8_bits)
        self.width, self.prefix, self.patches = width, prefix, patches
        self.count = prefix + patches
        self._signs = np.random.RandomState(0).choice([-1.0, 1.0], width)
        self._back = self._constant(self.rotated(np.eye(width)).T)
        shares = np.zeros((self.count, 3))
        shares[:, 0], shares[prefix:, 1] = 1, 1 / patches
        shares[prefix + np.array(central(patches)), 2] = 1 / len(central(patches))
        self._merges: list[Callable[[str], str]] = []
        self._shares = self.op("Identity", shares)
        """For each token: how many it stands for, and its share of all and of central patches."""

    def rotated(self, rows: np.ndarray) -> np.ndarray:
        return dct(rows * self._signs, norm="ortho")

    def as_tokens(self, rows: np.ndarray) -> np.ndarray:
        return self.rotated(rows - rows.mean(-1, keepdims=True))

    def normed(self, tokens: str, eps: float) -> str:
        """LayerNorm without its scale and shift, for tokens that are already centred."""
        return self.root_mean_square_norm(tokens, self.width, eps)

    def attention(self, scores: str) -> str:
        """A merged token draws the attention that its patches would have drawn together."""
        if self.count < self.prefix + self.patches:
            sizes = self.op("Gather", self._shares, 0, axis=1)
            scores = self.op("Add", scores, self.op("Log", sizes))
        return self.op("Softmax", scores)

    def merge(self, tokens: str, most: int) -> str:
        """Average `most` odd patches into their likest even ones (Bolya et al., 2023, "ToMe").

        Pairs are ranked by Ward's criterion, which spares tokens that already hold many patches.
        """
        odd, even = (np.arange(self.prefix + start, self.count, 2) for start in (0, 1))
        pairs = min(most, len(even))
        unit, sizes = self.op("LpNormalization", tokens), self._share(0)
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
        # As a product, because scattering with repeated targets may add in any order.
        targets = self.op("Equal", np.arange(len(even))[:, None], self.op("Transpose", partners))
        targets = self.op("Cast", targets, to=TensorProto.FLOAT)

        def summed(rows: str) -> str:
            joining = self.op("MatMul", targets, self.op("Gather", rows, going))
            joined = self.op("Add", self.op("Gather", rows, even), joining)
            return self.op("Concat", self.op("Gather", rows, staying), joined, axis=0)

        self._merges.append(summed)
        totals = summed(self.op("Mul", tokens, sizes))
        self._shares, self.count = summed(self._shares), self.count - pairs
        return self.op("Div", totals, self._share(0))

    def restored(self, rows: str, norm: Any = None) -> str:
        """Normed rows in the model's own channels, with `norm`'s scale and shift if given."""
        rows = self.op("MatMul", rows, self._back)
        if norm is None:
            return rows
        return self.op("Add", self.op("Mul", rows, array(norm.weight)), array(norm.bias))

    def summary(self, name: str, normed: str, norm: Any = None) -> str:
        """One of pooling's summaries, as a row. A merged token counts for all its patches."""
        shares = self.op("Transpose", self._share(2 if name == "centre" else 1))
        if name in ("mean", "centre"):
            return self.restored(self.op("MatMul", shares, normed), norm)
        tokens = self.restored(normed, norm)
        if name == "max":
            return self.op("ReduceMax", self.op("Slice", tokens, [self.prefix], [self.count]), [0])
        if name != "std":
            raise NotImplementedError(f"the pooling {name!r} has no fast form")
        deviations = self.op("Sub", tokens, self.op("MatMul", shares, tokens))
        return self.op("Sqrt", self.op("MatMul", shares, self.op("Mul", deviations, deviations)))

    def _share(self, column: int) -> str:
        return self.op("Gather", self._shares, [column], axis=1)
