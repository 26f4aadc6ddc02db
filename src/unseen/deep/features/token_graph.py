"""A transformer's tokens within an ONNX graph: how they are held and pooled."""

from typing import Any

import numpy as np
from scipy.fft import dct

from unseen.deep.backbones.pooling import central, count_unusual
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
        self.back = self.rotated(np.eye(width)).T
        """From rotated rows to the model's own channels."""

    def rotated(self, rows: np.ndarray) -> np.ndarray:
        return dct(rows * self._signs, norm="ortho")

    def as_tokens(self, rows: np.ndarray) -> np.ndarray:
        return self.rotated(rows - rows.mean(-1, keepdims=True))

    def normed(self, tokens: str, eps: float) -> str:
        """LayerNorm without its scale and shift, for tokens that are already centred."""
        return self.op("Mul", tokens, self.inverse_sizes(tokens, eps))

    def inverse_sizes(self, tokens: str, eps: float) -> str:
        """In a form that ONNX Runtime does not replace with its own normalisation.

        The last digits of that differ between releases, and each later cut to 8 bits magnifies
        the difference, until features differ by a tenth.
        """
        squares = self.op("ReduceSum", self.op("Mul", tokens, tokens), [-1])
        variance = self.op("Add", self.op("Mul", squares, 1 / self.width), eps)
        return self.op("Reciprocal", self.op("Sqrt", variance))

    def attention(self, scores: str) -> str:
        return self.op("Softmax", scores)

    def restored(self, rows: str, norm: Any = None) -> str:
        """Normed rows in the model's own channels, with `norm`'s scale and shift if given."""
        rows = self.op("MatMul", rows, self.back)
        if norm is None:
            return rows
        return self.op("Add", self.op("Mul", rows, array(norm.weight)), array(norm.bias))

    def shares(self, summary: str) -> Any:
        """A row with each token's share in one of pooling's summaries."""
        patches = central(self.patches) if summary == "centre" else range(self.patches)
        shares = np.zeros((1, self.prefix + self.patches))
        shares[0, self.prefix + np.array(patches)] = 1 / len(patches)
        return shares

    def summary(self, name: str, normed: str, norm: Any = None) -> str:
        """One of pooling's summaries, as a row."""
        shares = self.shares(name)
        if name in ("mean", "centre"):
            return self.restored(self.op("MatMul", shares, normed), norm)
        if name == "unusual":
            rows = self.restored(normed, norm) if norm else normed  # a rotation changes no likeness
            patches = self.op("Slice", rows, [self.prefix], [self.count])
            likeness = self.op("Gemm", self.op("MatMul", shares, rows), patches, transB=1)
            _, least = self.ops("TopK", 2, likeness, [count_unusual(self.patches)], largest=0)
            chosen = self.op("ReduceMean", self.op("Gather", patches, least), [1], keepdims=0)
            return chosen if norm else self.restored(chosen)
        tokens = self.restored(normed, norm)
        if name == "max":
            return self.op("ReduceMax", self.op("Slice", tokens, [self.prefix], [self.count]), [0])
        if name != "std":
            raise NotImplementedError(f"the pooling {name!r} has no fast form")
        deviations = self.op("Sub", tokens, self.op("MatMul", shares, tokens))
        return self.op("Sqrt", self.op("MatMul", shares, self.op("Mul", deviations, deviations)))
