import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from mechanisms import assert_near, gradient, started

from unseen.deep.methods.jigen import ORDER, distant_orders, rearranged


@given(side=st.integers(3, 11), channels=st.sampled_from([1, 3]), order=st.permutations(range(9)))
def test_tiles_move_whole_and_the_remainder_stays(side, channels, order):
    image = torch.arange(channels * side * side).float().reshape(1, channels, side, side)
    result = rearranged(image, torch.tensor([order]), torch.zeros(1, 9, dtype=torch.bool))
    size = side // 3

    def tile(images, number):
        row, column = divmod(number, 3)
        return images[..., row * size : (row + 1) * size, column * size : (column + 1) * size]

    assert all(torch.equal(tile(result, i), tile(image, j)) for i, j in enumerate(order))
    assert torch.equal(result.flatten().sort().values, image.flatten())


def test_orders_start_with_the_identity_and_lie_far_apart():
    orders = distant_orders(30)
    assert orders[0].tolist() == list(range(9))
    assert torch.pdist(orders.float(), p=0).min() >= 6


def test_whole_images_teach_the_class_and_all_teach_the_order():
    trainer, jigen = started("jigen", whole=0.5, grey_tiles=0)
    clean = trainer.loader.batch(0, 0)
    step = trainer.make_step(0, clean)
    order = step.batch.factors[ORDER]
    whole = (step.batch.inputs == clean.inputs).flatten(1).all(1)
    assert 0 < whole.sum() < 12
    assert torch.equal(whole, order == 0)
    expected = F.cross_entropy(step.logits[whole], clean.labels[whole])
    expected = expected + 0.7 * F.cross_entropy(jigen.order_head(step.features), order)
    encoder = trainer.network.encoder
    assert_near(gradient(trainer.updater.objective(step), encoder), gradient(expected, encoder))
