import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from unseen import losses
from unseen.deep.losses.polarization import disentangling
from unseen.support.errors import UserError


def equation_8(features, logits, labels, encoder_logits):
    """The paper's sums, one image and one scalar at a time."""

    def cross_entropy(scores, truth):
        return scores.exp().sum().log() - scores[truth]

    encoders, images = len(features), len(features[0])
    loss = 0
    for n in range(images):
        for i in range(encoders):
            loss += cross_entropy(logits[i][n], labels[i][n])
            loss += cross_entropy(encoder_logits[i][n], i)
            for j in set(range(encoders)) - {i}:
                a, b = features[i][n], features[j][n]
                loss += (a @ b / (a @ a * (b @ b)).sqrt()).abs()
    return loss / encoders / images


@pytest.mark.parametrize("encoders", [2, 3])
@settings(max_examples=8, derandomize=True, deadline=None)
@given(images=st.integers(1, 5), seed=st.integers(0, 99))
def test_matches_equation_8_in_value_and_gradient(encoders, images, seed):
    torch.manual_seed(seed)

    def leaf(*shape):
        return torch.randn(*shape, dtype=torch.float64, requires_grad=True)

    features = [leaf(images, 6) for _ in range(encoders)]
    heads = [leaf(6, 2 + i) for i in range(encoders)]
    shared = leaf(6, encoders)
    labels = [torch.randint(2 + i, (images,)) for i in range(encoders)]

    def value_and_gradients(loss_function):
        logits = [z @ head for z, head in zip(features, heads, strict=True)]
        loss = loss_function(features, logits, labels, [z @ shared for z in features])
        return loss, torch.autograd.grad(loss, [*features, *heads, shared])

    torch.testing.assert_close(value_and_gradients(losses.poem), value_and_gradients(equation_8))


def test_a_dead_feature_gives_a_finite_gradient():
    dead, alive = torch.zeros(2, 4, requires_grad=True), torch.ones(2, 4, requires_grad=True)
    disentangling([dead, alive]).backward()
    assert dead.grad.abs().max() == alive.grad.abs().max() == 0


def test_half_precision_features_are_compared_in_float32():
    cosine = disentangling([torch.tensor([[6e4, 6e4]]).half(), torch.tensor([[6e4, 0]]).half()])
    assert cosine.item() == pytest.approx(1 / math.sqrt(2))


def test_lists_of_unequal_length_are_refused():
    z = torch.ones(1, 2)
    with pytest.raises(UserError, match="one tensor for each"):
        losses.poem([z, z], [z], [torch.tensor([0])], [z, z])
