"""What a method is told, and may add to, before training starts."""

from collections.abc import Callable
from dataclasses import dataclass, field

from torch import nn

from unseen.deep.backbones.encoder import Encoder
from unseen.deep.core.network import Network
from unseen.learners.task import Task

CLASS_ENCODER = "class"


@dataclass(frozen=True)
class Branch:
    """A further encoder. With a `trunk`, it starts from that stage of the class encoder."""

    encoder: Encoder
    trunk: str | None = None


@dataclass
class Setup:
    task: Task
    network: Network
    input_shape: tuple[int, ...]
    """The shape of one row of `Batch.inputs`."""
    new_encoder: Callable[[], Encoder]
    """Another encoder like the class encoder: the same pretrained weights, or new random ones."""
    new_head: Callable[[int], nn.Module]
    """Another head like the class head, with that many outputs."""
    branches: dict[str, Branch] = field(default_factory=dict)
    cached_stages: tuple[str, ...] = ()
    """The backbone's frozen stages that the encoders lack, since the inputs are their output."""

    def add_encoder(self, name: str, trunk: str | None = None) -> Encoder:
        """Add an encoder that `Step.encoded(name)` runs. The caller keeps it as a submodule.

        It shares the class encoder's stages up to `trunk`, and always its frozen ones.
        """
        base = self.network.encoder
        shared = [*base.frozen_stages, *([trunk] if trunk else [])]
        trunk = max(shared, key=base.position, default=None)
        encoder = self.new_encoder()
        self.branches[name] = Branch(encoder.after(trunk) if trunk else encoder, trunk)
        return self.branches[name].encoder

    @property
    def encoders(self) -> dict[str, Encoder]:
        """Every encoder by name, the class encoder first."""
        further = {name: branch.encoder for name, branch in self.branches.items()}
        return {CLASS_ENCODER: self.network.encoder, **further}
