"""Plain functions over tensors, for use in any training loop."""

from unseen.losses.alignment import coral, mmd
from unseen.losses.decorrelation import Decorrelation
from unseen.losses.invariance import dir
from unseen.losses.polarization import poem
from unseen.losses.risk import irm, vrex
from unseen.losses.variational import miro

__all__ = ["Decorrelation", "coral", "dir", "irm", "miro", "mmd", "poem", "vrex"]
