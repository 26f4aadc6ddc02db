import signal
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn
from toys import make_trainer, toy_data
from translator_toys import CPU, sources_of, to, turned_shapes

from unseen.deep.methods.translators import gan_paper
from unseen.deep.methods.translators.gan_fast import FastGame
from unseen.deep.methods.translators.gan_game import GanShape
from unseen.deep.methods.translators.gan_paper import PaperDiscriminator, PaperGame, PaperGenerator
from unseen.deep.methods.translators.gan_start import WarmGame
from unseen.deep.methods.translators.gan_training import GanPlan, StarGan, _examples
from unseen.deep.randomness import seeded
from unseen.support.errors import Interrupted

SHAPES = turned_shapes((0, 40))
PLAN = GanPlan(FastGame, GanShape(1, 16, 2, 3), 6, 8, False, 0, ())


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("UNSEEN_CACHE", str(tmp_path))
    return tmp_path / "translators"


@pytest.fixture
def narrow_paper(monkeypatch):
    monkeypatch.setattr(gan_paper, "_WIDTH", 8)
    monkeypatch.setattr(gan_paper, "_RESIDUAL_BLOCKS", 1)


def trained(plan, data=SHAPES, key="toy"):
    gan = StarGan(plan, checkpoint_seconds=300)
    return gan, gan.fit(sources_of(*data, key=key))["losses"]


def count_iterations(monkeypatch, game, stop_at=None):
    played, play = [], game.play

    def counted(self, index, examples):
        played.append(index)
        if index == stop_at:
            signal.raise_signal(signal.SIGTERM)
        return play(self, index, examples)

    monkeypatch.setattr(game, "play", counted)
    return played


def test_the_fast_generator_learns_to_turn_and_to_recolour():
    images, labels, domains = SHAPES
    images = torch.where(
        torch.tensor(domains)[:, None, None, None] == 1, images * 0.6 + 0.3, images
    )
    gan, _ = trained(replace(PLAN, steps=150), (images, labels, domains))
    upright, turned = images.chunk(2)
    there = gan(upright, to(0, upright), to(1, upright))
    only_recoloured = (upright * 0.6 + 0.3 - turned).square().mean()
    assert (there - turned).square().mean() < only_recoloured / 2


def test_value_ranges_are_converted_both_ways():
    gan, seen = StarGan(PLAN, 300), []
    gan.generator.register_forward_pre_hook(lambda module, inputs: seen.append(inputs[0]))
    images = torch.linspace(0, 1, 256).view(1, 1, 16, 16)
    # Untrained, the fast generator is the identity.
    torch.testing.assert_close(gan(images, to(0, images), to(1, images)), images)
    assert (seen[0].min(), seen[0].max()) == (-1, 1)
    assert next(_examples(PLAN, sources_of(*SHAPES), 0)).images.min() == -1


@pytest.mark.parametrize("game", [FastGame, PaperGame])
def test_stopped_halfway_it_resumes_bit_for_bit(game, monkeypatch, narrow_paper, cache):
    plan = replace(PLAN, game=game, steps=11, augmentation=("shift",))
    whole, losses = trained(plan, key="left alone")
    played = count_iterations(monkeypatch, game, stop_at=5)
    with pytest.raises(Interrupted):
        trained(plan)
    resumed, resumed_losses = trained(plan)
    assert played == list(range(11))
    assert resumed_losses == losses
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), rtol=0, atol=0)
    assert not list(cache.glob("*.checkpoint"))


def test_a_generator_is_shared_by_runs_of_one_split_and_by_no_other(monkeypatch):
    played, data = count_iterations(monkeypatch, FastGame), toy_data()

    def trains_anew(data=data, **changes):
        played.clear()
        make_trainer("dir-gan", data, **{"dir-gan.steps": 1, "holdout": ["d0"], **changes})
        return bool(played)

    assert trains_anew()
    assert not trains_anew(seed=1, trial=0, lr=0.1, **{"dir-gan.weight": 3})
    assert trains_anew(holdout=["d1"])
    assert trains_anew(trial=1)
    assert trains_anew(toy_data(seed=1))
    assert trains_anew(**{"dir-gan.single_class": True})


def test_a_damaged_cache_entry_is_trained_again(cache):
    first, _ = trained(PLAN)
    (entry,) = cache.glob("*.safetensors")
    entry.write_bytes(entry.read_bytes()[:-100])
    torch.testing.assert_close(trained(PLAN)[0].state_dict(), first.state_dict(), rtol=0, atol=0)


def test_single_class_batches_hold_one_class_and_permute_their_domains():
    plan = replace(PLAN, game=PaperGame, single_class=True, steps=12)
    batches = list(_examples(plan, sources_of(*SHAPES), 0))
    assert all(len(batch.labels.unique()) == 1 for batch in batches)
    assert len({int(batch.labels[0]) for batch in batches}) == 3
    assert all(sorted(batch.source) == sorted(batch.destination) for batch in batches)


@pytest.mark.parametrize(
    ("shape", "last_map"),
    [(GanShape(1, 28, 5, 10), (512, 1, 1)), (GanShape(3, 224, 3, 7), (2048, 3, 3))],
)
def test_the_papers_networks_have_the_papers_shapes(shape, last_map):
    with torch.device("meta"):
        generator, discriminator = PaperGenerator(shape), PaperDiscriminator(shape)
        images = torch.zeros(2, shape.channels, shape.side, shape.side)
        assert generator(images, to(0, images), to(1, images)).shape == images.shape
        assert discriminator.body(images).shape[1:] == last_map
        critic, logits = discriminator(images)
    assert (critic.shape[1:], logits.shape) == ((1, *last_map[1:]), (2, shape.domains))
    layers = [m for m in generator.modules() if isinstance(m, nn.Conv2d | nn.ConvTranspose2d)]
    assert layers[0].in_channels == shape.channels + 2 * shape.domains
    assert [m.out_channels for m in layers] == [64, 128, *[256] * 13, 128, 64, shape.channels]
    assert [m.kernel_size[0] for m in layers] == [7, 4, 4, *[3] * 12, 4, 4, 7]
    assert all(m.bias is None for m in layers)
    assert not list(generator.buffers())


def test_the_papers_losses_fall_and_its_generator_moves_every_fifth_step(narrow_paper):
    plan = replace(PLAN, game=PaperGame, steps=80)
    with seeded(CPU, "test"):
        game = PaperGame(plan.shape, plan.steps, CPU)
        losses, moved = [], []
        for index, examples in enumerate(_examples(plan, sources_of(*SHAPES), 0)):
            before = game.result.layers[0].weight.clone()
            losses.append({k: v.item() for k, v in game.play(index, examples).items()})
            moved.append(not torch.equal(before, game.result.layers[0].weight))
    assert np.flatnonzero(moved).tolist() == list(range(4, 80, 5))
    for name in ("cycle", "critic", "gradient_penalty"):
        values = [record[name] for record in losses[4::5]]
        assert np.mean(values[-3:]) < np.mean(values[:3]), name


def test_before_any_play_the_generator_turns_tints_and_inverts():
    images, labels, domains = turned_shapes((0, 30, 0))
    upright, turned, other = images.chunk(3)
    targets = [upright, turned * 0.3 + 0.6, 1 - other]
    game = WarmGame(GanShape(1, 16, 3, 3), 1, CPU)
    game.start_from(sources_of(torch.cat(targets), labels, domains))
    assert game.result.polarities.tolist() == [1, 1, -1]
    for domain in (1, 2):
        there = (game.result(upright * 2 - 1, to(0, upright), to(domain, upright)) + 1) / 2
        errors = [(view - targets[domain]).square().mean() for view in (there, upright)]
        assert errors[0] < errors[1] / 5


def test_a_generator_stored_without_polarities_loads():
    stored = StarGan(PLAN, 300).state_dict()
    del stored["generator.polarities"], stored["generator.pivots"]
    (gan := StarGan(PLAN, 300)).load_state_dict(stored)
    assert torch.equal(gan.generator.enter.weight, stored["generator.enter.weight"])


def test_shapeless_images_start_with_their_tones_and_no_warp():
    torch.manual_seed(0)
    blobs = nn.functional.interpolate(torch.rand(120, 3, 4, 4), 16, mode="bilinear")
    dark, bright = blobs[:60] * 0.2, blobs[60:] * 0.6 + 0.3
    game = WarmGame(GanShape(3, 16, 2, 6), 1, CPU)
    game.start_from(sources_of(torch.cat([dark, bright]), np.arange(120) % 6, np.arange(120) // 60))
    there = (game.result(dark * 2 - 1, to(0, dark), to(1, dark)) + 1) / 2
    assert not game.result.poses.any()
    assert there.mean().item() == pytest.approx(bright.mean().item(), abs=0.01)
    assert there.std().item() == pytest.approx(bright.std().item(), rel=0.3)
