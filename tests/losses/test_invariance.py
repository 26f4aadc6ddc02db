"""DIR's penalty, and POEM's decorrelation."""

import copy

import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression

from unseen import losses
from unseen.support.errors import UserError


def test_dir_is_equation_13_and_reaches_both_views():
    one, other = torch.randn(2, 5, 3, dtype=torch.float64, requires_grad=True)
    expected = np.mean([torch.dist(a, b).item() ** 2 for a, b in zip(one, other, strict=True)])
    assert losses.dir(one, other, "sum").item() == pytest.approx(expected)
    assert losses.dir(one, other).item() == pytest.approx(expected / 3)
    torch.testing.assert_close(*torch.autograd.grad(losses.dir(one, -other), [one, other]))
    with pytest.raises(UserError, match="one shape"):
        losses.dir(one, other[:, :1])


def batch(size=64):
    """Noise, a class and a domain, each along an axis of its own."""
    labels, domains = torch.randint(2, (2, size))
    signs = torch.stack([torch.zeros(size), labels * 2 - 1, domains * 2 - 1], 1)
    return signs + 0.3 * torch.randn(size, 3), labels, domains


def mean_penalty(features_of, other_of):
    torch.manual_seed(0)
    penalty, batches = losses.Decorrelation(1, 1, 2), [batch() for _ in range(60)]
    return np.mean([penalty(features_of(x), other_of(x), y).item() for x, y, _ in batches][20:])


@pytest.mark.parametrize("scale", [0.01, 100])
def test_decorrelation_is_the_squared_correlation_within_classes(scale):
    def other(x):
        return x[:, 2:] + 5 * x[:, 1:2].sign()

    def half_noise(x):
        return scale * (x[:, 2:] + x[:, :1] * 1.09**0.5 / 0.3)

    assert mean_penalty(half_noise, other) == pytest.approx(0.5, abs=0.06)
    assert mean_penalty(lambda x: scale * x[:, 1:2], other) == pytest.approx(0, abs=0.02)


def test_correlations_of_opposite_sign_in_two_classes_do_not_cancel():
    assert mean_penalty(lambda x: x[:, 2:] * x[:, 1:2].sign(), lambda x: x[:, 2:]) > 0.9


def test_decorrelation_hides_the_domain_from_a_probe():
    def probed(weight):
        torch.manual_seed(0)
        encoder, penalty = torch.nn.Linear(3, 1), losses.Decorrelation(1, 1, 2)
        torch.nn.init.ones_(encoder.weight)
        optimizer = torch.optim.Adam(encoder.parameters(), 0.02)
        for _ in range(200):
            inputs, labels, _ = batch()
            other = inputs[:, 2:].requires_grad_()
            optimizer.zero_grad()
            (weight * penalty(encoder(inputs), other, labels)).backward()
            assert other.grad is None
            optimizer.step()
        inputs, _, domains = batch(2000)
        features, domains = encoder(inputs).detach().numpy(), domains.numpy()
        return LogisticRegression().fit(features, domains).score(features, domains)

    assert probed(0) > 0.7 and probed(1) < 0.56


@pytest.mark.parametrize("rows", [1, 4])
def test_decorrelation_of_constant_features_is_zero_with_a_finite_gradient(rows):
    features = torch.ones(rows, 3, requires_grad=True)
    value = losses.Decorrelation(3, 2, 5)(features, torch.ones(rows, 2), torch.arange(rows))
    assert value == 0 and torch.autograd.grad(value, features)[0].isfinite().all()


def test_neither_an_overflow_nor_validation_changes_the_running_statistics():
    penalty, (inputs, labels, _) = losses.Decorrelation(3, 3, 2), batch()
    penalty(inputs, inputs, labels)
    before = copy.deepcopy(penalty.state_dict())
    assert penalty(inputs * torch.inf, inputs, labels).isnan()
    assert penalty.eval()(inputs + 1, inputs, labels) > 0
    torch.testing.assert_close(penalty.state_dict(), before)
