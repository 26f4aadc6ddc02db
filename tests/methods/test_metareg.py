import torch
from mechanisms import added_loss, assert_near, gradient, started, weights_of
from toys import make_trainer, take_all_steps


def test_the_regulariser_is_learned_and_then_penalises_a_fresh_head():
    trainer, metareg = started("metareg", meta_lr=0.1)
    strengths, weight = metareg.strengths.clone(), trainer.network.head[-1].weight
    assert strengths.min() == 0
    assert strengths.max() > 0.05
    assert torch.equal(weights_of(trainer.network), weights_of(make_trainer("erm").network))
    slopes = gradient(added_loss(trainer, trainer.make_step(0)), trainer.network.head)
    assert_near(slopes[: weight.numel()], (strengths * weight.sign()).flatten())
    take_all_steps(trainer)
    assert torch.equal(metareg.strengths, strengths)


def test_the_meta_gradient_is_exact_through_the_inner_steps():
    _, metareg = started("metareg", length=0, inner_lr=0.05)
    torch.manual_seed(0)
    head = torch.nn.Linear(4, 3).double()
    own, other = ((torch.randn(6, 4).double(), torch.arange(6) % 3) for _ in range(2))
    strengths = (torch.rand(3, 4).double() / 10).requires_grad_()

    def loss(values):
        return metareg.meta_loss(head, values, own, other)

    assert torch.autograd.grad(loss(strengths), strengths)[0].all()
    assert torch.autograd.gradcheck(loss, strengths)
