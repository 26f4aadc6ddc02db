import pytest
from toys import toy_data

from unseen.presets.poem_paper import PRESET, defaults
from unseen.study.planning import make_plan

BENCHMARKS = ("pacs", "vlcs", "office-home", "terra-incognita", "domainnet")


@pytest.mark.parametrize(
    ("benchmark", "recipe", "expected"),
    [
        ("pacs", "poem", {"lr": 5e-5, "dropout": 0.1, "steps": 5001, "eval_every": 200}),
        ("vlcs", "poem+swad", {"lr": 5e-5, "dropout": 0, "eval_every": 50, "swad.ratio": 1.2}),
        ("office-home", "poem+miro", {"lr": 1e-5, "miro.weight": 0.1, "steps": 10_001}),
        ("terra-incognita", "poem+miro+swad", {"lr": 3e-5, "miro.domain_weight": 0}),
        ("domainnet", "poem", {"batch_size": 20, "steps": 15_001, "weight_decay": 1e-6}),
        ("domainnet", "miro", {"batch_size": 32, "steps": 15_001, "weight_decay": 0}),
    ],
)
def test_cells_of_table_5(benchmark, recipe, expected):
    assert expected.items() <= defaults(benchmark, recipe.split("+")).items()


@pytest.mark.parametrize("benchmark", BENCHMARKS)
def test_the_chosen_values_lie_on_the_papers_grid(benchmark):
    chosen = defaults(benchmark, ["poem", "miro"])
    assert all(chosen[name] in values for name, values in PRESET.grid.items())


def test_another_backbone_is_used_only_by_name_and_noted():
    data, recipe = toy_data(), "poem+miro+swad"
    exact = make_plan(data, recipe, preset="poem-paper")
    assert (exact.settings.backbone, exact.notes) == ("torchvision/resnet50", ())
    assert exact.options["swad"]["repeats"]
    named = {"backbone": "timm/resnet50.a1_in1k"}
    (note,) = make_plan(data, recipe, preset="poem-paper", overrides=named).notes
    assert "not the paper's" in note
