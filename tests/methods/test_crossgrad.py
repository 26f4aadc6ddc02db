from functools import partialmethod

import torch
import torch.nn.functional as F
from mechanisms import assert_near, gradient, moved_by, started


def test_each_network_trains_on_images_nudged_against_the_other():
    trainer, crossgrad = started("crossgrad", epsilon=4, alpha=0.3)
    step = trainer.make_step(0)
    batch, images = step.batch, step.batch.inputs.detach().requires_grad_()

    def class_loss(inputs):
        return F.cross_entropy(trainer.network(inputs), batch.labels)

    def domain_loss(inputs):
        guesses = crossgrad.domain_head(crossgrad.domain_encoder(inputs))
        return F.cross_entropy(guesses, batch.domains)

    def against(loss):
        return images.detach() + 4 * torch.autograd.grad(loss(images), images)[0].clamp(-0.1, 0.1)

    objective = trainer.updater.objective(step)
    for module, own, other in [
        (trainer.network, class_loss, domain_loss),
        (crossgrad, domain_loss, class_loss),
    ]:
        expected = gradient(0.7 * own(images) + 0.3 * own(against(other)), module)
        assert_near(gradient(objective, module), expected)
        assert not torch.allclose(expected, gradient(own(images), module), atol=1e-3)


def test_the_nudge_is_clipped():
    _, crossgrad = started("crossgrad", epsilon=2)
    inputs = torch.zeros(3, requires_grad=True)
    nudged = crossgrad.nudged(inputs, inputs @ torch.tensor([5, -5, 0.01]))
    assert_near(nudged, torch.tensor([0.2, -0.2, 0.02]))


def test_it_trains_when_compiled(monkeypatch):
    # Without generating code, which would take a minute. The saved tensors are handled alike.
    compile_ = partialmethod(torch.nn.Module.compile, backend="aot_eager")
    monkeypatch.setattr(torch.nn.Module, "compile", compile_)
    monkeypatch.setattr("torch._functorch.config.donated_buffer", True)
    trainer, _ = started("crossgrad", {"compile": True})
    assert moved_by(lambda: trainer.update(0), trainer.network) == [True]
