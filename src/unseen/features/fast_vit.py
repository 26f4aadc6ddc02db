"""A frozen ViT as an ONNX Runtime graph with 8-bit matrix products and merged tokens.

The graph takes one image, and needs no calibration data, so no image can affect another's
features. docs/performance.md has the effect of each part.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from onnx import TensorProto
from scipy.fft import dct
from torch import Tensor, nn

from unseen.backbones.encoder import Encoder
from unseen.features.onnx_graph import PIXELS, RUNTIME, Graph

_FEWEST_PATCHES_TO_MERGE = 196
_UNMERGED_BLOCKS = 0.25  # merging in the first quarter of the blocks changes features most
_MERGE_RATE = 0.75  # the share of the patches that would go if every block merged


def compile_vit(encoder: Encoder, image_size: int) -> Callable[[np.ndarray], np.ndarray]:
    """A function from one uint8 image, 1×3×size×size, to its pooled features."""
    return _VitGraph(encoder, image_size).compile()


def quantize(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """int8 values and a scale for each row.

    Without VNNI, x86 adds the products of two neighbouring weights in 16 bits. Keeping each such
    pair's sum within 128 rules out overflow, and is finer than the usual cut to 7 bits.
    """
    pairs = np.abs(weight[:, :-1:2] + weight[:, 1::2]).max(1)
    scale = np.maximum(np.maximum(pairs, np.abs(weight).max(1)) / 127, 1e-30)
    return np.rint(weight / scale[:, None]).astype(np.int8), scale


class _VitGraph(Graph):
    """Tokens are kept centred and rotated, which changes no result in exact arithmetic.

    A few of a ViT's channels are far larger than the rest, and would use up the 8 bits. The
    rotation spreads them over all channels (Ashkboos et al., 2024, "QuaRot").
    """

    def __init__(self, encoder: Any, image_size: int) -> None:
        super().__init__()
        embed, *blocks = encoder.stages.values()
        self.width = embed.patches.out_channels
        signs = np.random.RandomState(0).choice([-1.0, 1.0], (self.width, 1))
        self.rotation = signs * dct(np.eye(self.width), norm="ortho")
        self.into_stream = self.rotation - self.rotation.mean(0)

        patches = (image_size // embed.patches.stride[0]) ** 2
        merges = patches >= _FEWEST_PATCHES_TO_MERGE
        per_block = round(patches * _MERGE_RATE / len(blocks)) if merges else 0
        self.count = 1 + patches
        self.sizes = self.op("Identity", np.ones((self.count, 1)))  # patches in each token
        tokens = self._embed(encoder.normalize, embed)
        for index, block in enumerate(blocks):
            # Rounding what the first block writes costs more than all other rounding together.
            project = self._product if index else self._exact_product
            contract = self._product_by_token if index else self._exact_product
            attended = self._attend(tokens, block)
            update = project(attended, *self._outward(block.project, block.scale1))
            tokens = self.op("Add", tokens, update)
            if per_block and index >= _UNMERGED_BLOCKS * len(blocks):
                tokens = self._merge(tokens, min(per_block, (self.count - 1) // 2))
            hidden = self.op("Gelu", self._read(tokens, block.norm2, block.expand), domain=RUNTIME)
            update = contract(hidden, *self._outward(block.contract, block.scale2))
            tokens = self.op("Add", tokens, update)
        self._pool(tokens, encoder.pool, patches)

    def _embed(self, normalize: Any, embed: Any) -> str:
        images = self.op("Cast", PIXELS, to=TensorProto.FLOAT)
        images = self.op("Sub", images, _array(normalize.mean) * 255)
        images = self.op("Div", images, _array(normalize.std) * 255)
        kernel = np.tensordot(self.into_stream.T, _array(embed.patches.weight), 1)
        maps = self.op("Conv", images, kernel, strides=embed.patches.stride)
        tokens = self.op("Transpose", self.op("Reshape", maps, [self.width, -1]))
        tokens = self.op("Pad", tokens, [1, 0, 0, 0])
        offsets = _array(embed.positions[0])
        offsets[:1] += _array(embed.class_token[0])
        offsets[1:] += _array(embed.patches.bias)
        return self.op("Add", tokens, offsets @ self.into_stream)

    def _attend(self, tokens: str, block: Any) -> str:
        joint = self._read(tokens, block.norm1, block.query, block.key, block.value)
        parts = self.ops("Split", 3, self.op("Unsqueeze", joint, [0]), axis=2, num_outputs=3)
        # A merged token draws the attention that its patches would have drawn together.
        bias = self.op("Reshape", self.op("Log", self.sizes), [1, 1, 1, -1])
        bias = self.op("Expand", bias, [1, 1, self.count, self.count])
        attended = self.op(
            "MultiHeadAttention", *parts, "", "", bias, num_heads=block.heads, domain=RUNTIME
        )
        return self.op("Squeeze", attended, [0])

    def _merge(self, tokens: str, pairs: int) -> str:
        """Average `pairs` odd tokens into their likest even ones (Bolya et al., 2023, "ToMe").

        Pairs are ranked by Ward's criterion, which spares tokens that already hold many patches.
        """
        odd, even = np.arange(1, self.count, 2), np.arange(2, self.count, 2)
        unit = self.op("LpNormalization", tokens)
        likeness = self.op(
            "Gemm", self.op("Gather", unit, odd), self.op("Gather", unit, even), transB=1
        )
        inverse = self.op("Reciprocal", self.sizes)
        across = self.op("Transpose", self.op("Gather", inverse, even))
        lightness = self.op("Add", self.op("Gather", inverse, odd), across)
        cost = self.op("Div", self.op("Sub", 1.0, likeness), lightness)
        least = self.op("ReduceMin", cost, [1], keepdims=0)
        _, order = self.ops("TopK", 2, least, [len(odd)], largest=0)
        going, staying = self.ops("Split", 2, order, [pairs, len(odd) - pairs])
        partners = self.op("Gather", self.op("ArgMin", cost, axis=1), going)
        going, staying = (self.op("Gather", odd, chosen) for chosen in (going, staying))

        def summed(rows: str) -> str:
            joining = self.op("Gather", rows, going)
            receiving = self.op("Gather", rows, even)
            joined = self.op("ScatterND", receiving, partners, joining, reduction="add")
            kept = self.op("Gather", rows, self.op("Concat", [0], staying, axis=0))
            return self.op("Concat", kept, joined, axis=0)

        totals = summed(self.op("Mul", tokens, self.sizes))
        self.sizes, self.count = summed(self.sizes), self.count - pairs
        return self.op("Div", totals, self.sizes)

    def _pool(self, tokens: str, pool: Any, patches: int) -> str:
        weighted = self.op("Mul", self._normed(tokens, pool.norm), self.sizes)
        picks = np.zeros((2, self.count))
        picks[0, 0], picks[1, 1:] = 1, 1 / patches
        pooled = self.op("MatMul", picks[: pool.vectors], weighted)
        unrotate = self.rotation.T * _array(pool.norm.weight)
        return self.op("Flatten", self.op("Gemm", pooled, unrotate, _array(pool.norm.bias)), axis=0)

    def _normed(self, tokens: str, norm: nn.LayerNorm) -> str:
        """LayerNorm without its scale and shift, for tokens that are already centred."""
        ones = np.ones(self.width)
        return self.op("SimplifiedLayerNormalization", tokens, ones, epsilon=norm.eps, axis=-1)

    def _read(self, tokens: str, norm: nn.LayerNorm, *layers: nn.Linear) -> str:
        weight = _array(torch.cat([layer.weight for layer in layers]))
        bias = _array(torch.cat([layer.bias for layer in layers])) + weight @ _array(norm.bias)
        weight = (weight * _array(norm.weight)) @ self.rotation
        return self._product(self._normed(tokens, norm), weight, bias)

    def _outward(self, layer: nn.Linear, scale: Tensor | float) -> tuple[np.ndarray, np.ndarray]:
        """The weight and bias with which a layer's scaled output joins the rotated tokens."""
        outward = self.into_stream.T * _array(torch.as_tensor(scale))
        return outward @ _array(layer.weight), outward @ _array(layer.bias)

    def _exact_product(self, inputs: str, weight: np.ndarray, bias: np.ndarray) -> str:
        return self.op("Gemm", inputs, weight.T, bias)

    def _product_by_token(self, inputs: str, weight: np.ndarray, bias: np.ndarray) -> str:
        """For the GELU's outputs, whose peaks differ greatly from token to token."""
        peaks = self.op("Max", self.op("ReduceMax", inputs, [1]), 0.5)
        product = self._product(self.op("Mul", inputs, self.op("Reciprocal", peaks)), weight, "")
        return self.op("Add", self.op("Mul", product, peaks), bias)

    def _product(self, inputs: str, weight: np.ndarray, bias: np.ndarray | str) -> str:
        values, scale = quantize(weight)
        return self.op("DynamicQuantizeMatMul", inputs, values.T, scale, "", bias, domain=RUNTIME)


def _array(tensor: Tensor) -> np.ndarray:
    """A copy in float64, so that rounding to 8 bits comes out the same on every machine."""
    return tensor.detach().cpu().numpy().astype(np.float64)
