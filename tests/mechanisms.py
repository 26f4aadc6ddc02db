"""Shared by the tests of each method's own mechanism."""

import json
from dataclasses import replace
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from toys import make_trainer, method_of

_REFERENCE = json.loads(Path(__file__).with_name("reference_values.json").read_text())


def reference_cases(name):
    return pytest.mark.parametrize("case", _REFERENCE[name]["cases"], ids=lambda case: case["name"])


def doubles(matrices):
    return [torch.tensor(rows, dtype=torch.float64, requires_grad=True) for rows in matrices]


def assert_matches(actual, expected):
    expected = torch.tensor(expected, dtype=torch.float64)
    torch.testing.assert_close(actual, expected, **_REFERENCE["tolerance"]["float64"])


def started(name, settings=None, **options):
    """A trainer for one method with these options, and that method."""
    named = {f"{name}.{option}": value for option, value in options.items()}
    trainer = make_trainer(name, **(settings or {}), **named)
    return trainer, method_of(trainer, name)


def with_inputs(step, inputs):
    return step.on(replace(step.batch, inputs=inputs))


def plain_loss(step):
    return F.cross_entropy(step.logits, step.batch.labels)


def added_loss(trainer, step):
    """What the trainer minimises beyond ERM's loss."""
    return trainer.updater.objective(step) - plain_loss(step)


def gradient(loss, module):
    """The loss's gradient for a module's trainable weights, as one vector."""
    weights = [p for p in module.parameters() if p.requires_grad]
    pieces = torch.autograd.grad(loss, weights, retain_graph=True, materialize_grads=True)
    return torch.cat([piece.reshape(-1) for piece in pieces])


def weights_of(module):
    return torch.cat([p.detach().reshape(-1) for p in module.parameters()])


def moved_by(action, *modules):
    """For each module, whether `action` changes its weights."""
    before = [weights_of(module) for module in modules]
    action()
    return [not torch.equal(old, weights_of(m)) for old, m in zip(before, modules, strict=True)]


def assert_near(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-5)
