import pytest
from tiny_models import save_image_text, save_tiny_vit
from toys import toy_data

import unseen
from unseen.runs.claim import begun
from unseen.runs.stored import StoredRun
from unseen.study.continuing import begun_defaults
from unseen.study.planning import make_plan


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sizes")
    save_tiny_vit(folder / "vit")
    for kind, side in (("siglip", 24), ("clip", 32), ("siglip2", 24)):
        save_image_text(kind, folder / kind, side)
    return folder


@pytest.mark.parametrize(
    ("names", "given", "side"),
    [
        ("siglip", {}, 24),
        ("vit+clip", {}, 32),
        ("siglip", {"image_size": 16}, 16),
        ("siglip+clip", {}, 224),
        ("siglip2", {}, 224),
        ("vit", {}, 224),
    ],
)
def test_a_frozen_image_text_model_gets_its_own_size(root, names, given, side):
    backbone = "+".join(str(root / name) for name in names.split("+"))
    plan = make_plan(toy_data(), "anchored", overrides={"backbone": backbone, **given})
    assert plan.settings.image_size == side


def test_the_model_has_that_size_and_nothing_warns(root, caplog):
    run = unseen.train(toy_data(), backbone=str(root / "siglip"))
    assert unseen.load_model(run).image_size == 24
    assert "was trained at" not in caplog.text


def test_a_run_goes_on_at_the_size_that_it_began_with(root, tmp_path):
    data, given = toy_data(), {"backbone": str(root / "siglip")}
    first = make_plan(data, "anchored", defaults={"image_size": 224}, overrides=given)
    with begun(data, first, tmp_path):
        defaults = begun_defaults(data, [StoredRun(tmp_path)], "quick")
    assert make_plan(data, "anchored", defaults=defaults, overrides=given) == first
