import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tiny_models import save_image_text, save_transformers
from toys import toy_arrays

from unseen.data.images.decode import resize
from unseen.data.load import load_data
from unseen.deep.backbones.load import load_backbone
from unseen.deep.features import cached as frozen
from unseen.deep.features import fast_pass, fast_vit, onnx_graph
from unseen.deep.features.engines import Engine
from unseen.deep.features.pace import Pace, pace
from unseen.support.row_store import ABSENT, RowStore

IMAGES, LABELS, DOMAINS = toy_arrays(domains=2, classes=2, per_class=3)
CPU = torch.device("cpu")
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
    backbone = backbone if exact else fast_pass.with_fast_pass(backbone)
    return frozen.frozen_rows(data, backbone, stage=stage, device=CPU)


def direct(backbone, stage=None):
    size, images = backbone.architecture["image_size"], data_of().images
    pixels = torch.from_numpy(np.stack([resize(images[row], size) for row in ALL]))
    encoder = backbone.encoder.eval()
    with torch.no_grad():
        return (encoder.up_to(stage) if stage else encoder)(pixels / 255).numpy()


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("UNSEEN_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(fast_pass, "_engines", {})
    monkeypatch.setattr(fast_pass, "_faults", {})
    return tmp_path / "cache"


@pytest.fixture
def cnn():
    return load_backbone("small-cnn", image_size=16)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("backbones")
    save_transformers("dinov2", root / "dinov2")
    for kind in ("siglip", "clip"):
        save_image_text(kind, root / kind, image_size=56)
    return root


@pytest.fixture
def vit(folders):
    """With enough patches to merge."""
    return load_backbone(str(folders / "dinov2"), image_size=56, pooling="own+mean")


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


@pytest.mark.parametrize(("kind", "size"), [("dinov2", 16), ("dinov2", 56), ("siglip", 16)])
def test_fast_features_are_close_to_exact_ones_and_kept_apart(folders, kind, size):
    vit = load_backbone(str(folders / kind), image_size=size, pooling="own+mean")
    fast, exact = (rows_of(data_of(), vit, exact=exact)[ALL] for exact in (False, True))
    np.testing.assert_allclose(exact, direct(vit), atol=1e-5)
    assert 0 < np.linalg.norm(fast - exact) < 0.15 * np.linalg.norm(exact - exact.mean(0))


@pytest.mark.parametrize("kind", ["dinov2", "siglip", "clip"])
def test_merging_equal_tokens_changes_no_part(folders, monkeypatch, kind):
    vit = load_backbone(str(folders / kind), image_size=56, pooling="mean+max+std@3+centre@1")
    vit.encoder.stages["embed"].positions.data.zero_()
    for product in ("product", "_product_by_token"):
        monkeypatch.setattr(fast_vit._VitGraph, product, fast_vit._VitGraph.exact_product)
    pixels = np.full((1, 3, 56, 56), 40, np.uint8)
    pixels[:, 0, :20] = 220
    expected = vit.encoder(torch.from_numpy(pixels) / 255).detach()
    assert "TopK" in {node.op_type for node in fast_vit.vit_graph(vit).node[0].attribute[0].g.node}
    np.testing.assert_allclose(fast_pass.fast_engine(vit).run(pixels), expected, atol=1e-3)


@pytest.mark.parametrize("compiled", [lambda *_: 1 / 0, lambda *_: lambda _: np.ones((1, 64))])
def test_a_fast_pass_that_fails_or_strays_gives_way_to_float32(vit, monkeypatch, caplog, compiled):
    monkeypatch.setattr(onnx_graph, "compiled", compiled)
    monkeypatch.setattr(logging.getLogger("unseen"), "handlers", [caplog.handler])
    np.testing.assert_allclose(rows_of(data_of(), vit, exact=False)[ALL], direct(vit), atol=1e-5)
    assert "float32 is used" in caplog.text


def test_a_graph_is_built_once_and_again_if_damaged_or_it_cannot_be_kept(vit, cache, monkeypatch):
    built, build = [], fast_vit.vit_graph
    monkeypatch.setattr(fast_vit, "vit_graph", lambda backbone: built.append(1) or build(backbone))
    graph = fast_pass.fast_graph(vit)
    assert fast_pass.fast_graph(vit) == graph and len(built) == 1
    (path,) = cache.glob("graphs/*.safetensors")
    path.write_bytes(path.read_bytes()[:-9] + b"\xff" * 9)
    assert fast_pass.fast_graph(vit) == graph and len(built) == 2
    monkeypatch.setenv("UNSEEN_CACHE", str(path / "no folder"))
    assert fast_pass.fast_graph(vit) == graph


def test_backbones_side_by_side_share_their_members_entries(folders):
    def load(*names):
        backbone = load_backbone("+".join(str(folders / name) for name in names), image_size=56)
        return fast_pass.with_fast_pass(backbone)

    both, data = load("clip", "dinov2"), data_of()
    first = rows_of(data_of(ALL[:8]), load("clip"))[ALL[:8]]
    assert [frozen.uncached(data.digests, member) for member in both.members] == [4, 12]
    assert [frozen.uncached(data.digests[[0, 9, 9]], member) for member in both.members] == [1, 2]
    joined = rows_of(data, both)[ALL]
    second = rows_of(data, load("dinov2"))[ALL[:8]]
    np.testing.assert_array_equal(joined[:8], np.hstack([first, second]))
    assert data.images.reads == 16


def test_the_pace_is_the_time_that_the_engine_takes(cnn, monkeypatch):
    clock = [0.0]

    def run(pixels):
        clock[0] += 0.125
        return pixels

    def start(*_):
        clock[0] += 3
        return Engine(run)

    monkeypatch.setattr("unseen.deep.features.pace.engine_for", start)
    monkeypatch.setattr("unseen.deep.features.pace.time", Mock(perf_counter=lambda: clock[0]))
    assert pace(cnn, CPU) == Pace(preparation=3.125, per_image=0.125)


@given(st.integers(0, 1000), st.integers(2, 33))
def test_neighbouring_weights_cannot_overflow_16_bits(seed, columns):
    weight = np.random.default_rng(seed).standard_t(2, (5, columns)) * np.arange(5)[:, None]
    values, scale = onnx_graph.quantize(weight)
    pairs = values[:, : columns // 2 * 2].astype(int).reshape(5, -1, 2)
    assert 255 * max(pairs.clip(min=0).sum(2).max(), -pairs.clip(max=0).sum(2).min()) < 2**15
    assert (np.abs(values * scale[:, None] - weight) <= 0.501 * scale[:, None]).all()
