import runpy
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from toys import make_trainer, method_of, toy_data, toy_plan
from translator_toys import to, turned_shapes

from unseen.data.load import load_data
from unseen.learners import registry
from unseen.support.errors import Unsuitable, UserError

EXAMPLE = Path(__file__).parents[3] / "examples" / "own_translator.py"


def with_function(function, **options):
    """dir-color's objective with `function` as its translator, and one step."""
    trainer = make_trainer("dir-color", **{f"dir-color.{k}": v for k, v in options.items()})
    method = method_of(trainer, "dir-color")
    del method.translator
    method.translator = function
    return method, trainer.make_step(0)


def negative(images, source, destination):
    return 1 - images


@pytest.mark.parametrize(("reduction", "divisor"), [("sum", 1), ("mean", 64)])
def test_the_penalty_is_equation_13_at_the_chosen_scale(reduction, divisor):
    method, step = with_function(negative, reduction=reduction, weight=0.5)
    encoder, images = step.network.encoder, step.batch.inputs
    expected = (encoder(images) - encoder(1 - images)).norm(dim=1).square().mean() / divisor
    (term,) = method.terms(step).values()
    torch.testing.assert_close(term.value, expected)
    assert term.weight == 0.5


def test_the_penalty_reaches_the_encoder_through_both_images_and_never_the_generator():
    trainer = make_trainer("dir-gan", **{"dir-gan.steps": 2})
    method, encoder = method_of(trainer, "dir-gan"), trainer.network.encoder
    outputs = []
    encoder.pool.register_forward_hook(lambda module, inputs, output: outputs.append(output))
    method.requires_grad_(True)
    penalty = method.terms(trainer.make_step(0))["dir-gan"].value
    for output in outputs:
        output.retain_grad()
    penalty.backward()
    original, translated = outputs
    assert original.grad.abs().sum() > 0
    torch.testing.assert_close(original.grad, -translated.grad)
    assert encoder.stages["conv1"].conv.weight.grad.abs().sum() > 0
    assert all(p.grad is None for p in [*method.parameters(), *trainer.network.head.parameters()])


def test_translations_are_classified_only_on_request():
    method, step = with_function(negative, classify=True)
    expected = F.cross_entropy(step.network(1 - step.batch.inputs), step.batch.labels)
    torch.testing.assert_close(method.terms(step)["dir-color.classify"], expected)


@pytest.mark.parametrize("extrapolate", [0, 1])
def test_only_extrapolation_goes_past_the_sources(extrapolate):
    trainer = make_trainer("dir-color", batch_size=32, **{"dir-color.extrapolate": extrapolate})
    batch = trainer.make_step(0).batch
    translated = method_of(trainer, "dir-color").translated_view(batch)

    def red_over_blue(images):
        return (images[:, 0] - images[:, 2]).mean((1, 2)).max()

    assert (red_over_blue(translated) > 1.3 * red_over_blue(batch.inputs)) == bool(extrapolate)
    assert 0 <= translated.min() <= translated.max() <= 1


def test_each_way_of_drawing_destinations():
    drawn = {}
    for rule in ("uniform", "shared", "permuted"):
        method, step = with_function(negative, destinations=rule)
        drawn[rule] = method.draw_destinations(step.batch).tolist()
    assert set(drawn["uniform"]) == {0, 1, 2}
    assert len(set(drawn["shared"])) == 1
    assert sorted(drawn["permuted"]) == step.batch.domains.tolist() != drawn["permuted"]


def test_a_function_that_writes_into_its_input_leaves_the_batch_alone():
    method, step = with_function(lambda images, source, destination: images.zero_())
    method.terms(step)
    assert step.batch.inputs.max() > 0


def test_a_function_that_changes_the_shape_is_named():
    method, step = with_function(lambda images, source, destination: images[:, :1])
    with pytest.raises(UserError, match=r"dir-color must return .* \(12, 3, 16, 16\)"):
        method.terms(step)


def test_the_examples_own_translator_turns_images_the_right_way(monkeypatch):
    monkeypatch.setattr(registry, "_registered", dict(registry._registered))
    runpy.run_path(str(EXAMPLE))
    images, labels, domains = turned_shapes((0, 40))
    pixels = (images[:, 0] * 255).byte().numpy()
    trainer = make_trainer("dir-turn", load_data(pixels, labels=labels, domains=domains * 40))
    upright, turned = images.chunk(2)
    there = method_of(trainer, "dir-turn").translate(upright, to(0, upright), to(1, upright))
    assert (there - turned).square().mean() < (upright - turned).square().mean() / 4


def test_a_size_that_the_generator_cannot_take_is_refused_with_one_that_it_can():
    with pytest.raises(Unsuitable, match="--image-size 28 or 32"):
        toy_plan("dir-gan", toy_data(), image_size=30)


def test_dropout_does_not_part_an_image_from_an_identical_translation():
    trainer = make_trainer("dir-color", dropout=0.5)
    method = method_of(trainer, "dir-color")
    method.translator.logs.zero_()
    assert method.terms(trainer.make_step(0))["dir-color"].value < 1e-10
