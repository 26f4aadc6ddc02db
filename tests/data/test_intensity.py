import dataclasses
import hashlib
import io
import pickle

import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

import unseen
from unseen.data.images.decode import as_image, read_image
from unseen.data.images.digests import digest_of, pixel_key_of
from unseen.data.images.intensity import IntensityRule
from unseen.data.images.pixel_cache import pixel_rows
from unseen.data.intensity import decoded_with, rule_for
from unseen.data.load import load_data
from unseen.data.near_duplicates import near_duplicates
from unseen.support.array_files import load_dataclass, save_dataclass

SIDE = 32
RAMP = np.linspace(0, 1, SIDE * SIDE).reshape(SIDE, SIDE)


def noisy(level, seed, deviation=60):
    return level + np.random.default_rng(seed).normal(0, deviation, (SIDE, SIDE))


def scene(seed):
    """An 8-bit picture whose brightness varies as a photograph's does."""
    draws = np.random.default_rng(seed)
    return (draws.random((SIDE, SIDE)) * draws.uniform(150, 255)).astype(np.uint8)


def two_levels(dim=400, bright=3400, kind="u2", gain=1, seed=0, deviation=60):
    levels = [dim, bright] * 8
    return [(noisy(v, seed + n, deviation) * gain).astype(kind) for n, v in enumerate(levels)]


def data_of(*sites):
    images = [image for site in sites for image in site]
    domains = [f"site {n}" for n, site in enumerate(sites) for _ in site]
    return load_data(images, labels=["a", "b"] * (len(images) // 2), domains=domains)


def learned(*sites):
    data = data_of(*sites)
    return rule_for(data, np.arange(len(data)))


def seen(rule, values):
    return np.asarray(rule.apply(as_image(values)))[..., 0].astype(int)


@pytest.mark.parametrize(
    ("dim", "bright", "kind", "deviation"),
    [
        (400, 3400, "u2", 60),
        (400, 3400, "u2", 3),
        (120, 3400, "i4", 20),
        (-800, 300, "i2", 30),
        (20, 60, "i2", 10),
        (29_500, 30_500, "u2", 20),
        (0.02, 0.021, "f4", 1e-4),
        (0.5, 200, "f8", 0.1),
        (1e-7, 9e-7, "f4", 1e-8),
        (-3e6, -1e6, "f4", 1e4),
    ],
)
def test_brightness_follows_the_absolute_level(dim, bright, kind, deviation):
    rule = learned(two_levels(dim, bright, kind, deviation=deviation))
    pictures = [seen(rule, noisy(v, 99, deviation).astype(kind)) for v in np.linspace(dim, bright)]
    means = np.mean(pictures, axis=(1, 2))
    assert means[-1] - means[0] > 30
    assert np.diff(means).min() >= 0 and np.diff(means).max() < 12
    assert min(np.ptp(picture) for picture in pictures) >= 7


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.sampled_from([400, 900, 3400]), st.integers(0, 65535))
def test_a_hot_pixel_changes_no_other_pixel(level, hot):
    plain = (level * (0.1 + RAMP)).astype("u2")
    spoiled = plain.copy()
    spoiled[16, 16] = hot
    for rule in (learned(two_levels()), IntensityRule()):
        assert np.count_nonzero(seen(rule, plain) != seen(rule, spoiled)) <= 1


def test_a_hot_pixel_in_every_training_image_leaves_the_window():
    images = two_levels()
    for image in images:
        image[3, 3] = 65535
    assert learned(images).window == (0, 4095)


@pytest.mark.parametrize("level", [4200, 5000, 9000])
def test_an_image_above_the_range_is_bright_and_keeps_its_detail(level):
    picture = seen(learned(two_levels()), noisy(level, 99).astype("u2"))
    assert picture.mean() > 230 and np.ptp(picture) > 15


@pytest.mark.parametrize(
    ("sources", "new"),
    [((1,), 16), ((16,), 1), ((1, 16), 1), ((1, 16), 16), ((16, 1 / 4), 1 / 4), ((4, 1), 1)],
)
def test_levels_survive_across_bit_depths(sources, new):
    rule = learned(*(two_levels(gain=gain, seed=50 * n) for n, gain in enumerate(sources)))
    for level in (400, 3400):
        values = noisy(level, 999)
        assert abs(seen(rule, (values * new).astype("u2")) - values * 255 / 4095).max() < 2


@pytest.mark.parametrize("sources", [(1,), (16,), (257,), (1, 16), (16, 257), (4, 257, 1 / 255)])
def test_a_scene_looks_the_same_at_every_bit_depth(sources):
    def stored(seed, gain):
        kind = "u1" if gain == 1 else "f4" if gain < 1 else "u2"
        return (scene(seed) * float(gain)).astype(kind)

    rule = learned(*([stored(n + 20 * k, g) for n in range(20)] for k, g in enumerate(sources)))
    for gain in (1, 4, 16, 64, 257, 1 / 255):
        for seed in range(100, 105):
            assert abs(seen(rule, stored(seed, gain)) - scene(seed)).max() <= 2


@pytest.mark.parametrize(("sources", "gain"), [((16,), 16), ((257,), 257), ((16, 257), 257)])
def test_a_dark_image_is_not_given_a_bit_depth_that_cannot_hold_it(sources, gain):
    rule = learned(*([scene(n).astype("u2") * each for n in range(20)] for each in sources))
    dark = scene(99) // 5
    dark[0, :6] = 120
    assert abs(seen(rule, dark.astype("u2") * gain) - dark).max() <= 1


def test_a_site_with_only_the_dim_class_keeps_its_bit_depth():
    both, dim = two_levels(800), two_levels(800, 800, seed=50)
    data = load_data(
        both + dim, labels=["dim", "bright"] * 8 + ["dim"] * 16, domains=[0] * 16 + [1] * 16
    )
    assert abs(seen(rule_for(data, np.arange(32)), dim[0]).mean() - 800 * 255 / 4095) < 1


def test_a_rare_dim_class_is_not_taken_for_another_bit_depth():
    images = [(scene(n) * (4.0 if n < 3 else 16.0)).astype("u2") for n in range(60)]
    data = load_data(images, labels=["rare"] * 3 + ["common"] * 57)
    assert seen(rule_for(data, np.arange(60)), images[0]).max() <= 64


@pytest.mark.parametrize(
    "stored",
    [
        lambda picture, n: picture * (16, 257)[n // 2 % 2],
        lambda picture, n: picture * 1.3**n,
        lambda picture, n: picture + 20_000 + 2_000 * n,
    ],
    ids=["bit depths", "gains", "offsets"],
)
def test_images_that_share_no_range_keep_their_contrast(stored):
    images = [stored(scene(n).astype(float), n).astype("u2") for n in range(20)]
    rule = learned(images)
    assert min(np.ptp(seen(rule, image)) for image in images) > 30


def test_images_with_gains_of_their_own_meet_no_cliff_at_a_bit_depth():
    rule = learned([(scene(n) * 1.3**n).astype("u2") for n in range(20)])
    for top in (900, 1100, 4000, 4200, 17_000):
        assert abs(seen(rule, (RAMP * top).astype("u2")) - 255 * RAMP).max() < 2


def test_arrays_in_0_to_1_and_in_0_to_255_are_not_stretched():
    images = [scene(n) / (1, 255)[n // 2 % 2] for n in range(20)]
    assert all((seen(learned(images), images[n]) == scene(n)).all() for n in (0, 2))


@pytest.mark.parametrize("fill", [-9999, -32768, np.finfo("f4").min, np.nan])
def test_an_undeclared_fill_value_is_black_and_leaves_the_rest(fill):
    images = two_levels(kind="f4")
    for image in images:
        image[:8] = fill
    for rule in (learned(images), IntensityRule()):
        shown = seen(rule, images[1])
        assert not shown[:8].any() and np.ptp(shown[8:]) > 15
    assert learned(images).window == (0, 4095)


def test_models_that_store_no_rule_know_an_image_by_the_picture_that_they_saw():
    rule, images = IntensityRule.per_image(), two_levels(-800, 300, "i2")
    shown = [np.repeat(seen(rule, image).astype("u1"), 3).tobytes() for image in images]
    stored = [hashlib.sha256(b"(32, 32)" + each).hexdigest()[:32].encode() for each in shown]
    assert decoded_with(data_of(images), rule).digests.tolist() == stored


def test_floats_in_another_unit_are_not_left_black(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", RAMP * 1e-6)
    assert abs(seen(learned(two_levels()), tmp_path / "a.tif") - 255 * RAMP).max() < 2


def test_ordinary_pictures_need_no_rule_in_any_type():
    pictures = [scene(n) // 4 for n in range(10)]
    for images in (pictures, [each / 255 for each in pictures], [each * 1.0 for each in pictures]):
        data = data_of(images)
        assert rule_for(data, np.arange(10)) == IntensityRule()
        assert (data.digests == data_of(pictures).digests).all()
    assert data_of(pictures).pixel_keys.tolist() == data.digests.tolist()


def test_other_rows_have_no_effect_on_the_rule():
    data = data_of(two_levels(), two_levels(9000, 60_000, seed=50))
    assert rule_for(data, np.arange(16)) == learned(two_levels())


def test_the_rule_holds_no_figure_of_fewer_than_five_images(tmp_path):
    rule = learned(two_levels(-777.7, 333.3, "f8"))
    assert min(cluster.share for cluster in rule.clusters) >= 5 / 16
    assert all(end % 128 == 0 for end in rule.window)
    assert learned(two_levels()[:4]) == IntensityRule()
    save_dataclass(tmp_path / "rule", rule)
    assert load_dataclass(tmp_path / "rule", IntensityRule) == rule


def test_the_per_image_rule_goes_by_extremes():
    values = (4000 * RAMP).astype("u2")
    rule = IntensityRule.per_image()
    assert (seen(rule, values) == np.rint(values / 4095 * 255)).all()
    values = values // 8 + 20_000
    low, high = np.percentile(values, (0.1, 99.9))
    assert abs(seen(rule, values) - ((values - low) / (high - low)).clip(0, 1) * 255).max() < 0.51
    values = (4090 * RAMP + 5).astype("u2") + np.uint16(100) * (RAMP == 1)
    assert seen(rule, values).max() == 255  # It spans just under a quarter of 14 bits.


def test_the_per_image_rule_keeps_the_high_byte_where_pillow_did():
    grey = (RAMP * 9000).astype("u2")
    colour = np.dstack([grey, grey[::-1], grey.T])
    for content in (
        imagecodecs.png_encode(np.dstack([grey, np.full_like(grey, 65535)])),
        imagecodecs.jpeg2k_encode(colour),
        b"P6 32 32 65535\n" + colour.astype(">u2").tobytes(),
    ):
        by_pillow = Image.open(io.BytesIO(content)).convert("RGB")
        assert IntensityRule.per_image().apply(as_image(content)).tobytes() == by_pillow.tobytes()


@pytest.mark.parametrize("change", [lambda v: v + 3000, lambda v: (v > 400) * 4000])
def test_images_that_differ_only_in_level_are_not_copies(change):
    dim = two_levels(400, 400)
    dim = dim if change(dim[0]).min() else [(image > 400) * 1000 for image in dim]
    data = load_data(dim + [change(image) for image in dim], labels=[0] * 16 + [1] * 16)
    data = decoded_with(data, rule_for(data, np.arange(32)))
    assert len(set(data.digests)) == len(set(data.pixel_keys)) == 32
    assert not data.problems and not len(near_duplicates(data, np.arange(32)))


@pytest.mark.parametrize("in_files", [False, True])
def test_a_data_set_and_one_picture_agree_on_pixels_and_keys(tmp_path, cache, in_files):
    images = [*two_levels(), scene(0), scene(1)]
    if in_files:
        for number, image in enumerate(images):
            Image.fromarray(image).save(tmp_path / f"{number:02}.png")
        images = sorted(tmp_path.glob("*.png"))
    plain = load_data(images, labels=[0] * 9 + [1] * 9)
    plain = dataclasses.replace(plain, test=plain.subset(np.arange(4)))
    data = plain
    for rule in (learned(two_levels()), IntensityRule.per_image(), IntensityRule()):
        data = pickle.loads(pickle.dumps(decoded_with(data, rule)))
        assert (data.fingerprint == plain.fingerprint) != rule.by_extremes
        for row, picture in enumerate(map(as_image, images)):
            scaled = rule.apply(picture)
            assert data.images[row].tobytes() == scaled.tobytes()
            assert (pixel_rows(data, SIDE)[[row]][0, 0] == np.asarray(scaled)[..., 0]).all()
            for each in (picture, scaled):
                assert digest_of(each, rule).encode() == data.digests[row]
                assert pixel_key_of(each, rule).encode() == data.pixel_keys[row]
        assert data.test.images[1].tobytes() == data.subset([1]).images[0].tobytes()
        assert data.test.pixel_keys[1] == data.subset([1]).pixel_keys[0] == data.pixel_keys[1]


def test_a_decoded_picture_keeps_its_level_until_it_is_edited(tmp_path):
    rule = learned(two_levels())
    Image.fromarray(two_levels()[0]).save(tmp_path / "dim.png")
    picture = read_image(tmp_path / "dim.png")
    for same in (picture, picture.convert("RGB"), Image.open(tmp_path / "dim.png")):
        assert abs(seen(rule, same).mean() - 400 * 255 / 4095) < 1
    for edited in (ImageOps.mirror(picture), picture.crop((0, 0, 9, 9))):
        assert (seen(rule, edited) == np.asarray(edited)[..., 0]).all()


def test_a_stored_model_tells_levels_apart_at_a_site_of_another_bit_depth(tmp_path):
    data = data_of(two_levels(), two_levels(seed=50))
    unseen.train(data, out=tmp_path, backbone="small-cnn", image_size=16)
    model = unseen.load_model(tmp_path)
    assert model.about.intensity.window == (0, 4095)
    for gain in (1, 16):
        images = two_levels(gain=gain, seed=100)
        for image in images:
            image[0, 0] = 65535
        assert list(model.predict(images)) == ["a", "b"] * 8
