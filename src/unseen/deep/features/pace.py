"""How fast this machine computes a backbone's features."""

import time
from dataclasses import dataclass

import numpy as np
import torch

from unseen.deep.backbones.load import Backbone
from unseen.deep.features.cached import engine_for
from unseen.deep.features.fast_pass import made_up_pictures

_SECONDS_TIMED = 0.5


@dataclass(frozen=True)
class Pace:
    """In seconds by the clock, on all of torch's threads. Decoding the images is not counted."""

    preparation: float
    """What starting the pass took here, and takes each further process."""
    per_image: float


_measured: dict[tuple[object, ...], Pace] = {}


def pace(backbone: Backbone, device: torch.device) -> Pace:
    """Measured once in a process, in a second or two. That of A+B is the sum of its members'."""
    paces = []
    for member in backbone.members:
        key = (member.key, member.fast, device, torch.get_num_threads())
        if key not in _measured:
            _measured[key] = _measure(member, device)
        paces.append(_measured[key])
    return Pace(sum(each.preparation for each in paces), sum(each.per_image for each in paces))


def _measure(backbone: Backbone, device: torch.device) -> Pace:
    began = time.perf_counter()
    engine = engine_for(backbone, device)
    picture = made_up_pictures(1, backbone.architecture["image_size"])[0]

    def seconds_for(images: int) -> float:
        started = time.perf_counter()
        list(engine.stream(lambda _: picture, np.arange(images)))
        return time.perf_counter() - started

    images = engine.batch * (torch.get_num_threads() if device.type == "cpu" else 1)
    once = seconds_for(images)  # the first images also pay for allocating
    preparation = time.perf_counter() - began
    images *= min(32, max(2, round(_SECONDS_TIMED / once)))
    return Pace(preparation, seconds_for(images) / images)
