"""A finished run built again, with its weights and data, for analysis."""

from dataclasses import replace

import torch

from unseen.data.dataset import Dataset
from unseen.deep.backbones.weights import State, under
from unseen.deep.tensor_files import load_state, load_tensors
from unseen.deep.training.build import Training, build
from unseen.model.folder import DESCRIPTION, PARAMETERS, Parameters
from unseen.model.migrate import network_weights
from unseen.runs.plan import Plan
from unseen.runs.stored import ANALYSIS_STATE, NETWORK, StoredRun
from unseen.support.array_files import load_dataclass


def stored_plan(run: StoredRun, device: str = "auto") -> Plan:
    """The run's plan and split, for this machine."""
    plan = Plan.of(run.record)
    settings = replace(plan.settings, device=device, precision="auto", compile=False)
    return replace(plan, settings=settings, stored_split=run.split())


def reopen(run: StoredRun, data: Dataset, device: str = "auto") -> Training:
    """The network and the methods kept for analysis are as they were when the run finished.

    A closed-form head becomes a network of one linear layer.
    """
    training = build(data, stored_plan(run, device))
    recipe = training.trainer.recipe
    training.network.load_state_dict(_weights(run, training))
    if kept := [method for method in recipe if method.kept_for_analysis]:
        states = load_state(run.folder / ANALYSIS_STATE)
        for method in kept:
            method.load_state_dict(states[method.name])
    training.network.eval()
    recipe.eval()
    return training


def _weights(run: StoredRun, training: Training) -> State:
    if not (run.folder / DESCRIPTION).exists():
        return network_weights(run.folder)
    if not run.record.closed_form:
        return under(load_tensors(run.folder / NETWORK)[0], "network.")
    # The network standardises the features, which the head takes as they are.
    state = training.network.state_dict()
    mean, deviation = state["encoder.normalize.mean"], state["encoder.normalize.deviation"]
    head = load_dataclass(run.folder / PARAMETERS, Parameters).head
    weight, bias = (torch.tensor(each).to(mean) for each in vars(head).values())
    return state | {"head.weight": weight * deviation, "head.bias": bias + weight @ mean}
