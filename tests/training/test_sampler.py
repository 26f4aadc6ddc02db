import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from unseen.deep.training.sampler import Sampler
from unseen.learners.settings import Settings

LABELS = np.array([0] * 90 + [1] * 10 + [0] * 5 + [1] * 15)
DOMAINS = np.array([0] * 100 + [1] * 20)


def drawn(steps, **settings):
    sampler = Sampler(LABELS, DOMAINS, Settings(**settings))
    return np.stack([sampler.draw(0, step) for step in range(steps)])


def test_balanced_sampling_weighs_classes_equally_and_domains_sampling_does_not():
    balanced, plain = drawn(200, sampling="balanced"), drawn(200, sampling="domains")
    assert abs(LABELS[balanced[:, :32]].mean() - 0.5) < 0.03
    assert abs(LABELS[plain[:, :32]].mean() - 0.1) < 0.03


def test_a_pooled_pass_sees_each_image_once_and_the_next_has_another_order():
    first, second = drawn(8, sampling="pooled", batch_size=30).reshape(2, -1)
    assert sorted(first) == sorted(second) == list(range(120))
    assert not np.array_equal(first, second)


@given(st.integers(1, 12), st.integers(1, 9), st.integers(0, 10**6))
def test_a_batch_is_ordered_by_domain_and_depends_on_the_step_alone(domains, size, step):
    codes = np.arange(domains * 3) % domains
    settings = Settings(batch_size=size, domains_per_step=4)
    used, fresh = (Sampler(np.zeros_like(codes), codes, settings) for _ in range(2))
    used.draw(0, step + 1)
    picked = used.draw(0, step)
    assert np.array_equal(picked, fresh.draw(0, step))
    assert np.array_equal(codes[picked], np.repeat(np.unique(codes[picked]), size))
    assert len(picked) == size * min(domains, 4)
