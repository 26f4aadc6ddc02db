from collections.abc import Sequence
from dataclasses import dataclass

import torch

from unseen.deep.core import LogUniform, Phase, Setup, Step, Task, Terms, option, register
from unseen.deep.methods.parts.layers import lr_ratio
from unseen.deep.methods.sma import Sma

_PROBED_SHARE = 0.1
_SETTLING_SHARE = 0.02


@register
class ErmPlusPlus(Sma):
    """Trains the head alone at first, then everything, and predicts with the averaged weights."""

    name = "erm-plus-plus"
    paper = "Teterwak et al., ERM++: An Improved Baseline for Domain Generalization, WACV 2025"
    # DomainBed probes in updates 0 to 500, and its mean starts with the weights after update 598.
    preset_options = {"domainbed": {"linear_steps": 500, "linear_lr": 5e-5, "start": 598}}
    preset_settings = {"finetune": {"schedule": "constant"}}
    domainbed_name = "ERMPlusPlus"
    domainbed_names = {"linear_steps": "linear_steps", "linear_lr": "linear_lr"}

    @dataclass(frozen=True)
    class Options(Sma.Options):
        linear_steps: int | None = option(
            None, "Last step that trains the head alone; by default it suits the run"
        )
        linear_lr: float | None = option(
            None, "Learning rate until then, if not the run's", LogUniform(1e-5, 10**-3.5)
        )

    options: Options

    def build(self, setup: Setup) -> None:
        super().build(setup)
        task, given = setup.task, self.options.linear_steps
        self.head_weights = list(setup.network.head.parameters())
        self.probe_lr_scale = lr_ratio(self.options.linear_lr, setup)
        # A probe protects pretrained weights from a random head. Random ones need no protection.
        protects = task.pretrained and task.inputs != "features"
        usual = int(_PROBED_SHARE * task.settings.steps) if protects else -1
        self.last_probe = usual if given is None else given
        if self.options.start is None:
            settled = self.last_probe + int(_SETTLING_SHARE * task.settings.steps)
            self.start = max(self.start, settled)

    def check(self, task: Task) -> None:
        """A run may end before the averaging starts, as in DomainBed. It keeps its last weights."""

    def phases(self) -> Sequence[Phase]:
        return [
            Phase(self.head_weights, self._probe, after_main=True, lr_scale=self.probe_lr_scale)
        ]

    def skips_main_update(self, step: Step) -> bool:
        return step.index <= self.last_probe

    def _probe(self, step: Step) -> Terms:
        if not self.skips_main_update(step):
            return {}
        with torch.no_grad():
            step.encoded()  # kept by the step, so that only the head's part has a graph
        return {"task": step.losses(step.logits).mean()}
