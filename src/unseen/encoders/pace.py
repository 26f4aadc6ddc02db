"""How fast this machine computes an encoder's features."""

import time
from dataclasses import dataclass

import numpy as np
from PIL import Image

from unseen.encoders.cache import encoded
from unseen.encoders.frozen import FrozenEncoder
from unseen.encoders.pictures import made_up_picture
from unseen.support.threads import cores

_SECONDS_TIMED = 0.5


@dataclass(frozen=True)
class Pace:
    """In seconds by the clock, on all cores. Decoding the images is not counted."""

    preparation: float
    """What starting the pass took here, and takes each further process."""
    per_image: float


_measured: dict[tuple[object, ...], Pace] = {}


def pace(encoder: FrozenEncoder) -> Pace:
    """Measured once in a process, in a second or two. That of A+B is the sum of its members'."""
    paces = []
    for member in encoder.members:
        key = (member.key, member.batch, cores())
        if key not in _measured:
            _measured[key] = _measure(member)
        paces.append(_measured[key])
    return Pace(sum(each.preparation for each in paces), sum(each.per_image for each in paces))


def _measure(encoder: FrozenEncoder) -> Pace:
    picture = Image.fromarray(made_up_picture(encoder.image_size).transpose(1, 2, 0))

    def seconds_for(images: int) -> float:
        started = time.perf_counter()
        list(encoded([picture] * images, [encoder], [np.arange(images)]))
        return time.perf_counter() - started

    images = encoder.batch if encoder.batch > 1 else cores()
    preparation = seconds_for(images)  # the first images also pay for loading and allocating
    images *= min(32, max(2, round(_SECONDS_TIMED / seconds_for(images))))
    return Pace(preparation, seconds_for(images) / images)
