"""How a device computes a run's encoders: in which precision, and with which shortcuts."""

import torch
from torch import Tensor

from unseen.deep.backbones.convolutions import ConvolutionTrace
from unseen.deep.backbones.load import SMALL_CNN
from unseen.deep.core import Batch, Setup, Step, Task
from unseen.deep.randomness import seeded
from unseen.deep.training.device import warn_once
from unseen.support import plugins

_LEAST_SIDE_FOR_BF16 = 24
"""With smaller images, a CPU's casts cost what its faster products save."""


def low_precision(task: Task, device: torch.device) -> torch.dtype | None:
    """The type that encoders compute in, or None for float32."""
    settings = task.settings
    if settings.precision != "auto":
        return {"fp32": None, "bf16": torch.bfloat16, "fp16": torch.float16}[settings.precision]
    if task.inputs == "features":
        return None
    if device.type == "cpu":
        gains = cpu_has_bf16() and settings.image_size >= _LEAST_SIDE_FOR_BF16
        return torch.bfloat16 if gains and not _is_own(task) else None
    # On a GPU, tiny networks wait on kernel launches, and casts would only add more.
    if device.type != "cuda" or settings.backbone == SMALL_CNN:
        return None
    native_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.bfloat16 if native_bf16 else torch.float16


def cpu_has_bf16() -> bool:
    """In hardware, and allowed to oneDNN, which would otherwise emulate it slowly."""
    return torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


def suit_to_cpu(setup: Setup, batch: Batch, precision: torch.dtype | None) -> torch.dtype | None:
    """Give the encoders their cheaper convolutions, and return the precision that is safe."""
    if _is_own(setup.task):
        return precision
    settings, probe = setup.task.settings, _first_row(batch)

    def encode() -> list[Tensor]:
        step = Step(0, probe, setup)
        passes = [step.encoded(name) for name in setup.encoders]
        return [value for one in passes for value in (one.features, *one.maps.values())]

    networks = [setup.network, *setup.encoders.values()]
    modes = {module: module.training for network in networks for module in network.modules()}
    for network in networks:
        network.eval()
    with seeded(probe.inputs.device, "survey"):
        survey = ConvolutionTrace(networks, encode)
        if precision == torch.bfloat16 and survey.strides_over_one_position:
            precision = None
            if settings.precision == "bf16":
                warn_once(
                    f"At {settings.image_size} px, {settings.backbone} takes a stride over a 1×1 "
                    "map, where PyTorch's bf16 gradients are wrong on a CPU. Using float32."
                )
        if not settings.compile:
            survey.streamline(
                bf16=precision == torch.bfloat16,
                # Wider registers speed up plain convolutions more than they do Winograd's.
                winograd=precision is None and torch.backends.cpu.get_cpu_capability() == "AVX2",
                frozen_norms=settings.freeze_bn,
            )
    for module, training in modes.items():
        module.training = training
    return precision


def _is_own(task: Task) -> bool:
    """A user's network runs as it was written, since it may train otherwise than a survey sees."""
    return task.settings.backbone in plugins.backbones


def _first_row(batch: Batch) -> Batch:
    sizes = tuple(int(domain == batch.present[0]) for domain in range(len(batch.sizes)))
    factors = {name: values[:1] for name, values in batch.factors.items()}
    return Batch(batch.inputs[:1], batch.labels[:1], batch.domains[:1], sizes, factors)
