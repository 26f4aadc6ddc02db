"""Sources made straight from tensors, for testing translators without a run."""

import numpy as np
import torch
from torchvision.transforms.v2.functional import InterpolationMode, rotate

from unseen.deep.core import Sources, Task
from unseen.learners.settings import Settings

CPU = torch.device("cpu")


def sources_of(inputs, labels, domains, folder=None, warn=None, key="toy"):
    return Sources(
        labels=np.asarray(labels),
        domains=np.asarray(domains),
        inputs=lambda rows: inputs[rows],
        augmented=lambda rows, seed: inputs[rows].roll(seed % 3, -1),
        restyled=None,
        batch=None,
        key=key,
        seed=0,
        device=CPU,
        folder=folder,
        pictures=folder,
        warn=warn,
    )


def task_of(domains, inputs="pixels"):
    return Task(Settings(), (), tuple(domains), {}, inputs, pretrained=False)


def turned_shapes(degrees, per_class=12, side=16):
    """An L, a T and a 7 in each domain. No image of one domain recurs in another."""
    random = torch.Generator().manual_seed(0)
    shapes = torch.zeros(3, 1, side, side)
    shapes[0, :, 4:12, 5:7] = shapes[0, :, 10:12, 5:11] = 1
    shapes[1, :, 4:6, 4:12] = shapes[1, :, 4:12, 7:9] = 1
    shapes[2, :, 4:6, 6:12] = shapes[2, :, 4:13, 10:12] = 1
    labels = torch.arange(3).repeat_interleave(per_class)
    images = []
    for angle in degrees:
        ink = 0.6 + 0.4 * torch.rand(len(labels), 1, side, side, generator=random)
        images.append(rotate(shapes[labels] * ink, angle, InterpolationMode.BILINEAR))
    domains = np.repeat(np.arange(len(degrees)), len(labels))
    return torch.cat(images), labels.repeat(len(degrees)).numpy(), domains


def to(domain, inputs):
    """The same domain for every input."""
    return torch.full((len(inputs),), domain)
