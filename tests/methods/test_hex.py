import pytest
import torch
import torch.nn.functional as F
from mechanisms import assert_near, gradient, started

from unseen.deep.methods.hex import unexplained
from unseen.deep.methods.parts.texture import TextureCode
from unseen.support.errors import Unsuitable


def test_after_the_warm_up_the_loss_is_on_what_texture_cannot_explain():
    trainer, method = started("hex", warmup=0.5, ridge=1e-6)
    for index, projects in [(2, False), (3, True)]:
        step = trainer.make_step(index)
        texture = method.texture_head(F.normalize(method.texture(step.batch.inputs), dim=0))
        logits = step.logits + texture
        if projects:
            logits = logits - texture @ torch.linalg.pinv(texture) @ logits
        loss = trainer.updater.objective(step)
        assert_near(loss, F.cross_entropy(logits, step.batch.labels))
        assert gradient(loss, method.texture).any()


def test_the_projection_survives_a_singular_system():
    direction = torch.tensor([[1.0], [1], [0], [0]])
    residual = unexplained(torch.tensor([[1.0], [3], [5], [7]]), direction.expand(4, 3), 1e-4)
    assert_near(residual, torch.tensor([[-1.0], [1], [5], [7]]))


def test_the_texture_code_sees_neighbours_and_not_places():
    torch.manual_seed(0)
    code, images = TextureCode(16), torch.rand(2, 3, 12, 12)
    assert_near(code(images[:, :, torch.randperm(12)].roll(5, dims=3)), code(images))
    assert not torch.allclose(code(images.sort(3).values), code(images), atol=1e-2)


def test_a_batch_that_the_projection_would_erase_is_refused():
    with pytest.raises(Unsuitable, match="batch_size"):
        started("hex", {"batch_size": 1})
