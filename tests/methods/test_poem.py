import pytest
import torch
import torch.nn.functional as F
from toys import make_trainer, method_of, toy_data, toy_plan

from unseen import losses
from unseen.deep.core.recipe import total
from unseen.support.errors import Unsuitable


def with_factors(*names):
    return toy_data(factors={name: ["day", "night"] * 36 for name in names})


def reached(loss, module):
    weights = list(module.parameters())
    gradients = torch.autograd.grad(loss, weights, retain_graph=True, allow_unused=True)
    return any(gradient is not None and gradient.abs().sum() > 0 for gradient in gradients)


@pytest.mark.parametrize("factors", [(), ("light",), ("class", "a.b")])
def test_the_recipe_descends_equation_8(factors):
    trainer = make_trainer("poem", with_factors(*factors))
    poem, step = method_of(trainer, "poem"), trainer.make_step(0)
    features = [step.encoded(name).features for name in trainer.setup.encoders]
    heads = [trainer.network.head, *poem.heads]
    expected = losses.poem(
        features,
        [head(z) for head, z in zip(heads, features, strict=True)],
        [step.batch.labels, step.batch.domains, *step.batch.factors.values()],
        [poem.discriminator(z) for z in features],
    )
    assert len(features) == 2 + len(factors)
    actual = total(trainer.recipe.terms(step), trainer.recipe.loss_scale())
    torch.testing.assert_close(actual, expected)


@pytest.mark.parametrize("preset", ["scratch", "quick"])
def test_each_term_reaches_the_weights_it_should(preset):
    trainer = make_trainer("poem", preset=preset)
    poem = method_of(trainer, "poem")
    parts = {
        "class": trainer.network.encoder,
        "domain": poem.encoders,
        "domain head": poem.heads,
        "discriminator": poem.discriminator,
    }
    assert {
        name: {part for part, module in parts.items() if reached(total({name: term}), module)}
        for name, term in trainer.recipe.terms(trainer.make_step(0)).items()
    } == {
        "task": {"class"},
        "domain_task": {"domain", "domain head"},
        "disentangling": {"class", "domain"},
        "discrimination": {"class", "domain", "discriminator"},
    }


def test_the_released_gradient_ignores_discrimination_and_halves_the_cosine():
    trainer = make_trainer("poem", **{"poem.gradient": "released"})
    poem, step = method_of(trainer, "poem"), trainer.make_step(0)
    other = step.encoded("domain").features
    released = 2 * (
        F.cross_entropy(step.logits, step.batch.labels)
        + F.cross_entropy(poem.heads[0](other), step.batch.domains)
        + F.cosine_similarity(step.features, other).abs().mean()
    )
    loss = total(trainer.recipe.terms(step), trainer.recipe.loss_scale())
    torch.testing.assert_close(
        *(
            torch.autograd.grad(x, [step.features, other], retain_graph=True)
            for x in (loss, released)
        )
    )
    assert reached(loss, poem.discriminator)


@pytest.mark.parametrize("kept", ["disentangling", "discrimination", None])
def test_a_loss_that_is_off_leaves_the_class_encoder_alone(kept):
    switches = {f"poem.{name}": name == kept for name in ("disentangling", "discrimination")}
    trainer = make_trainer("poem", **switches)
    terms = method_of(trainer, "poem").terms(trainer.make_step(0))
    assert reached(total(terms), trainer.network) == (kept is not None)


def test_each_stage_runs_once_a_step_and_a_trunk_is_shared():
    trainer = make_trainer("poem", **{"poem.trunk": "conv1"})
    calls = []
    for name, encoder in trainer.setup.encoders.items():
        for stage, module in encoder.stages.items():
            module.register_forward_hook(lambda *_, call=(name, stage): calls.append(call))
    terms = trainer.recipe.terms(trainer.make_step(0))
    assert calls == [("class", "conv1"), ("class", "conv2"), ("domain", "conv2")]
    assert reached(terms["domain_task"].value, trainer.network.encoder.stages["conv1"])


def test_what_cannot_work_is_refused_with_the_reason():
    with pytest.raises(Unsuitable, match="only one"):
        toy_plan("poem", toy_data(domains=1))
    with pytest.raises(Unsuitable, match=r"'scanner'.*only one"):
        toy_plan("poem", toy_data(factors={"scanner": ["a"] * 72}))
    with pytest.raises(Unsuitable, match="width"):
        make_trainer("poem", preset="quick", width=0)


def test_decorrelation_trains_the_class_encoder_alone_and_resumes():
    settings = {"poem.decorrelation": 2}
    trainer = make_trainer("poem", with_factors("light"), **settings)
    term = trainer.recipe.terms(trainer.make_step(0))["decorrelation"]
    assert term.weight == 2 and reached(term.value, trainer.network.encoder)
    assert not reached(term.value, method_of(trainer, "poem"))

    resumed = make_trainer("poem", with_factors("light"), **settings)
    resumed.restore(trainer.state())
    one, other = (t.recipe.terms(t.make_step(1))["decorrelation"].value for t in (trainer, resumed))
    assert one == other
