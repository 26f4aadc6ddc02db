import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from toys import SIDE, toy_arrays, toy_data, toy_plan

import unseen
from unseen.data.load import load_data
from unseen.linear.clusters import cluster_means, unit_rows
from unseen.linear.input_check import InputCheck, NearestImages
from unseen.linear.made_up import BLANK_AND_NOISE
from unseen.model.folder import open_model, save_model
from unseen.study.run import model_in_memory

WIDTH = 128
KINDS = np.random.default_rng(0).normal(size=(6, WIDTH))
OURS, FOREIGN, BLANK, SCENE, STYLE, OTHER_STYLE = KINDS


def images(kind, count, spread=0.4, seed=1):
    return (kind + np.random.default_rng(seed).normal(0, spread, (count, WIDTH))).astype(np.float32)


def fitted(features, groups=None, domains=None, validation=None, scene=SCENE):
    made_up = np.vstack([images(BLANK, BLANK_AND_NOISE, 0.1, 7), images(scene, 12, seed=8)])
    domains = np.zeros(len(features), int) if domains is None else domains
    return InputCheck.fit(features, domains, groups, [slice(None)], made_up, validation)


@pytest.mark.parametrize("count", [10, 30, 3000])
def test_another_kind_is_flagged_but_not_the_sources_or_a_new_site(count):
    check = fitted(images(OURS, count))
    assert check.flags(images(OURS, 500, seed=2)).mean() < 0.03
    assert check.flags(images(OURS + 0.3 * STYLE, 500, seed=3)).mean() < 0.15
    assert check.flags(images(FOREIGN, 500, seed=4)).all()


def test_blanks_are_flagged_even_among_varied_images_unless_the_sources_have_them():
    varied, blanks = images(0.5 * BLANK, 300, spread=1), images(BLANK, 50, 0.1, seed=2)
    assert fitted(varied).flags(blanks).all()
    assert not fitted(np.vstack([varied, images(BLANK, 30, 0.1, seed=3)])).flags(blanks).any()


def test_a_small_site_among_large_ones_is_familiar():
    features = np.vstack([images(OURS, 10_000), images(STYLE, 60, seed=2)])
    check = fitted(features, domains=(np.arange(10_060) >= 10_000).astype(int))
    assert check.flags(images(STYLE, 200, seed=3)).mean() < 0.1


def test_images_that_a_network_did_not_train_on_set_the_limit():
    features = np.vstack([images(OURS, 990, 0.1), images(OURS, 10, 1.5, seed=2)])
    new = images(OURS, 300, 1.5, seed=3)
    assert fitted(features).flags(new).mean() > 0.9
    assert fitted(features, validation=np.arange(1000) >= 990).flags(new).mean() < 0.2


def test_a_patients_many_images_do_not_make_a_new_patient_foreign():
    groups = np.arange(400) // 10
    features = images(OURS, 40, 1)[groups] + images(0, 400, 0.02, seed=2)
    assert fitted(features, groups).flags(images(OURS, 300, 1, seed=3)).mean() < 0.03


def test_too_few_distinct_images_give_no_check():
    assert fitted(images(OURS, 9)) is None
    assert fitted(np.tile(images(OURS, 4), (20, 1))) is None
    assert fitted(np.full((40, WIDTH), np.nan)) is None


@given(st.integers(5, 60), st.integers(1, 3), st.integers(0, 99))
def test_every_cluster_is_a_mean_over_five_patients(patients, each, seed):
    count, random = patients * each, np.random.default_rng(seed)
    # A column for each image shows which of them a mean holds. Some lie far from all the rest.
    points = unit_rows(np.hstack([np.eye(count), random.standard_cauchy((count, 3))]))
    units = np.arange(count) // each
    for mean in cluster_means(points, units, 32):
        assert len(set(units[mean[:count] > 0])) >= 5


def test_a_stray_training_image_cannot_be_read_from_the_check():
    features = np.vstack([images(OURS, 100), np.tile(FOREIGN, (8, 1))])
    assert np.square(fitted(features).familiar @ unit_rows(features).T).sum(0).max() < 0.97


def test_an_adapted_check_knows_the_new_site_and_still_the_sources():
    first, site = fitted(images(OURS, 200)), images(STYLE, 220, seed=2)
    check = first.including(site[:20], None)
    assert first.flags(site[20:]).all() and check.flags(site[20:]).mean() < 0.05
    assert not check.flags(images(OURS, 100, seed=3)).any()
    assert check.flags(images(FOREIGN, 100, seed=4)).all()
    assert first.including(site[:4], None) is first


def test_a_check_on_single_images_becomes_one_on_means_that_flags_alike():
    sources = np.vstack([images(kind, 100, seed=at) for at, kind in enumerate(KINDS[3:])])
    old = NearestImages.of(sources.mean(0), unit_rows(sources - sources.mean(0)), 0.3)
    for check in (old, old.aggregated()):
        assert check.flags(images(STYLE, 200, seed=5)).mean() < 0.05
        assert check.flags(images(FOREIGN, 200, seed=6)).all()
    assert len(old.aggregated().familiar) <= 32
    assert type(old.including(images(OURS, 10), None)) is InputCheck


def test_a_trained_network_flags_blank_noise_and_foreign_images(tmp_path):
    data, random = toy_data(per_class=15), np.random.default_rng(3)
    save_model(model_in_memory(data, toy_plan("erm", data, steps=30, eval_every=30)), tmp_path)
    model, shape = open_model(tmp_path), (20, SIDE, SIDE, 3)
    ours = toy_arrays(seed=1)[0]
    foreign = [
        np.broadcast_to(random.integers(0, 256, (20, 1, 1, 3)), shape),
        random.integers(0, 256, shape),
        np.indices(shape)[2] % 4 * 60 + random.integers(0, 50, shape),
    ]
    assert model.classify(list(ours)).unfamiliar.mean() < 0.05
    for kind in foreign:
        found = model.classify(list(kind.astype(np.uint8)))
        assert found.unfamiliar.all() and found.refer.all()
    assert unseen.embed(model, list(ours[:2])).features.shape[1] == model.head.network.encoder.width


def test_the_held_out_site_plays_no_part_in_a_models_limits():
    pixels, labels, domains = toy_arrays(per_class=10)
    rules = []
    for _ in range(2):
        data = load_data(pixels.copy(), labels=labels, domains=domains)
        rules.append(model_in_memory(data, toy_plan("erm", data, steps=2, holdout=["d2"])).rule)
        pixels[60:] = 255 - pixels[60:]
    first, second = rules
    assert first.calibration == second.calibration
    np.testing.assert_equal(vars(first.input_check), vars(second.input_check))
    np.testing.assert_equal(first.referral.errors, second.referral.errors)
