"""A tiny problem in float64, on which DomainBed's algorithms and ours were both trained."""

import numpy as np
import torch
from torch import nn

from unseen.deep.backbones.encoder import Encoder
from unseen.deep.core import Batch, Network, Setup, Step, Task
from unseen.deep.core.recipe import Recipe
from unseen.deep.training.updater import Updater
from unseen.domainbed.hparams import translate
from unseen.domainbed.launch import recipe_of
from unseen.learners.options import fill_options
from unseen.learners.registry import make_learner
from unseen.learners.settings import Settings

STEPS, DOMAINS, ROWS, CLASSES, INPUTS, WIDTH = 6, 3, 6, 3, 5, 8


def batch(index):
    random = np.random.RandomState(index)
    domains = np.arange(DOMAINS).repeat(ROWS)
    labels = random.randint(CLASSES, size=len(domains))
    inputs = random.randn(len(domains), INPUTS) + np.eye(INPUTS)[labels] + domains[:, None] / 2
    return Batch(*map(torch.from_numpy, (inputs, labels, domains)), (ROWS,) * DOMAINS)


def _encoder():
    stages = {"only": nn.Sequential(nn.Linear(INPUTS, WIDTH), nn.Softsign())}
    return Encoder(stages, nn.Identity(), WIDTH, layout="vectors")


class Problem:
    """One of DomainBed's algorithms with its hyperparameters, as unseen builds it."""

    def __init__(self, algorithm, hparams):
        name = recipe_of(algorithm)
        values = {"lr": 0.02, "steps": STEPS} | translate(hparams, name)
        options = {key.partition(".")[2]: values.pop(key) for key in list(values) if "." in key}
        settings = fill_options(Settings, values)
        task = Task(settings, tuple("abc"), tuple("xyz"), {}, "features", False)
        torch.manual_seed(0)
        network = Network(_encoder(), nn.Linear(WIDTH, CLASSES))
        self.setup = Setup(task, network, (INPUTS,), _encoder, lambda n: nn.Linear(WIDTH, n))
        self.method = make_learner(name, options)
        recipe = Recipe([self.method])
        recipe.build(self.setup)
        self.network = self.setup.network.double()
        self.updater = Updater(self.network, recipe.double(), settings, scaled=False)

    def step(self, index=0):
        torch.manual_seed(index)
        return Step(index, batch(index), self.setup)

    def trained_logits(self):
        for index in range(STEPS):
            self.updater.update(self.step(index))
        self.network.load_state_dict(self.method.evaluated_weights() or {}, strict=False)
        return self.network(batch(STEPS).inputs[::ROWS]).detach()
