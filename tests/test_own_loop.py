"""`unseen.nn`: POEM and translators outside any run."""

import runpy
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from translator_toys import to, turned_shapes

from unseen.nn import Poem, fit_translator
from unseen.support.errors import UserError

IMAGES, LABELS, DOMAINS = turned_shapes((0, 40))


def new_poem(**more):
    return Poem(nn.Linear(5, 4), nn.Linear(5, 4), **{"width": 4, "classes": 3, "domains": 2} | more)


def test_the_poem_module_descends_equation_8():
    poem, inputs = new_poem(), torch.randn(6, 5)
    labels, domains = torch.arange(6) % 3, torch.arange(6) % 2
    own, other = poem.classifier[0](inputs), poem.domain_classifier[0](inputs)
    expected = (
        F.cross_entropy(poem(inputs), labels)
        + F.cross_entropy(poem.domain_classifier(inputs), domains)
        + F.cross_entropy(poem.discriminator(own), to(0, own))
        + F.cross_entropy(poem.discriminator(other), to(1, own))
        + 2 * F.cosine_similarity(own, other).abs().mean()
    ) / 2
    torch.testing.assert_close(poem(inputs, labels, domains), expected)

    with_penalty = new_poem(decorrelation=1)
    with_penalty.load_state_dict(poem.state_dict(), strict=False)
    assert not with_penalty(inputs, labels, domains).isclose(expected)
    with pytest.raises(UserError, match=r"7 features .* \(6, 4\)"):
        new_poem(width=7)(inputs, labels, domains)


@pytest.mark.parametrize("kind", ["color", "warp", "gan", "linear"])
def test_a_translator_fitted_on_tensors_reaches_the_other_domain(kind):
    start = IMAGES[DOMAINS == 0]
    end = IMAGES[DOMAINS == 1] if kind in ("warp", "gan") else start * 0.5 + 0.4
    if kind == "linear":
        start, end = start.flatten(1), end.flatten(1)
    translate = fit_translator(
        kind, torch.cat([start, end]), torch.tensor(LABELS), DOMAINS, steps=5
    )
    there = translate(start, to(0, start), to(1, start))
    assert F.mse_loss(there, end) < F.mse_loss(start, end) / 3
    assert not there.requires_grad


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"kind": "colour"}, "color"),
        ({"inputs": IMAGES * 2 - 1}, "in 0-1"),
        ({"inputs": IMAGES.double()}, "float32"),
        ({"inputs": IMAGES[..., 1:]}, "N×C×S×S"),
        ({"labels": LABELS[1:]}, "labels must be 72 integers"),
        ({"domains": DOMAINS * 2}, "no gap"),
        ({"domains": DOMAINS * 0}, "two or more"),
    ],
)
def test_bad_tensors_are_refused_with_the_cause(changed, message):
    with pytest.raises(UserError, match=message):
        fit_translator(
            **{"kind": "warp", "inputs": IMAGES, "labels": LABELS, "domains": DOMAINS} | changed
        )


def test_the_example_learns(capsys):
    runpy.run_path(Path(__file__).parents[1] / "examples" / "plain_pytorch.py")["main"](40)
    assert float(capsys.readouterr().out.partition("%")[0]) > 30
