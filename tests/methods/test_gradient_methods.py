"""The methods that compare the domains' gradients."""

import copy

import pytest
import torch
import torch.nn.functional as F
from mechanisms import assert_near, gradient, moved_by, plain_loss, weights_of
from methods.shared_inputs import Problem
from tiny_models import save_tiny_vit
from toys import make_trainer, method_of

from unseen.deep.methods.fishr import gradient_variance
from unseen.support.errors import UserError


def gradients_by_domain(step):
    pieces = zip(*map(step.batch.by_domain, (step.batch.inputs, step.batch.labels)), strict=True)
    return torch.stack(
        [gradient(F.cross_entropy(step.network(x), y), step.network) for x, y in pieces]
    )


def test_a_step_gives_each_domains_gradient():
    step = Problem("ERM", {}).step()
    for differentiable in (True, False):
        rows = step.domain_gradients(plain_loss, differentiable=differentiable)
        assert_near(torch.cat([row.flatten(1) for row in rows], 1), gradients_by_domain(step))
        assert rows[0].requires_grad == differentiable


@pytest.mark.parametrize(("algorithm", "tau"), [("ANDMask", 1), ("SANDMask", 0.5)])
def test_a_mask_moves_only_weights_on_whose_sign_all_domains_agree(algorithm, tau):
    problem = Problem(algorithm, {"tau": tau})
    agreed = gradients_by_domain(problem.step()).sign().sum(0).abs() == 3
    before = weights_of(problem.network)
    problem.updater.update(problem.step())
    assert torch.equal(weights_of(problem.network) != before, agreed)
    assert agreed.any() and not agreed.all()


def test_a_mask_lets_another_methods_own_weights_train():
    trainer = make_trainer("andmask+dann", preset="quick")
    assert moved_by(lambda: trainer.update(1), method_of(trainer, "dann")) == [True]


def test_sandmask_refuses_a_threshold_that_nothing_can_pass():
    with pytest.raises(UserError, match="nothing would train"):
        make_trainer("sandmask", **{"sandmask.threshold": 1})


def test_fish_keeps_part_of_a_walk_through_the_domains():
    problem = Problem("Fish", {"meta_lr": 0.25, "optimizer": "sgd", "betas": (0, 0)})
    step, walker = problem.step(), copy.deepcopy(problem.network)
    start, optimizer = weights_of(walker), torch.optim.SGD(walker.parameters(), 0.02)
    for part in step.by_domain:
        optimizer.zero_grad()
        F.cross_entropy(walker(part.batch.inputs), part.batch.labels).backward()
        optimizer.step()
    problem.updater.update(step)
    assert_near(weights_of(problem.network) - start, (weights_of(walker) - start) / 4)


def test_igas_penalty_is_the_spread_of_the_gradients():
    problem = Problem("IGA", {})
    spread = 3 * gradients_by_domain(problem.step()).var(0, correction=0).sum()
    assert_near(problem.method.terms(problem.step())["iga"].value, spread)


def test_iga_differentiates_twice_through_attention(tmp_path):
    trainer = make_trainer("iga", preset="finetune", backbone=str(save_tiny_vit(tmp_path)))
    assert moved_by(lambda: trainer.update(0), trainer.network.encoder) == [True]


def test_fishrs_variance_is_that_of_each_images_gradient():
    torch.manual_seed(0)
    layer, inputs, labels = (
        torch.nn.Linear(4, 3, bias=False),
        torch.randn(7, 4),
        torch.arange(7) % 3,
    )
    each = [
        gradient(loss, layer) for loss in F.cross_entropy(layer(inputs), labels, reduction="none")
    ]
    errors = layer(inputs).softmax(1) - F.one_hot(labels)
    assert_near(gradient_variance(errors, inputs).flatten(), torch.stack(each).var(0, correction=0))
