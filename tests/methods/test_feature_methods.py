"""The methods that shape the features or logits with one more term."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from mechanisms import assert_near, moved_by
from methods.shared_inputs import Problem

from unseen.deep.core.recipe import total
from unseen.deep.methods.parts.rows import class_partners
from unseen.losses import coral, irm, mmd


def added(problem, index=0):
    return total(problem.method.terms(problem.step(index)))


def trained(algorithm, hparams, steps=60):
    """A step on new images, after some training."""
    problem = Problem(algorithm, hparams)
    for index in range(steps):
        problem.updater.update(problem.step(index))
    return problem.step(steps)


def test_sd_keeps_the_logits_small():
    assert trained("SD", {"sd_reg": 1}).logits.norm() < trained("ERM", {}).logits.norm() / 2


def test_the_bottleneck_joins_after_its_own_warm_up():
    bottleneck = {"ib_lambda": 5, "ib_penalty_anneal_iters": 2}
    alone = Problem("IB_ERM", bottleneck)
    joined = Problem("IB_IRM", bottleneck | {"irm_penalty_anneal_iters": 9})
    for index, weight in ((1, 0), (2, 5)):
        step = alone.step(index)
        variance = step.features.view(3, 6, -1).var(1).mean()
        invariance = irm(step.logits.split(6), step.batch.labels.split(6))
        assert_near(added(alone, index), weight * variance)
        assert_near(added(joined, index), weight * variance + invariance)


@pytest.mark.parametrize("algorithm", ["CAD", "CondCAD"])
def test_cad_is_the_surprise_of_a_neighbour_from_another_domain(algorithm):
    problem = Problem(algorithm, {"lmbda": 1, "temperature": 0.07})
    step = problem.step()
    labels, domains, unit = step.batch.labels, step.batch.domains, F.normalize(step.features)
    chances = (unit @ unit.T / 0.07).exp() * (1 - torch.eye(18))
    if algorithm == "CondCAD":
        chances = chances * (labels[:, None] == labels)
    foreign = (chances * (domains[:, None] != domains)).sum(1) / chances.sum(1)
    assert_near(added(problem), -foreign.log().mean())


@pytest.mark.parametrize(
    ("algorithm", "distance"), [("CausIRL_CORAL", coral), ("CausIRL_MMD", mmd)]
)
def test_causirl_compares_two_mixtures_of_the_domains(algorithm, distance, monkeypatch):
    problem, cuts = Problem(algorithm, {"mmd_gamma": 2}), iter([1, 4, 0])
    monkeypatch.setattr(torch, "randint", lambda *_: next(cuts))
    features, first = problem.step().features, [0, 6, 7, 8, 9]
    second = [row for row in range(18) if row not in first]
    assert_near(added(problem), 2 * distance([features[first], features[second]]))


@given(st.lists(st.integers(0, 3), min_size=1, max_size=12))
def test_class_partners_permute_each_class(labels):
    labels = torch.tensor(labels)
    partners = class_partners(labels)
    assert sorted(partners.tolist()) == list(range(len(labels)))
    assert torch.equal(labels[partners], labels)


def test_selfreg_draws_a_class_together_and_trains_its_projection():
    def spread(step):
        return sum(step.logits[step.batch.labels == label].var(0).sum() for label in range(3))

    assert spread(trained("SelfReg", {})) < spread(trained("ERM", {})) / 2
    problem = Problem("SelfReg", {})
    assert moved_by(lambda: problem.updater.update(problem.step()), problem.method) == [True]


def test_urms_two_sides_pull_against_each_other():
    problem = Problem("URM", {"urm_adv_lambda": 1, "urm_discriminator_lr": 1e-3})
    urm, features = problem.method, problem.step().features.tanh().detach()
    for _ in range(20):
        problem.updater.update(problem.step())
    noise = torch.rand_like(features) * 2 - 1
    assert urm.discriminator(features).mean() < urm.discriminator(noise).mean()
    before = added(problem)
    before.backward(inputs=list(problem.network.encoder.parameters()))
    torch.optim.SGD(problem.network.encoder.parameters(), 0.01).step()
    assert added(problem) < before


def test_adrmx_remixes_a_class_part_with_a_classmates_domain_part():
    problem = Problem("ADRMX", {})
    step = problem.step()
    labels, partners = step.batch.labels, class_partners(step.batch.labels)
    of_domain = problem.method.domain_encoder(step.batch.inputs)
    logits = problem.network.head(step.features - of_domain + of_domain[partners])
    remix = problem.method.terms(problem.step())["remix"].value
    assert remix.item() == pytest.approx(F.cross_entropy(logits, labels).item(), abs=1e-12)
    assert remix != F.cross_entropy(step.logits, labels)
