"""Plain functions over tensors, for use in any training loop."""

from unseen.deep.losses.alignment import coral, mmd
from unseen.deep.losses.decorrelation import Decorrelation
from unseen.deep.losses.invariance import dir
from unseen.deep.losses.polarization import poem
from unseen.deep.losses.risk import irm, vrex
from unseen.deep.losses.variational import miro

__all__ = ["Decorrelation", "coral", "dir", "irm", "miro", "mmd", "poem", "vrex"]
