"""Catching a method that was written for images, when a run gives it cached features."""

from collections.abc import Callable
from typing import TypeVar

from torch import Tensor

from unseen.deep.core.batch import Batch
from unseen.deep.core.method import Method
from unseen.deep.core.step import Step
from unseen.learners.learner import Need
from unseen.support.errors import Unsuitable

T = TypeVar("T")


def expects_pixels(method: Method) -> bool:
    """Whether it has not said that it can alter anything else."""
    return not method.alters_any_inputs and Need.FEATURES not in method.needs


def guarded_batch(method: Method, batch: Batch) -> Batch:
    rows = _rows(batch.inputs)
    try:
        altered = method.alter_batch(batch)
    except (IndexError, RuntimeError, TypeError, ValueError) as error:
        raise Unsuitable(f"{_complaint(method)} It failed with: {error}") from error
    # Dropping, repeating or reordering rows suits any inputs.
    if not _rows(altered.inputs) <= rows:
        raise Unsuitable(_complaint(method))
    return altered


def guarded_views(method: Method, hook: Callable[[Step], T], step: Step) -> T:
    before = step.further_views
    result = hook(step)
    if step.further_views > before:
        raise Unsuitable(_complaint(method))
    return result


def _rows(inputs: Tensor) -> set[bytes]:
    return {row.tobytes() for row in inputs.detach().float().cpu().numpy()}


def _complaint(method: Method) -> str:
    return (
        f"{method.name} alters its inputs, and here those are cached features, not images. "
        "Declare needs = frozenset({Need.PIXELS}) and use --preset finetune or scratch. "
        "If it is meant for features too, declare alters_any_inputs = True."
    )
