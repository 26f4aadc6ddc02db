import logging
import pickle
import shutil
import sys
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import safetensors.numpy
import torch
from hypothesis import given
from hypothesis import strategies as st
from toys import toy_arrays

from unseen.deep.backbones.load import load_backbone
from unseen.deep.features import encoders, graph_cache, onnx_graph
from unseen.deep.features.accelerated_graph import AcceleratedGraph
from unseen.deep.features.torch_encoder import TorchEncoder
from unseen.deep.features.vit_graph import VitGraph
from unseen.encoders.files import write_named
from unseen.encoders.store import load_encoder
from unseen.learners.settings import Settings
from unseen.study.frozen import encoder_for, text_directions
from unseen.support.errors import UserError

PIXELS = toy_arrays(domains=2, classes=2, per_class=3)[0].transpose(0, 3, 1, 2).copy()
POOLING = "mean+max+std@3+centre@1+unusual@2+unusual"
CPU = torch.device("cpu")


def settings_of(folder, **changes):
    usual = Settings(backbone=str(folder), image_size=16, frozen=True, pooling=POOLING)
    return replace(usual, **changes)


@pytest.mark.parametrize("kind", ["dinov2", "siglip", "clip"])
def test_graphs_give_the_networks_features(folders, kind):
    backbone = load_backbone(str(folders / kind), image_size=16, pooling=POOLING)
    true = TorchEncoder(backbone, CPU).encode(PIXELS)
    fast = encoder_for(settings_of(folders / kind))
    exact = encoder_for(settings_of(folders / kind, feature_pass="exact"))
    assert fast.parts == exact.parts == backbone.parts and fast.key != exact.key
    np.testing.assert_allclose(exact.encode(PIXELS), true, atol=1e-4)
    np.testing.assert_allclose(AcceleratedGraph(exact, CPU).encode(PIXELS), true, atol=1e-4)
    rounded = fast.encode(PIXELS)
    assert 0 < np.linalg.norm(rounded - true) < 0.15 * np.linalg.norm(true - true.mean(0))
    alone = pickle.loads(pickle.dumps(fast)).encode(PIXELS[[9, 1]])
    np.testing.assert_array_equal(alone, rounded[[9, 1]])


def test_the_runtime_is_left_no_normalisation_of_its_own_before_a_cut_to_8_bits(folders, tmp_path):
    """Its last digits differ between releases, which changes labels."""
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "as-run.onnx"), 3
    model = encoder_for(settings_of(folders / "dinov2")).onnx()
    onnxruntime.InferenceSession(model.SerializeToString(), options)
    as_run = (tmp_path / "as-run.onnx").read_bytes()
    assert b"DynamicQuantizeMatMul" in as_run and b"LayerNormalization" not in as_run


@pytest.mark.parametrize("kind", ["dinov2", "siglip"])
def test_for_old_models_merging_equal_tokens_changes_no_part(folders, cache, monkeypatch, kind):
    vit = load_backbone(str(folders / kind), image_size=56, pooling="mean+max+std@3+centre@1")
    vit.encoder.stages["embed"].positions.data.zero_()
    for product in ("product", "_product_by_token"):
        monkeypatch.setattr(VitGraph, product, VitGraph.exact_product)
    pixels = np.full((1, 3, 56, 56), 40, np.uint8)
    pixels[:, 0, :20] = 220
    graph = graph_cache.graph_of(kind, lambda: vit, "int8", merging=True)
    assert b"TopK" in (graph.folder / graph.stored.features).read_bytes()
    expected = TorchEncoder(vit, CPU).encode(pixels)
    np.testing.assert_allclose(graph.encode(pixels), expected, atol=1e-3)


def test_a_graph_that_strays_gives_way_to_float32(folders, cache, monkeypatch, caplog):
    quantize = onnx_graph.quantize
    monkeypatch.setattr(onnx_graph, "quantize", lambda weight: quantize(-weight))
    monkeypatch.setattr(logging.getLogger("unseen"), "handlers", [caplog.handler])
    assert encoder_for(settings_of(folders / "dinov2")).stored.precision == "float32"
    assert "float32 is used" in caplog.text


def test_a_warm_cache_needs_no_pytorch_and_follows_the_files(folders, tmp_path, cache, monkeypatch):
    folder = shutil.copytree(folders / "siglip", tmp_path / "siglip")
    settings = settings_of(f"{folders / 'dinov2'}+{folder}", device="cpu")
    cold, directions = encoder_for(settings), text_directions(settings, ["dog"])
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, encoders.__name__, None)  # importing it now raises
        warm = encoder_for(settings)
        np.testing.assert_equal(text_directions(settings, ["dog"]), directions)
        for other in ({"pooling": "own"}, {"feature_pass": "exact"}, {"image_size": 20}):
            with pytest.raises(ImportError):
                encoder_for(replace(settings, **other))
    assert (warm.key, warm.parts) == (cold.key, cold.parts) and list(directions) == ["2:own"]
    (folder / "processor_config.json").unlink()
    assert encoder_for(settings).key != cold.key


@pytest.mark.parametrize("pattern", ["*.entry", "*.json", "*.onnx", "*.safetensors"])
def test_a_damaged_cache_is_built_again(folders, cache, pattern):
    settings = settings_of(folders / "dinov2", pooling="own")
    expected = encoder_for(settings).encode(PIXELS)
    for path in cache.glob(f"encoders/{pattern}"):
        path.write_bytes(path.read_bytes()[:-9])
    np.testing.assert_array_equal(encoder_for(settings).encode(PIXELS), expected)


def test_a_stored_encoder_checks_its_files_and_its_answer_for_a_made_up_picture(folders, tmp_path):
    encoder = encoder_for(settings_of(folders / "dinov2"))
    stored = encoder.save(tmp_path)
    assert load_encoder(tmp_path, stored).key == encoder.key
    known = safetensors.numpy.load_file(tmp_path / stored["check"])
    other = safetensors.numpy.save(known | {"features": known["features"][::-1].copy()})
    with pytest.raises(UserError, match="does not compute the features"):
        load_encoder(tmp_path, stored | {"check": write_named(tmp_path, "safetensors", other)})
    (tmp_path / stored["weights"]).unlink()
    (tmp_path / stored["weights"]).write_bytes(b"other")
    with pytest.raises(UserError, match="missing or damaged"):
        load_encoder(tmp_path, stored)


@given(st.integers(0, 1000), st.integers(2, 33))
def test_neighbouring_weights_cannot_overflow_16_bits(seed, columns):
    weight = np.random.default_rng(seed).standard_t(2, (5, columns)) * np.arange(5)[:, None]
    values, scale = onnx_graph.quantize(weight)
    pairs = values[:, : columns // 2 * 2].astype(int).reshape(5, -1, 2)
    assert 255 * max(pairs.clip(min=0).sum(2).max(), -pairs.clip(max=0).sum(2).min()) < 2**15
    assert (np.abs(values * scale[:, None] - weight) <= 0.501 * scale[:, None]).all()
