import json
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from toys import toy_plan

import unseen
from unseen.data.load import load_data
from unseen.encoders.views.auto import suitable_view
from unseen.learners.settings import Settings
from unseen.model.folder import open_model
from unseen.study.frozen import encoder_for
from unseen.support.errors import UserError

WIDE, MARK = (96, 64), 4


def marked(count, seed, size=WIDE):
    """Clouds, of which every other has a small red mark; the labels; and where the marks are."""
    random, pictures, places = np.random.default_rng(seed), [], []
    for number in range(count):
        picture = Image.fromarray(random.integers(60, 200, (4, 6), np.uint8)).resize(size)
        left, top = (random.integers(np.array(size) // MARK) * MARK).tolist()
        pictures.append(picture.convert("RGB"))
        pictures[-1].paste("red", (left, top, left + MARK * (number % 2), top + MARK))
        places.append((left + MARK / 2, top + MARK / 2))
    return pictures, ["plain", "marked"] * (count // 2), np.array(places) / size


@pytest.fixture(scope="module")
def models(folders, tmp_path_factory):
    pictures, labels, _ = marked(40, 0)
    data, root = load_data(pictures, labels=labels), tmp_path_factory.mktemp("views")
    for view in ("whole", "tiles"):
        unseen.train(
            data, out=root / view, backbone=str(folders / "dinov2"), image_size=16, view=view
        )
    return root


def test_tiles_find_a_small_mark_and_the_heatmap_points_at_it(models):
    model, (pictures, labels, places) = open_model(models / "tiles"), marked(20, 1)
    assert model.about.view == "tiles" and np.mean(np.equal(model.predict(pictures), labels)) >= 0.9
    heats = [model.heatmap(each, model.classes.index("marked")) for each in pictures[1::2]]
    peaks = [np.unravel_index(heat.argmax(), heat.shape)[::-1] for heat in heats]
    assert np.mean(np.abs((np.array(peaks) + 0.5) / 16 - places[1::2]).max(1) < 0.1) >= 0.8


@pytest.mark.parametrize("view", ["whole", "tiles"])
def test_the_documented_recipe_reproduces_predict(models, view, tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "views.md").read_text()
    (recipe,) = re.findall(r"```python\n(import json.*?)```", page, re.DOTALL)
    monkeypatch.chdir(tmp_path)
    unseen.export(models / view, "model.onnx")
    for size in (WIDE, (41, 900), (10, 10)):
        marked(2, 2, size)[0][1].save("a.jpg")
        exec(recipe, names := {})
        expected = open_model(models / view).probabilities("a.jpg")
        np.testing.assert_allclose(names["probabilities"], expected, atol=1e-4)


@pytest.mark.parametrize("backbone", ["small-cnn", "dinov2"])
@given(size=st.tuples(st.integers(1, 3000), st.integers(1, 40)), is_upright=st.booleans())
def test_any_shape_gives_bounded_inputs_and_finite_features(folders, backbone, size, is_upright):
    name = str(folders / backbone) if backbone == "dinov2" else backbone
    picture = Image.new("RGB", size[::-1] if is_upright else size, "olive")
    for view in ("whole", "tiles"):
        encoder = encoder_for(Settings(backbone=name, image_size=16, frozen=True, view=view))
        inputs = encoder.inputs(picture)
        assert max(pixels.size for pixels in inputs.values()) <= 25 * 3 * 16**2
        features = encoder.features([inputs])
        assert features.shape == (1, encoder.width) and np.isfinite(features).all()


def test_whole_keeps_a_pictures_shape(models):
    pixels = open_model(models / "whole").inputs(Image.new("RGB", (100, 25), "red"))["images"]
    assert np.flatnonzero((pixels[0] == 255).all(1)).tolist() == [6, 7, 8, 9]


@pytest.mark.parametrize(
    ("sites", "view"),
    [
        ([(224, 224), (500, 400)], "square"),
        ([(4288, 2848), (300, 300)], "tiles"),
        ([(100, 1300)], "tiles"),
        ([(1200, 900), (28, 28), (32, 32), (64, 64)], "square"),
    ],
)
def test_auto_takes_tiles_where_a_third_of_the_images_are_large(sites, view):
    codes = np.arange(len(sites)).repeat(5)
    assert suitable_view(np.array(sites)[codes], codes, 224) == view


@pytest.fixture(scope="module")
def mixed():
    small, large = marked(12, 3), marked(12, 4, (1000, 24))
    sites = ["small"] * 12 + ["large"] * 12
    return load_data(small[0] + large[0], labels=small[1] + large[1], domains=sites)


def test_each_run_stores_the_view_that_suits_its_sources(folders, mixed, tmp_path):
    arguments = {"backbone": str(folders / "dinov2"), "image_size": 16, "methods": "auto"}
    for seeds in (1, 2):
        runs = unseen.compare(mixed, out=tmp_path, seeds=seeds, **arguments).runs
    views = {(*run.record.holdout, run.record.settings.view) for run in runs}
    assert len(runs) == 4 and views == {("large", "square"), ("small", "tiles")}
    about = json.loads((runs[0].folder / "model.json").read_text())["about"]
    assert about["view"] == runs[0].record.settings.view


@pytest.mark.parametrize(("is_tinted", "inputs"), [(False, 2), (True, 1)])
def test_auto_keeps_tiles_only_where_they_show_more(folders, monkeypatch, is_tinted, inputs):
    monkeypatch.setattr("unseen.study.planning.suitable_view", lambda *_: "tiles")
    pictures, labels, _ = marked(40, 0)
    if is_tinted:  # The class is in the tint. The rarest patches are in a tile of noise.
        labels = ["dark"] * 20 + ["light"] * 20
        pictures[:20] = [each.point(lambda level: level * 3 // 4) for each in pictures[:20]]
        noise = np.random.default_rng(0).integers(0, 2, (40, 16, 16, 3), np.uint8) * 255
        for picture, tile in zip(pictures, noise, strict=True):
            picture.paste(Image.fromarray(tile))
    classifier = unseen.Classifier(backbone=str(folders / "dinov2"), image_size=16)
    assert len(classifier.fit(pictures, labels).model_.inputs(pictures[0])) == inputs


def test_a_backbone_that_trains_sees_the_square(mixed):
    assert toy_plan("erm", mixed, view="auto").settings.view == "square"
    with pytest.raises(UserError, match="--view tiles is for a frozen backbone"):
        toy_plan("erm", mixed, view="tiles")
