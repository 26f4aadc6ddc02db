import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from mechanisms import assert_near, started, with_inputs

from unseen.deep.core import Batch
from unseen.deep.methods.parts.rows import ring_partners


def test_labels_are_blended_as_the_images_are():
    trainer, _ = started("mixup", alpha=5)
    step = trainer.make_step(0)
    # Image i lights only pixel i, so a blend shows its own ingredients.
    step = with_inputs(step, torch.eye(12, 3 * 16 * 16).reshape(12, 3, 16, 16))
    seen = []
    trainer.network.encoder.normalize.register_forward_pre_hook(lambda _, x: seen.append(x[0]))
    loss = trainer.updater.objective(step)
    (blended,) = seen
    shares = blended.flatten(1)[:, :12]
    by_domain = shares @ F.one_hot(step.batch.domains).float()
    assert (by_domain > 0).sum(1).tolist() == [2] * 12
    targets = shares @ F.one_hot(step.batch.labels, 3).float()
    assert_near(loss, F.cross_entropy(trainer.network(blended), targets))


@given(
    st.lists(st.integers(0, 4), min_size=2, max_size=6).filter(lambda s: s.count(0) < len(s) - 1)
)
def test_each_domain_present_gives_to_one_other(sizes):
    domains = torch.arange(len(sizes)).repeat_interleave(torch.tensor(sizes))
    batch = Batch(domains, domains, domains, tuple(sizes))
    links = set(zip(domains.tolist(), domains[ring_partners(batch)].tolist(), strict=True))
    assert sorted(giver for _, giver in links) == batch.present
    assert all(taker != giver for taker, giver in links)
