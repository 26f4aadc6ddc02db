import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from translator_toys import sources_of, to, turned_shapes

from unseen.deep.methods.translators.color import ColorMap
from unseen.deep.methods.translators.geometry import exponential, homogeneous, logarithm
from unseen.deep.methods.translators.linear import LinearMap
from unseen.deep.methods.translators.sample import Cells
from unseen.deep.methods.translators.warp import Warp


def random(*shape, seed=0):
    return torch.rand(*shape, generator=torch.Generator().manual_seed(seed))


def fitted(translator, *data):
    translator.fit(sources_of(*data))
    return translator


@given(st.integers(0, 1000))
def test_the_exponential_matches_torchs(seed):
    logs = homogeneous(random(4, 2, 3, seed=seed) * 4 - 2)
    torch.testing.assert_close(exponential(logs), torch.matrix_exp(logs), atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("gain", [0.04, 0.5, 1, 25])
def test_the_logarithm_is_that_of_the_map_asked_for(gain):
    linear = torch.tensor([[gain, 0.1], [0, 1.0]], dtype=torch.float64)
    origin, image = torch.tensor([[0.2, 0.4], [0.9, 0.1]], dtype=torch.float64)
    matrix = torch.matrix_exp(logarithm(linear, origin, image).double())
    torch.testing.assert_close(matrix[:2, :2], linear, atol=1e-3, rtol=1e-2)
    torch.testing.assert_close(matrix[:2, :2] @ origin + matrix[:2, 2], image, atol=1e-2, rtol=0)


@pytest.mark.parametrize("degrees", [(0, 20, 50), (0, 90, 160)])
def test_the_warp_finds_angles_that_it_was_not_told(degrees):
    found = Warp(3).fit(sources_of(*turned_shapes(degrees)))["degrees"]
    assert np.subtract(found, found[0]) == pytest.approx(degrees, abs=3)


def test_the_warp_translates_inverts_and_extrapolates():
    images, labels, domains = turned_shapes((0, 30))
    warp = fitted(Warp(2), images, labels, domains)
    upright, turned = images.chunk(2)
    further = turned_shapes((60,))[0]
    there = warp(upright, to(0, upright), to(1, upright))
    back = warp(there, to(1, upright), to(0, upright))
    beyond = warp(upright, to(0, upright), to(1, upright), torch.full((len(upright),), 3.0))
    unmoved = (upright - turned).square().mean()
    for got, wanted in [(there, turned), (back, upright), (beyond, further)]:
        assert (got - wanted).square().mean() < unmoved / 4


def test_a_missing_class_or_a_domain_of_one_image_does_not_bend_the_warp():
    images, labels, domains = turned_shapes((0, 30, 60))
    keep = (domains == 0) | ((domains == 1) & (labels > 0))
    keep[-1] = True
    found = Warp(3).fit(sources_of(images[keep], labels[keep], domains[keep]))["degrees"]
    assert np.subtract(found, found[0]) == pytest.approx((0, 30, 60), abs=5)


def test_the_colour_map_learns_a_stain_and_inverts():
    plain = random(60, 3, 8, 8)
    stained = random(60, 3, 8, 8, seed=1) * torch.tensor([0.5, 0.9, 0.7]).view(3, 1, 1) + 0.1
    colors = fitted(ColorMap(2, 3), torch.cat([plain, stained]), [0, 1] * 60, [0] * 60 + [1] * 60)
    there = colors(plain, to(0, plain), to(1, plain))
    wanted = plain * torch.tensor([0.5, 0.9, 0.7]).view(3, 1, 1) + 0.1
    assert (there - wanted).abs().max() < 0.05
    torch.testing.assert_close(colors(there, to(1, plain), to(0, plain)), plain, atol=1e-4, rtol=0)


def test_a_grey_or_flat_domain_still_gets_an_invertible_colour_map():
    images = torch.cat([random(8, 3, 8, 8), random(8, 1, 8, 8).expand(-1, 3, -1, -1)])
    images = torch.cat([images, torch.ones(8, 3, 8, 8)])
    colors = fitted(ColorMap(3, 3), images, [0, 1] * 12, np.repeat([0, 1, 2], 8))
    for domain in (1, 2):
        there = colors(images, to(0, images), to(domain, images))
        back = colors(there, to(domain, images), to(0, images))
        torch.testing.assert_close(back, images, atol=2e-3, rtol=0)


@pytest.mark.parametrize("kind", ["color", "linear"])
def test_class_frequencies_are_not_mistaken_for_a_difference_between_domains(kind):
    labels = np.array([0] * 90 + [1] * 10 + [0] * 10 + [1] * 90 + [1] * 30)
    domains = np.repeat([0, 1, 2], [100, 100, 30])
    values = torch.tensor(labels)[:, None] * 0.6 + random(230, 3) * 0.05
    inputs = values if kind == "linear" else values[..., None, None] + random(230, 3, 4, 4) * 0.1
    translator = LinearMap(3, 3) if kind == "linear" else ColorMap(3, 3)
    fitted(translator, inputs, labels, domains)
    own = torch.tensor(domains)
    assert (translator(inputs, own, (own + 2) % 3) - inputs).abs().mean() < 0.03


def test_the_linear_map_brings_each_class_to_its_place_and_inverts():
    labels = np.tile(np.arange(4), 200)
    centres = random(4, 48) * 4
    here = centres[labels] + random(800, 48, seed=1)
    far = centres[labels] * 0.7 + random(48, seed=2) * 3 + random(800, 48, seed=3)
    linear = fitted(
        LinearMap(2, 48), torch.cat([here, far]), [*labels, *labels], [0] * 800 + [1] * 800
    )
    there = linear(here, to(0, here), to(1, here))
    shifted = here + (far - here).mean(0)

    def miss(moved):
        return sum((moved - far)[labels == label].mean(0).norm() for label in range(4))

    assert miss(there) < miss(shifted) / 3
    torch.testing.assert_close(linear(there, to(1, here), to(0, here)), here, atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    ("translator", "shape"),
    [(Warp(2), (1, 8, 8)), (ColorMap(2, 1), (1, 8, 8)), (LinearMap(2, 5), (5,))],
)
def test_domains_with_no_class_in_common_are_left_as_they_are(translator, shape):
    inputs = random(4, *shape)
    fitted(translator, inputs, [0, 0, 1, 1], [0, 0, 1, 1])
    torch.testing.assert_close(translator(inputs, to(0, inputs), to(1, inputs)), inputs)


@given(st.integers(2, 40), st.integers(2, 40), st.integers(0, 99))
def test_the_sample_is_bounded_and_draws_stay_within_the_data(domains, classes, seed):
    draws = np.random.default_rng(seed)
    cells = Cells(draws.integers(classes, size=2000), draws.integers(domains, size=2000))
    rows = cells.sample(400)
    assert 0 < len(set(rows)) == len(rows) <= 400
    labels = cells.labels[cells.balanced_rows(50, draws)]
    assert cells.counts[cells.domains_with(labels, draws), labels].all()


def test_balanced_rows_weigh_a_rare_class_as_much_as_a_common_one():
    cells = Cells(np.array([0] * 990 + [1] * 10), np.arange(1000) % 2)
    rows = cells.balanced_rows(2000, np.random.default_rng(0))
    assert cells.labels[rows].mean() == pytest.approx(0.5, abs=0.05)
