"""What goes into a feature vector: a backbone's own output, and summaries of its patches."""

import math
from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from unseen.deep.backbones.encoder import Encoded, Encoder, StageEdit
from unseen.deep.backbones.layers import TokenPool, twin
from unseen.support.errors import UserError, unknown_name
from unseen.support.progress import log

OWN = "own"
PATCHES = "patches"
SETS: dict[str, list[tuple[str, int | None]]] = {
    "rich": [("centre", 8), ("centre", 10), ("centre", None)],
    "means": [("mean", 8), ("mean", 10), ("mean", None)],
    "spots": [("centre", 10), ("unusual", 8), ("unusual", 9), ("unusual", 10)],
}
"""Names for several summaries, with blocks in twelfths of the depth and None for the end."""
NORM_EPS = 1e-5
_MOST_PLACES = 16
_UNUSUAL_SHARE = 0.15

SUMMARIES: dict[str, Callable[[Tensor], Tensor]] = {
    "mean": lambda patches: patches.mean(1),
    "centre": lambda patches: patches[:, central(patches.shape[1])].mean(1),
    "max": lambda patches: patches.amax(1),
    "std": lambda patches: patches.std(1, correction=0),
    "unusual": lambda patches: _unusual(patches).mean(1),
}


def central(patches: int) -> list[int]:
    """The patches in about the middle half of each side of a square grid."""
    side = math.isqrt(patches)
    margin = min((side + 2) // 4, (side - 1) // 2)
    middle = range(margin, side - margin)
    return [row * side + column for row in middle for column in middle]


def count_unusual(patches: int) -> int:
    return math.ceil(_UNUSUAL_SHARE * patches)


def _unusual(patches: Tensor) -> Tensor:
    """Those least like their image's mean patch, such as a crack in a plain surface."""
    likeness = patches @ patches.mean(1)[..., None]
    least = likeness.topk(count_unusual(patches.shape[1]), 1, largest=False).indices
    return patches.take_along_dim(least, 1)


def read_part(part: str) -> tuple[str, int | None]:
    """The summary and the block in a name such as `max@8`."""
    summary, at, block = part.partition("@")
    if summary not in SUMMARIES:
        raise unknown_name("pooling", summary, [OWN, *SETS, *SUMMARIES])
    if at and not (block.isdecimal() and int(block)):
        raise UserError(f"In pooling, {part!r} needs a block's number after the @, as in max@8.")
    return summary, int(block) if at else None


def block_at(twelfths: int, encoder: Encoder) -> int:
    return max(1, round(twelfths * (len(encoder.stages) - 1) / 12))


def summaries_for(pooling: str, encoder: Encoder) -> list[str]:
    """The parts that `pooling` adds to this encoder's own output."""
    depth = len(encoder.stages) - 1
    parts = []
    for name in (name.strip() for name in pooling.lower().split("+")):
        if name in SETS:
            parts += [f"{kind}@{block_at(at, encoder)}" if at else kind for kind, at in SETS[name]]
        elif name != OWN:
            summary, block = read_part(name)
            if block and block > depth and encoder.layout != "vectors":
                raise UserError(f"pooling names block {block}, and this backbone has {depth}.")
            parts.append(f"{summary}@{block}" if block else summary)
    # Any other pool already averages the last stage.
    parts = [p for p in dict.fromkeys(parts) if p != "mean" or isinstance(encoder.pool, TokenPool)]
    if parts and encoder.layout == "vectors":
        log.warning("This backbone's patches are out of reach, so it gives its own output alone.")
        return []
    return parts


class Summarized(Encoder):
    """An encoder's own output, followed by the `summaries`. It has the same weights."""

    def __init__(self, encoder: Encoder, summaries: Sequence[str], width: int) -> None:
        super().__init__(
            dict(encoder.stages.items()),
            encoder.pool,
            width,
            layout=encoder.layout,
            normalize=encoder.normalize,
            pretrained=encoder.pretrained,
        )
        self.summaries = [read_part(part) for part in summaries]

    def trace(
        self, inputs: Tensor, edit: StageEdit | None = None, *, keep_maps: bool = True
    ) -> Encoded:
        parts: dict[int, Tensor] = {}

        def summarize(stage: str, value: Tensor) -> Tensor:
            value = edit(stage, value) if edit else value
            for index, (summary, block) in enumerate(self.summaries):
                if self.position(stage) == (block or len(self.stages) - 1):
                    parts[index] = SUMMARIES[summary](self._patches(value, is_end=block is None))
            return value

        own = super().trace(inputs, summarize, keep_maps=keep_maps)
        in_order = (parts[index] for index in range(len(self.summaries)))
        return Encoded(torch.cat([own.features, *in_order], dim=1), own.maps)

    def _patches(self, value: Tensor, is_end: bool) -> Tensor:
        """Normalised, or the few tokens of a huge norm would rule every summary."""
        tokens = value.flatten(2).transpose(1, 2) if self.layout == "maps" else value
        if is_end and isinstance(self.pool, TokenPool):
            tokens = self.pool.norm(tokens)
        else:
            tokens = F.layer_norm(tokens, tokens.shape[2:], eps=NORM_EPS)
        return tokens[:, getattr(self.pool, "prefix", 0) :]


class Patches(Encoder):
    """Gives every normalised patch after `block`, and runs no further. It has the same weights."""

    def __init__(self, encoder: Encoder, block: int, width: int) -> None:
        stages, shared = dict(encoder.stages.items()), ("layout", "normalize", "pretrained")
        super().__init__(stages, encoder.pool, width, **{k: getattr(encoder, k) for k in shared})
        self.block = block

    def trace(
        self, inputs: Tensor, edit: StageEdit | None = None, *, keep_maps: bool = True
    ) -> Encoded:
        return Encoded(self.patches(inputs).flatten(1), {})

    def patches(self, inputs: Tensor) -> Tensor:
        """N × places × channels. A network whose patches are out of reach has one place."""
        if self.layout == "vectors":
            return super().trace(inputs, keep_maps=False).features[:, None]
        value = self.up_to(list(self.stages)[min(self.block, len(self.stages) - 1)])(inputs)
        if self.layout == "maps":
            step = -(-value.shape[-1] // _MOST_PLACES)
            value = F.avg_pool2d(value, step).flatten(2).transpose(1, 2)
        tokens = F.layer_norm(value, value.shape[2:], eps=NORM_EPS)
        return tokens[:, getattr(self.pool, "prefix", 0) :]


def summary_widths(encoder: Encoder, parts: Sequence[str], blank: Tensor) -> list[int]:
    """The width of each part, for images like `blank`."""
    if not parts:
        return []
    with torch.no_grad():
        if encoder.layout == "tokens":
            return [twin(encoder.up_to("embed")).eval()(blank).shape[2]] * len(parts)
        maps = list(twin(encoder).eval().trace(blank).maps.values())
    return [maps[read_part(part)[1] or -1].shape[1] for part in parts]
