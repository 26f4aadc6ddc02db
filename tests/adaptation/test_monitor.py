import json
from dataclasses import replace

import numpy as np
import pytest
from site_toys import new_site, saved

import unseen
from unseen.model.folder import open_model
from unseen.support.errors import UserError


@pytest.fixture(scope="module")
def model(first):
    return open_model(first)


def at_home(seed, per_class=12):
    return new_site(per_class, seed, glare=False)[0]


def test_a_source_s_batch_has_not_changed_and_its_shares_are_those_of_classify(model):
    images = at_home(5)[6:]
    found, answers = unseen.monitor(model, images), model.classify(images)
    assert (found["images"], found["drift"], found["test"]) == (30, False, "features")
    assert found["mix"] == pytest.approx(answers.label.value_counts(normalize=True).to_dict())
    assert found["referred"] == answers.refer.mean() and found["stable"] > 0.9
    assert "No change found" in str(found) and "cannot measure accuracy" in str(found)


def test_a_new_site_is_a_change_until_it_is_the_reference_or_was_adapted_to(model, tmp_path):
    (earlier, labels), later = new_site(12, seed=1), new_site(12, seed=2)[0]
    found = unseen.monitor(model, later)
    assert found["drift"] and found["stable"] < 0.6
    assert "The images or the class mix have changed" in str(found)
    assert not unseen.monitor(model, later, reference=earlier)["drift"]
    assert unseen.monitor(model, at_home(5), reference=earlier)["drift"]
    adapted = unseen.adapt(model, earlier, labels=labels, out=tmp_path)
    assert not unseen.monitor(adapted, later)["drift"]


def test_copies_of_a_few_images_are_no_evidence_of_change(model):
    assert not unseen.monitor(model, np.repeat(at_home(5, 3), 20, axis=0))["drift"]
    assert unseen.monitor(model, np.repeat(at_home(5, 1), 20, axis=0))["test"] != "features"


def test_a_model_without_averages_tests_the_share_of_unfamiliar_images(model):
    bare = replace(model, reference=None)
    noise = np.random.default_rng(0).integers(0, 256, (12, 16, 16, 3), np.uint8)
    changed, same = unseen.monitor(bare, noise), unseen.monitor(bare, at_home(5))
    assert (changed["test"], changed["drift"], same["drift"]) == ("unfamiliar", True, False)
    assert "--reference" in str(same)


def test_the_page_shows_the_most_changed_images_first(first, command, caplog, tmp_path):
    paths = saved(tmp_path / "<b>june", [*at_home(5), *new_site(1)[0]])
    (tmp_path / "<b>june/broken.png").write_bytes(b"no image")
    page = tmp_path / "page.html"
    status, printed = command("monitor", first, tmp_path / "<b>june", "--json", "--page", page)
    found, text = json.loads(printed.out), page.read_text("utf-8")
    assert (status, found["images"], found["unreadable"]) == (0, 39, 1)
    assert set(found["most_changed"][:3]) == set(paths[-3:]) and "broken.png" in caplog.text
    assert text.count("<figure") == 12 and "<b>june" not in text
    with pytest.raises(UserError, match="no image that can be read"):
        unseen.monitor(first, tmp_path / "<b>june/broken.png")
