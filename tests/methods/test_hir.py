from itertools import permutations

import torch
from mechanisms import added_loss, assert_near, started
from torch.distributions import Categorical, kl_divergence


def test_the_penalty_is_the_mean_kl_within_classes_and_across_domains():
    trainer, _ = started("hir", weight=20)
    step = trainer.make_step(0)
    labels, domains = step.batch.labels, step.batch.domains
    divergences = [
        kl_divergence(Categorical(logits=step.logits[i]), Categorical(logits=step.logits[j]))
        for i, j in permutations(range(len(labels)), 2)
        if labels[i] == labels[j] and domains[i] != domains[j]
    ]
    assert_near(added_loss(trainer, step), 20 * torch.stack(divergences).mean())


def test_a_batch_without_pairs_adds_nothing():
    trainer, _ = started("hir")
    step = trainer.make_step(0)
    alone = step.on(step.batch.only([1]))
    assert trainer.updater.objective(alone) == alone.losses(alone.logits).mean()
