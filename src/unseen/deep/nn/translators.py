import hashlib
from typing import Literal

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from unseen.deep.core import Sources
from unseen.deep.methods.translators import Translator
from unseen.deep.methods.translators.color import ColorMap
from unseen.deep.methods.translators.gan_game import GanShape
from unseen.deep.methods.translators.gan_start import WarmGame
from unseen.deep.methods.translators.gan_training import GanPlan, StarGan
from unseen.deep.methods.translators.linear import LinearMap
from unseen.deep.methods.translators.warp import Warp
from unseen.learners.settings import Settings
from unseen.support.errors import UserError, unknown_name

_KINDS = ("color", "warp", "gan", "linear")
_GAN_BATCH = 16


def fit_translator(
    kind: Literal["color", "warp", "gan", "linear"],
    inputs: Tensor,
    labels: ArrayLike | Tensor,
    domains: ArrayLike | Tensor,
    *,
    steps: int = WarmGame.default_steps,
    seed: int = 0,
) -> Translator:
    """Fit the translator between domains that the method `dir-KIND` uses.

    Args:
        kind: "color", "warp" or "gan" for images, or "linear" for features.
        inputs: A float32 tensor of N×C×S×S images in 0-1, or of N×D features.
        labels: Each input's class, counted from 0.
        domains: Each input's domain, counted from 0.
        steps: Training steps, for "gan".
        seed: The seed, for "gan".

    Returns:
        A frozen module on the device of `inputs`. Call it with inputs, their domains and their
        destinations.

    Example:
        >>> translate = fit_translator("color", images, labels, domains)
        >>> translate(images, domains, domains.roll(1)).clamp(0, 1)
    """
    if kind not in _KINDS:
        raise unknown_name("translator", kind, _KINDS)
    _check(kind, inputs)
    inputs, size = inputs.detach(), inputs.shape[1]
    labels, domains = _codes("labels", labels, len(inputs)), _codes("domains", domains, len(inputs))
    if (count := len(np.unique(domains))) < 2 or domains.max() >= count:
        raise UserError("A translator needs two or more domains, numbered from 0 with no gap.")
    translator: Translator
    if kind == "gan":
        shape = GanShape(size, inputs.shape[-1], count, int(labels.max()) + 1)
        plan = GanPlan(WarmGame, shape, steps, _GAN_BATCH, False, seed, ())
        translator = StarGan(plan, Settings().checkpoint_seconds)
    else:
        translator = (
            Warp(count)
            if kind == "warp"
            else (ColorMap if kind == "color" else LinearMap)(count, size)
        )
    digest = hashlib.sha256()
    for values in (inputs.cpu().contiguous().numpy(), labels, domains):
        digest.update(values.data)
    translator.to(inputs.device).fit(Sources.of(inputs, labels, domains, digest.hexdigest()))
    return translator.requires_grad_(False).eval()


def _check(kind: str, inputs: Tensor) -> None:
    if not (isinstance(inputs, Tensor) and inputs.dtype == torch.float32 and inputs.numel()):
        raise UserError("A translator's inputs must be a float32 tensor, with a row or more.")
    shape = tuple(inputs.shape)
    if kind == "linear":
        if len(shape) != 2 or not inputs.isfinite().all():
            raise UserError(f"The linear translator takes N×D finite features. These are {shape}.")
    elif len(shape) != 4 or shape[2] != shape[3] or (kind == "gan" and shape[2] % 4):
        fours = ", with S a multiple of 4" if kind == "gan" else ""
        raise UserError(f"The {kind} translator takes N×C×S×S images{fours}, not {shape}.")
    elif not 0 <= inputs.min() <= inputs.max() <= 1:
        raise UserError(
            f"The {kind} translator takes images in 0-1, and these run from {inputs.min():.3g} to "
            f"{inputs.max():.3g}. Normalise them after translating."
        )


def _codes(name: str, values: ArrayLike | Tensor, count: int) -> np.ndarray:
    codes = np.asarray(values.cpu() if isinstance(values, Tensor) else values)
    if codes.shape != (count,) or codes.dtype.kind not in "iu" or codes.min() < 0:
        raise UserError(f"{name} must be {count} integers from 0, one for each input.")
    return codes.astype(np.int64)
