"""Which device a run uses, and with which other processes."""

import atexit
import functools
import os
import re
from datetime import timedelta

import torch
import torch.distributed as dist

from unseen.deep.core.team import Team
from unseen.learners.devices import process_count
from unseen.support.errors import UserError
from unseen.support.progress import log

_PATIENCE = timedelta(days=7)
"""The leader may train a translator for hours alone. A dead process is noticed at once anyway."""


def pick_device(name: str) -> torch.device:
    if is_auto := name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu"
    kind, _, number = name.partition(":")
    if kind not in ("cpu", "cuda", "mps") or (number and not number.isdigit()):
        raise UserError(f"Unknown device {name!r}. Use auto, cpu, cuda, cuda:N or mps.")
    index = int(number or os.environ.get("LOCAL_RANK", "0"))
    if (kind == "cuda" and index >= torch.cuda.device_count()) or (
        kind == "mps" and not torch.mps.is_available()
    ):
        raise UserError(f"PyTorch finds no device {kind}:{index} here. Use --device cpu.")
    if kind == "cuda" and not _has_kernels_for(index):
        cause = (
            f"This build of PyTorch has no kernels for {torch.cuda.get_device_name(index)} "
            f"(cuda:{index}). pytorch.org lists the builds for other cards."
        )
        if not is_auto:
            raise UserError(f"{cause} Install one, or use --device cpu.")
        warn_once(f"{cause} Using the CPU.")
        return torch.device("cpu")
    return torch.device(kind, index) if kind == "cuda" else torch.device(kind)


def gpu_count() -> int:
    return torch.cuda.device_count()


def _has_kernels_for(index: int) -> bool:
    """Decided without launching one, which would take memory on a card that workers need."""
    built = re.findall(r"(sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list()))
    if not built:  # ROCm names its targets in another way
        return True
    major, minor = torch.cuda.get_device_capability(index)
    # A binary runs on later cards of its own generation, and PTX on every later card.
    return any(
        int(target) <= 10 * major + minor and (form == "compute" or int(target) // 10 == major)
        for form, target in built
    )


@functools.cache
def warn_once(message: str) -> None:
    log.warning(message)


def image_layout(device: torch.device) -> torch.memory_format:
    """Channels-last is faster, but on MPS it gives BatchNorm wrong gradients (pytorch#175189)."""
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


def join_team(device: torch.device) -> Team:
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if process_count() == 1:
        return Team()
    if device.type == "mps":
        raise UserError("Processes cannot share a run on mps. Use --device cpu, or no torchrun.")
    if not dist.is_initialized():
        # Decisions travel over gloo, so that they never wait for a GPU.
        with_nccl = device.type == "cuda" and dist.is_nccl_available()
        dist.init_process_group("cpu:gloo,cuda:nccl" if with_nccl else "gloo", timeout=_PATIENCE)
        atexit.register(_leave_team)
    return Team(dist.get_rank(), dist.get_world_size())


def _leave_team() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()
