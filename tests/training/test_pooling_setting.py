import json

import pytest
from tiny_models import save_image_text
from toys import toy_data, toy_plan

from unseen import load_model
from unseen.deep.training.run import run
from unseen.runs.stored import CONFIG, RESULT
from unseen.support.errors import UserError

DATA = toy_data(per_class=4)


@pytest.mark.parametrize("given", [{"pooling": "own+max"}, {"backbone": "small-cnn+resnet18"}])
def test_a_backbone_that_trains_is_one_and_gives_its_own_output(given):
    with pytest.raises(UserError, match="for frozen features"):
        toy_plan("erm", DATA, **given)


def test_a_run_that_names_no_pooling_continues_with_the_first_releases_clip(tmp_path):
    save_image_text("clip", tmp_path)
    plan, folder = toy_plan("erm", DATA, steps=1, backbone=str(tmp_path)), tmp_path / "run"
    run(DATA, plan, folder)
    assert load_model(folder).network.encoder.width == 24
    config = json.loads((folder / CONFIG).read_text())
    del config["settings"]["pooling"]
    (folder / CONFIG).write_text(json.dumps(config))
    (folder / RESULT).unlink()
    assert run(DATA, plan, folder).record.settings.pooling is None
    assert load_model(folder).network.encoder.width == 32
