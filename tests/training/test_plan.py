import pytest
from toys import toy_data, toy_plan

from unseen.study.planning import make_plan
from unseen.support.errors import UserError


def test_the_users_values_win_over_the_presets_and_other_methods_options_are_left_out():
    plan = toy_plan("coral", toy_data(), lr="5e-5", **{"coral.weight": "3", "vrex.weight": 1})
    assert (plan.settings.lr, plan.options["coral"]["weight"]) == (5e-5, 3.0)
    assert "vrex.weight" not in plan.overrides


def test_epochs_become_steps_unless_steps_are_given():
    data = toy_data(per_class=10)  # 72 training images
    pooled = {"epochs": 5, "sampling": "pooled", "batch_size": 8}
    assert make_plan(data, "erm", preset="scratch", overrides=pooled).settings.steps == 45
    assert make_plan(data, "erm", preset="dir-paper", overrides={"steps": 7}).settings.steps == 7


def test_a_paper_preset_with_another_backbone_says_so():
    overrides = {"backbone": "timm/resnet50.a1_in1k"}
    assert not make_plan(toy_data(), "erm", preset="domainbed").notes
    (note,) = make_plan(toy_data(), "erm", preset="domainbed", overrides=overrides).notes
    assert "not the paper's backbone" in note


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"holdout": ["d9"]}, "Unknown domain 'd9'"),
        ({"holdout": ["d0", "d1", "d2"]}, "nothing is left to train on"),
        ({"preset": "quik"}, "Did you mean 'quick'"),
        ({"batchsize": 3}, "Did you mean 'batch_size'"),
        ({"coral.wieght": 3}, "Did you mean 'coral.weight'"),
        ({"device": "gpu"}, "Unknown device"),
        ({"device": "cuda:99"}, "no device cuda:99"),
        ({"preset": "quick", "augment": "strong"}, "--preset finetune"),
        ({"pooling": "own+max"}, "for frozen features"),
        ({"backbone": "small-cnn+resnet18"}, "for frozen features"),
    ],
)
def test_a_mistake_is_named(arguments, message):
    with pytest.raises(UserError, match=message):
        toy_plan("erm", toy_data(), **arguments)


def test_one_class_is_refused():
    with pytest.raises(UserError, match="only the class 'c0'"):
        toy_plan("erm", toy_data(classes=1))


def test_a_split_that_tears_groups_apart_says_so():
    data = toy_data(groups=[row // 2 for row in range(72)])
    assert not toy_plan("erm", data).notes
    (note,) = toy_plan("erm", data, split="domainbed").notes
    assert "ignores groups" in note
