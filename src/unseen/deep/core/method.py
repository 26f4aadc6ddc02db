"""The hooks through which a method changes training."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from torch import Tensor, nn

from unseen.deep.core.batch import Batch
from unseen.deep.core.network import Network
from unseen.deep.core.setup import Setup
from unseen.deep.core.sources import Sources
from unseen.deep.core.step import Step
from unseen.learners.learner import Learner
from unseen.learners.task import Task


@dataclass(frozen=True)
class Term:
    """A loss term. `value` is logged, and `weight * value` is minimised."""

    value: Tensor
    weight: float = 1.0


Terms = Mapping[str, Tensor | Term]
Weights = dict[str, Tensor]
"""Values for some or all of the network's parameters and buffers, by name."""


@dataclass(frozen=True)
class Group:
    """Parameters that the main update trains, at a multiple of the run's learning rate."""

    parameters: Sequence[nn.Parameter]
    lr_scale: float = 1.0


@dataclass(frozen=True)
class Phase:
    """A further update in each step, with an optimiser of its own that the trainer keeps."""

    parameters: Sequence[nn.Parameter]
    terms: Callable[[Step], Terms]
    """What to minimise. No terms, no update in this step."""
    after_main: bool = False
    """Before the main update, a phase shares its forward pass, so it must detach what it takes
    from it and leave the network's weights alone. After it, a phase gets a fresh pass."""
    lr_scale: float = 1.0
    betas: tuple[float, float] | None = None
    weight_decay: float | None = None
    max_gradient_norm: float | None = None


@dataclass(frozen=True)
class Evaluation:
    """Scores on source validation data: unweighted means over the source domains."""

    step: int
    loss: float
    accuracy: float


class Method(Learner, nn.Module):
    """A way of training. Override only the hooks you need; with none, this is ERM.

    Options go in a nested frozen dataclass named `Options`. Submodules, buffers and
    `get_extra_state` are checkpointed, so create them in `build`. Draw random numbers from
    torch's global generator, which is seeded anew for every step.
    """

    kept_for_analysis: ClassVar[bool] = False
    """Whether the method's state is stored with the finished run, apart from the model."""
    alters_any_inputs: ClassVar[bool] = False
    """Whether the inputs that it alters may be cached features as well as pixels."""

    # Before training, in this order, after `check`.

    def adapt_network(self, network: Network, task: Task) -> Network:
        """Change what predicts (exclusive). Also runs when the saved model is loaded."""
        return network

    def add_encoders(self, setup: Setup) -> None:
        """Call `setup.add_encoder`. Every method's `build` then sees the new encoders."""

    def build(self, setup: Setup) -> None:
        """Create modules and buffers, on the CPU."""

    def phases(self) -> Sequence[Phase]:
        """Declare further updates."""
        return ()

    def parameter_groups(self) -> Sequence[Group]:
        """What the main update trains beside the network: by default, all that no phase does."""
        claimed = {id(p) for phase in self.phases() for p in phase.parameters}
        return [Group([p for p in self.parameters() if id(p) not in claimed])]

    def prepare(self, sources: Sources) -> None:
        """Learn something from the training split, once. A resumed run skips this."""

    # In each step, in this order.

    def alter_batch(self, batch: Batch) -> Batch:
        """Change the examples that every method then sees."""
        return batch

    def resets_optimizer(self, step: Step) -> bool:
        """Whether the main optimiser forgets its moments before this step."""
        return False

    def skips_main_update(self, step: Step) -> bool:
        """Whether only the phases run in this step."""
        return False

    def main_updates(self, step: Step) -> Iterator[Step | Terms]:
        """Take several steps of the main optimiser in place of one (exclusive).

        Yield a step to descend the main loss on it, or terms to descend those alone. The
        weights have moved by the time that the generator goes on.
        """
        raise NotImplementedError

    def lr_factor(self, step: Step) -> float:
        """A factor on the main update's learning rate."""
        return 1.0

    def alter_stage(self, stage: str, output: Tensor, batch: Batch) -> Tensor:
        """Change a stage's output inside the class encoder, in training only."""
        return output

    def task_loss(self, step: Step) -> Tensor:
        """Replace the mean cross-entropy (exclusive)."""
        raise NotImplementedError

    def terms(self, step: Step) -> Terms:
        """Add named terms to the loss."""
        return {}

    def loss_scale(self) -> float:
        """A factor on the whole main loss, every method's terms included."""
        return 1.0

    def gradients(self, step: Step, objective: Callable[[Step], Tensor]) -> None:
        """Fill the parameters' `grad` in place of one backward pass (exclusive).

        `objective` gives the main loss, with every method's terms, of any step such as
        `step.on(step.batch.only(domains))`.
        """
        raise NotImplementedError

    def after_step(self, step: Step) -> None:
        """Observe the updated weights."""

    # At evaluations, and at the end.

    def evaluated_weights(self) -> Weights | None:
        """Weights to validate and select in place of the live ones (exclusive)."""
        return None

    def after_evaluation(self, evaluation: Evaluation) -> None:
        """Observe a validation result."""

    def stops_training(self) -> bool:
        """Asked after each evaluation."""
        return False

    def final_weights(self) -> Weights | None:
        """Weights to ship in place of a selected checkpoint (exclusive)."""
        return None
