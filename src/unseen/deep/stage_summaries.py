"""What each stage of a network makes of an image, in a few numbers.

Training leaves little but the classes in a network's last features, so a foreign image looks like
one of them. Earlier stages still show colour and texture, and the input check reads those.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from unseen.deep.backbones.encoder import Encoder
from unseen.deep.core.network import Network
from unseen.learners.task import Task

_MOST_STAGES, _MOST_CHANNELS = 5, 256


def can_summarize(network: Network, task: Task) -> bool:
    """A network with an `embed` of its own may give its encoder other inputs."""
    return task.inputs != "features" and type(network).embed is Network.embed


def summarized(encoder: Encoder, inputs: Tensor) -> list[Tensor]:
    """The encoder's features, and then unit rows for some evenly spaced stages."""
    names, summaries = list(encoder.stages), []
    chosen = [names[round(at)] for at in np.linspace(0, len(names) - 1, _MOST_STAGES).tolist()]

    def note(name: str, output: Tensor) -> Tensor:
        if name in chosen:
            summaries.append(_summary(output))
        return output

    features = encoder.trace(inputs, note, keep_maps=False).features
    return [features, *summaries]


def _summary(output: Tensor) -> Tensor:
    """Each channel's mean and standard deviation over the positions of maps or tokens."""
    places = output.transpose(1, 2) if output.ndim == 3 else output[..., None].flatten(2)
    places = places[:, :_MOST_CHANNELS].float()
    mean = places.mean(2, keepdim=True)
    deviation = ((places - mean).square().mean(2) + 1e-12).sqrt()
    return F.normalize(torch.cat([mean[..., 0], deviation], dim=1), dim=1)
