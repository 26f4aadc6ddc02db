import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from toys import make_trainer, take_all_steps, toy_data, toy_plan

import unseen.deep.training
from unseen import Method, register
from unseen.deep.core import Term
from unseen.deep.core.recipe import Recipe, total
from unseen.learners import registry
from unseen.learners.registry import make_learner, method_names, split_recipe
from unseen.support.errors import Unsuitable, UserError


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        ("groupdro+rsc", "groupdro and rsc cannot be combined: each wants to replace the task"),
        ("arm+mtl", "arm and mtl cannot be combined"),
        ("poem+poem", "names poem twice"),
        ("auto+swad", "cannot be joined"),
        ("pome", "Did you mean 'poem'"),
    ],
)
def test_a_recipe_that_cannot_work_is_refused_by_name(recipe, message):
    with pytest.raises(UserError, match=message):
        Recipe(make_learner(name, {}) for name in split_recipe(recipe))


def test_one_source_domain_is_refused_with_the_reason():
    with pytest.raises(Unsuitable, match=r"coral .* only one \(d1\)"):
        toy_plan("coral", toy_data(domains=2), holdout=["d0"])


def test_terms_add_up_from_one_forward_pass():
    trainer = make_trainer("coral+vrex")
    passes = []
    trainer.network.encoder.pool.register_forward_hook(lambda *_: passes.append(1))
    step = trainer.make_step(0)
    terms = trainer.recipe.terms(step)
    penalties = [term for term in terms.values() if isinstance(term, Term)]
    expected = F.cross_entropy(step.logits, step.batch.labels)
    expected = expected + sum(term.weight * term.value for term in penalties)
    assert (len(passes), len(penalties)) == (1, 2)
    torch.testing.assert_close(total(terms), expected)


def test_the_order_of_names_does_not_matter():
    one, other = make_trainer("poem+dann"), make_trainer("dann+poem")
    take_all_steps(one)
    take_all_steps(other)
    torch.testing.assert_close(one.network.state_dict(), other.network.state_dict(), rtol=0, atol=0)


def test_a_users_method_takes_a_built_in_name_with_a_notice(monkeypatch, caplog):
    built_in = registry.method_class("sd")
    monkeypatch.setattr(registry, "_registered", dict(registry._registered))
    mine = register(type("Mine", (Method,), {"name": "sd", "__module__": "mine"}))
    register(built_in)  # as when its module is imported later
    assert registry.method_class("sd") is mine and "your Mine" in caplog.text
    with pytest.raises(UserError, match="taken by mine"):
        register(type("Other", (Method,), {"name": "sd", "__module__": "other"}))


def test_another_package_adds_a_method_through_an_entry_point(tmp_path):
    (tmp_path / "plug.py").write_text(
        "import unseen\nclass Own(unseen.Method):\n    name = 'own'\n"
    )
    (info := tmp_path / "plug-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: plug\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[unseen.methods]\nown = plug:Own\n")
    command = [sys.executable, "-m", "unseen", "methods", "own"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout.startswith("own:")


def test_the_trainer_names_no_method():
    names = "|".join(method_names())
    for source in Path(unseen.deep.training.__file__).parent.rglob("*.py"):
        assert not re.search(rf"unseen\.methods|[\"']({names})[\"']", source.read_text()), source
