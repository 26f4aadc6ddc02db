import pytest
from toys import TOY, toy_data

import unseen
from unseen.learners.variants import parse_variant
from unseen.study.argument_checks import check_arguments, listed_recipes
from unseen.support.errors import UserError


def test_commas_and_pluses_in_brackets_belong_to_the_values():
    listed = listed_recipes(
        "ERM, miro[stages=stem,layer1, lr = 1e+3]+swad[ratio=2],auto[weights=A.pt]"
    )
    assert listed == ["erm", "miro[lr=1e+3,stages=stem,layer1]+swad[ratio=2]", "auto[weights=A.pt]"]
    variant = parse_variant(listed[1])
    assert variant.recipe == "miro+swad"
    assert variant.values == {"miro.stages": "stem,layer1", "lr": "1e+3", "swad.ratio": "2"}
    assert parse_variant("dann[lr=1]").values == {"dann.lr": "1"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("poem[trunk=a", "Cannot read"),
        ("poem[trunk]", "Cannot read"),
        ("poem[lr=1,lr=2]", "each name once"),
        ("poem[trunc=a]", "Did you mean 'poem.trunk'"),
        ("poem[coral.weight=1]", "not among the methods"),
        ("erm[preset=scratch]", "--preset"),
    ],
)
def test_a_slip_in_a_variant_is_named(text, message):
    with pytest.raises(UserError, match=message):
        check_arguments(listed_recipes(text), None, {})


def test_variants_are_rows_of_one_comparison_that_can_be_extended(tmp_path):
    shared = {"preset": "scratch", "holdout": "d0", "seeds": 1, "out": tmp_path}
    shared["settings"] = TOY | {"steps": 2}
    data, methods = toy_data(per_class=4), ["erm[lr=0.01]", "poem", "poem[discrimination=false]"]
    unseen.compare(data, methods=methods[0], **shared)
    comparison = unseen.compare(data, methods=",".join(methods), **shared)
    assert sorted(comparison.table.method) == methods and comparison.best in methods
    found = [
        (run.record.settings.lr, "discrimination" in run.metrics()[0]) for run in comparison.runs
    ]
    assert found == [(0.01, False), (0.003, True), (0.003, False)]
