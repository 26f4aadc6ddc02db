"""Sharing one step between processes.

Only the encoders' work is divided. Their outputs are gathered with their gradients, and every
process then computes the same loss on the whole batch, so a method needs no distributed code.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from unseen.support.errors import UnseenError, UserError
from unseen.support.faults import CONTINUES

Result = TypeVar("Result")


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def share(self, rows: Tensor) -> Tensor:
        """This process's rows. Taking every n-th gives it a slice of each domain."""
        return rows if self.size == 1 else rows[self.rank :: self.size]

    def gather(self, share: Tensor, total: int) -> Tensor:
        """Undo `share`, for a result that has `total` rows in all."""
        return share if self.size == 1 else _Gather.apply(share, total, self)

    def average_gradients(self, parameters: Sequence[Tensor]) -> None:
        gradients = [p.grad for p in parameters if p.grad is not None] if self.size > 1 else []
        if not gradients:
            return
        flat = torch.cat([gradient.reshape(-1) for gradient in gradients])
        with _together():
            dist.all_reduce(flat)
        pieces = flat.div_(self.size).split([gradient.numel() for gradient in gradients])
        for gradient, piece in zip(gradients, pieces, strict=True):
            gradient.copy_(piece.view(gradient.shape))

    def from_leader(self, value: Any) -> Any:
        """The first process's value, on every process."""
        box = [value]
        if self.size > 1:
            with _together():
                dist.broadcast_object_list(box)
        return box[0]

    def by_leader(self, work: Callable[[], Result]) -> Result:
        """Have the first process work while the others wait. All get its result, or its error."""
        if not self.leads:
            result, failure = self.from_leader(None)
            if failure is not None:
                raise failure
            return result
        try:
            result = work()
        except UnseenError as error:
            plain = UserError if isinstance(error, UserError) else UnseenError  # these unpickle
            self.from_leader((None, plain(str(error))))
            raise
        self.from_leader((result, None))
        return result

    def highest(self, number: int) -> int:
        """The greatest of the processes' numbers. It does not wait for a GPU."""
        if self.size == 1:
            return number
        box = torch.tensor(int(number))
        with _together():
            dist.all_reduce(box, dist.ReduceOp.MAX)
        return int(box)


@contextmanager
def _together() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        raise UnseenError(
            f"Another process of this run has stopped, or cannot be reached. {CONTINUES} "
            f"({str(error).splitlines()[0]})"
        ) from error


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, share: Tensor, total: int, team: Team) -> Tensor:
        ctx.team = team
        padded = share.new_zeros(-(-total // team.size), *share.shape[1:])
        padded[: len(share)] = share
        shares = [torch.empty_like(padded) for _ in range(team.size)]
        with _together():
            dist.all_gather(shares, padded)
        return torch.stack(shares, dim=1).flatten(0, 1)[:total]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        # Gradients are averaged over processes later, and only this one holds these rows.
        return ctx.team.share(gradient) * ctx.team.size, None, None
