import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tiny_models import save_transformers
from toys import toy_arrays

from unseen.backbones.load import load_backbone
from unseen.data.images.decode import resize
from unseen.data.load import load_data
from unseen.features import cached as frozen
from unseen.features import fast_vit
from unseen.support.row_store import ABSENT, RowStore

IMAGES, LABELS, DOMAINS = toy_arrays(domains=2, classes=2, per_class=3)
ALL = np.arange(len(IMAGES))


class Counted:
    """Images that note each read, and are interrupted at the read numbered `stop`."""

    def __init__(self, images, stop):
        self.images, self.stop, self.reads = images, stop, 0

    def __getitem__(self, index):
        self.reads += 1
        if self.reads == self.stop:
            raise KeyboardInterrupt
        return self.images[index]


def data_of(rows=ALL, stop=None):
    labels, domains = (np.array(column)[rows].tolist() for column in (LABELS, DOMAINS))
    data = load_data(IMAGES[rows], labels=labels, domains=domains)
    return replace(data, images=Counted(data.images, stop))


def rows_of(data, backbone, stage=None, exact=True):
    size, cpu = backbone.architecture["image_size"], torch.device("cpu")
    return frozen.frozen_rows(data, backbone, stage=stage, image_size=size, device=cpu, exact=exact)


def direct(backbone, stage=None):
    size, images = backbone.architecture["image_size"], data_of().images
    pixels = torch.from_numpy(np.stack([resize(images[row], size) for row in ALL]))
    encoder = backbone.encoder.eval()
    with torch.no_grad():
        return (encoder.up_to(stage) if stage else encoder)(pixels / 255).numpy()


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("UNSEEN_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def cnn():
    return load_backbone("small-cnn", image_size=16)


@pytest.fixture(scope="module")
def vit_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vit")
    save_transformers("dinov2", folder)
    return str(folder)


@pytest.fixture
def vit(vit_folder):
    return load_backbone(vit_folder, image_size=56, pooling="own+mean")  # enough patches to merge


@pytest.mark.parametrize(("stage", "tolerance"), [(None, 1e-5), ("conv1", 2e-3)])
def test_rows_are_the_encoders_outputs(cnn, stage, tolerance):
    values = rows_of(data_of(), cnn, stage)[np.array([5, 0, 5])]
    assert values.dtype == np.float32 and cnn.encoder.training
    np.testing.assert_allclose(values, direct(cnn, stage)[[5, 0, 5]], atol=tolerance)


def test_a_grey_backbone_is_given_grey_images():
    grey = load_backbone("small-cnn", image_size=16, channels=1)
    assert rows_of(data_of(), grey)[ALL].shape == (12, 64)


def test_data_sets_share_the_images_they_have_in_common(cnn):
    rows_of(data_of(ALL[:8]), cnn)
    reordered = data_of(ALL[::-1])
    np.testing.assert_allclose(rows_of(reordered, cnn)[ALL], direct(cnn)[::-1], atol=1e-5)
    assert reordered.images.reads == 4
    other_weights = data_of()
    rows_of(other_weights, load_backbone("small-cnn", image_size=16))
    assert other_weights.images.reads == 12


def test_an_interrupted_pass_continues(cnn, monkeypatch):
    monkeypatch.setattr(frozen, "_SECONDS_BETWEEN_WRITES", 0)
    with pytest.raises(KeyboardInterrupt):
        rows_of(data_of(stop=8), cnn)
    data = data_of()
    np.testing.assert_allclose(rows_of(data, cnn)[ALL], direct(cnn), atol=1e-5)
    assert data.images.reads == 5


@pytest.mark.parametrize("name", ["index", "values"])
@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-50], lambda b: b[:100] + b"\xff" * 9 + b[109:]]
)
def test_damaged_rows_are_computed_again_once(cnn, cache, name, damage):
    expected = rows_of(data_of(), cnn)[ALL]
    (path,) = cache.glob(f"features/*/{name}")
    path.write_bytes(damage(path.read_bytes()))
    for recomputes in (True, False):
        data = data_of()
        np.testing.assert_array_equal(rows_of(data, cnn)[ALL], expected)
        assert bool(data.images.reads) == recomputes


def test_stages_beyond_the_cap_are_computed_on_demand_and_old_ones_make_way(
    cnn, cache, monkeypatch
):
    expected = rows_of(data_of(), cnn, "conv1")[ALL]
    cap = 5 * expected[0].size * 2
    monkeypatch.setattr(frozen, "STAGE_CAP_BYTES", cap)
    rows_of(data_of(), load_backbone("small-cnn", image_size=16), "conv1")
    data = data_of()
    np.testing.assert_array_equal(rows_of(data, cnn, "conv1")[ALL], expected)
    assert [path.stat().st_size for path in cache.glob("stages/*/values")] == [cap]


def test_writers_side_by_side_lose_nothing(tmp_path):
    def add(number):
        RowStore(tmp_path, (2,), np.float32).add(digests[[number]], np.full((1, 2), number))

    digests = np.array([f"{number:032}" for number in range(17)], "S32")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, range(16)))
    found = RowStore(tmp_path, (2,), np.float32).find(digests)
    assert found.read(found.positions[:16])[:, 0].tolist() == list(range(16))
    assert found.positions[16] == ABSENT


@pytest.mark.parametrize("exact", [True, False])
def test_features_do_not_depend_on_other_images_or_on_threads(vit, tmp_path, monkeypatch, exact):
    together = rows_of(data_of(), vit, exact=exact)[np.array([9, 1, 4])]
    monkeypatch.setenv("UNSEEN_CACHE", str(tmp_path / "other"))
    torch.set_num_threads(2)
    try:
        apart = rows_of(data_of([9, 1, 4]), vit, exact=exact)[np.arange(3)]
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(1)
    np.testing.assert_array_equal(apart, together)


@pytest.mark.parametrize("size", [16, 56])
def test_fast_features_are_close_to_exact_ones_and_kept_apart(vit_folder, size):
    vit = load_backbone(vit_folder, image_size=size, pooling="own+mean")
    fast, exact = (rows_of(data_of(), vit, exact=exact)[ALL] for exact in (False, True))
    np.testing.assert_allclose(exact, direct(vit), atol=1e-5)
    assert 0 < np.linalg.norm(fast - exact) < 0.15 * np.linalg.norm(exact - exact.mean(0))


def test_merging_equal_tokens_changes_nothing(vit, monkeypatch):
    vit.encoder.stages["embed"].positions.data.zero_()
    for product in ("_product", "_product_by_token"):
        monkeypatch.setattr(fast_vit._VitGraph, product, fast_vit._VitGraph._exact_product)
    pixels = np.full((1, 3, 56, 56), 40, np.uint8)
    pixels[:, 0, :16] = 220
    expected = vit.encoder(torch.from_numpy(pixels) / 255).detach()
    np.testing.assert_allclose(fast_vit.compile_vit(vit.encoder, 56)(pixels), expected, atol=1e-4)


@pytest.mark.parametrize("compiled", [lambda *_: 1 / 0, lambda *_: lambda _: np.ones((1, 64))])
def test_a_fast_pass_that_fails_or_strays_gives_way_to_float32(vit, monkeypatch, caplog, compiled):
    monkeypatch.setattr(fast_vit, "compile_vit", compiled)
    monkeypatch.setattr(logging.getLogger("unseen"), "handlers", [caplog.handler])
    np.testing.assert_allclose(rows_of(data_of(), vit, exact=False)[ALL], direct(vit), atol=1e-5)
    assert "float32 is used" in caplog.text


@given(st.integers(0, 1000), st.integers(2, 33))
def test_neighbouring_weights_cannot_overflow_16_bits(seed, columns):
    weight = np.random.default_rng(seed).standard_t(2, (5, columns)) * np.arange(5)[:, None]
    values, scale = fast_vit.quantize(weight)
    pairs = values[:, : columns // 2 * 2].astype(int).reshape(5, -1, 2)
    assert 255 * max(pairs.clip(min=0).sum(2).max(), -pairs.clip(max=0).sum(2).min()) < 2**15
    assert (np.abs(values * scale[:, None] - weight) <= 0.501 * scale[:, None]).all()
