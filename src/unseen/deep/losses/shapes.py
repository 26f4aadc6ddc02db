"""Checks and conversions for losses that take one tensor per domain."""

from collections.abc import Sequence

import torch
from torch import Tensor

from unseen.support.errors import UserError


def domain_matrices(values: Sequence[Tensor], what: str, least_rows: int = 1) -> list[Tensor]:
    """Matrices of one width, in float32 unless they are more precise already."""
    matrices = list(values)
    if not matrices:
        raise UserError(f"{what} is empty. Give a list of one matrix per domain.")
    for domain, matrix in enumerate(matrices):
        if not isinstance(matrix, Tensor) or matrix.ndim != 2:
            raise UserError(
                f"{what} must be a list of one 2-D tensor per domain, with a row per example, "
                f"but item {domain} is {_describe(matrix)}."
            )
        if matrix.shape[1] != matrices[0].shape[1]:
            raise UserError(
                f"{what} must have the same width in every domain, but domain 0 has "
                f"{matrices[0].shape[1]} columns and domain {domain} has {matrix.shape[1]}."
            )
        if len(matrix) < least_rows:
            raise UserError(
                f"{what} needs at least {least_rows} row(s) per domain, but domain {domain} has "
                f"{len(matrix)}. Use a larger batch, or leave that domain out."
            )
    return [matrix.to(torch.promote_types(matrix.dtype, torch.float32)) for matrix in matrices]


def labelled_logits(
    logits: Sequence[Tensor], labels: Sequence[Tensor], least_rows: int = 1
) -> list[tuple[Tensor, Tensor]]:
    """Each domain's logits with its class numbers."""
    matrices = domain_matrices(logits, "logits", least_rows)
    if len(labels) != len(matrices):
        raise UserError(
            f"logits has {len(matrices)} domains and labels has {len(labels)}. "
            "Give a list of one tensor per domain for each."
        )
    for domain, (matrix, classes) in enumerate(zip(matrices, labels, strict=True)):
        fits = isinstance(classes, Tensor) and classes.shape == matrix.shape[:1]
        if not fits or classes.is_floating_point():
            raise UserError(
                f"labels of domain {domain} must be a 1-D tensor of {len(matrix)} integer class "
                f"numbers, not {_describe(classes)}."
            )
    return [(matrix, classes.long()) for matrix, classes in zip(matrices, labels, strict=True)]


def _describe(value: object) -> str:
    if isinstance(value, Tensor):
        return f"a {value.dtype} tensor of shape {tuple(value.shape)}"
    return f"a {type(value).__name__}"
