"""The methods that compare the domains' risks, beyond IRM, VREx and GroupDRO."""

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from mechanisms import assert_near, weights_of
from methods.shared_inputs import Problem
from scipy.stats import norm

from unseen.deep.methods.eqrm import smoothed_quantile
from unseen.deep.methods.trm import _inverse_hessian_times


@given(st.lists(st.integers(0, 300), min_size=2, max_size=8, unique=True), st.floats(0.05, 0.99))
def test_eqrms_loss_has_that_share_of_the_smoothed_risks_below_it(hundredths, level):
    risks = torch.tensor(hundredths, dtype=torch.float64) / 100
    bandwidth = 1.06 * risks.std() * len(risks) ** -0.2
    below = norm.cdf(smoothed_quantile(risks, level), risks, bandwidth).mean()
    assert below == pytest.approx(level, abs=1e-5)


def test_eqrm_copes_with_equal_risks():
    risks = torch.ones(3, requires_grad=True)
    smoothed_quantile(risks, 0.9).backward()
    assert_near(risks.grad, torch.full((3,), 1 / 3))


def test_rdm_compares_the_worst_domains_losses_with_all():
    problem = Problem("RDM", {})
    step = problem.step()
    every = F.cross_entropy(step.logits, step.batch.labels, reduction="none")
    worst = max(step.batch.by_domain(every), key=torch.mean)

    def kernel(a, b):
        return sum((-(10.0**power) * (a[:, None] - b) ** 2).exp().mean() for power in range(-4, 4))

    terms = problem.method.terms(step)
    gap = kernel(worst, worst) + kernel(every, every) - 2 * kernel(worst, every)
    assert_near(terms["rdm"].value, gap)
    assert_near(terms["loss_variance"].value, worst.var() + every.var())


def test_trm_leans_towards_the_domain_to_which_a_head_transfers_worst():
    problem = Problem("TRM", {"iters": 0})
    step, trm = problem.step(), problem.method
    transfer = trm.terms(step)["transfer"]
    pieces = list(zip(*map(step.batch.by_domain, (step.features, step.batch.labels)), strict=True))
    risks = torch.tensor(
        [
            [F.cross_entropy(x @ h[:, :-1].T + h[:, -1], y).item() for x, y in pieces]
            for h in trm.heads
        ]
    )
    elsewhere = risks.double().fill_diagonal_(0)
    assert risks.argmin(1).tolist() == [0, 1, 2]
    assert_near(transfer, elsewhere.sum() / 6)
    assert torch.equal(trm.log_weights.argmax(1), elsewhere.argmax(1))


def test_trms_series_is_that_of_the_heads_hessian():
    torch.manual_seed(0)
    head, vector, inputs = torch.randn(3, 5), torch.randn(3, 4) / 9, torch.randn(8, 5)

    def loss(weight):
        return F.cross_entropy(inputs @ torch.cat([weight, head[:, 4:]], 1).T, torch.arange(8) % 3)

    hessian = torch.autograd.functional.hessian(loss, head[:, :4]).reshape(12, 12)
    series = sum((torch.eye(12) - hessian).matrix_power(power) for power in range(11))
    assert_near(_inverse_hessian_times(vector, head, inputs).flatten(), series @ vector.flatten())


def test_transfers_adversary_widens_the_gap_from_within_its_ball():
    def after_a_step(steps):
        problem = Problem("Transfer", {"d_steps_per_g": steps, "lr_d": 1, "delta": 0.1})
        problem.updater.update(problem.step())
        step, transfer = problem.step(), problem.method
        distance = weights_of(transfer.adversary).dist(weights_of(problem.network.head))
        return transfer.gap(step.features, step.batch), distance.item()

    (plain, _), (widened, distance) = after_a_step(0), after_a_step(30)
    assert widened > plain and distance == pytest.approx(0.1)
