import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image
from scipy.special import softmax
from tiny_models import save_tiny_vit, save_transformers
from toys import SIDE, toy_arrays, toy_data, toy_plan

from unseen.data.load import load_data
from unseen.linear.calibration import Calibration
from unseen.linear.decision import DecisionRule
from unseen.linear.input_check import InputCheck, NearestImages
from unseen.linear.layers import Correction, Linear
from unseen.linear.made_up import unrelated_pictures
from unseen.linear.operating_point import OperatingPoint
from unseen.linear.referral import Referral
from unseen.model import export
from unseen.model.decision_graph import decision_graph
from unseen.model.export import export_onnx
from unseen.model.folder import open_model
from unseen.study.run import model_in_memory, run
from unseen.support.errors import UnseenError, UserError

POINTS = [
    OperatingPoint(),
    OperatingPoint(0, sensitivity=0.95),
    OperatingPoint(1, sensitivity=0.95),
    OperatingPoint(1, specificity=0.99),
]


def mixed_images():
    """Images of two tints, blends of the two, and foreign images."""
    images = toy_arrays(domains=2, per_class=6, seed=5)[0]
    shares = np.linspace(0.3, 0.7, len(images))[:, None, None, None]
    blends = (shares * images + (1 - shares) * np.roll(images, 18, 0)).astype(np.uint8)
    return np.concatenate([images, blends, unrelated_pictures(SIDE).transpose(0, 2, 3, 1)])


IMAGES = mixed_images()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The default kind of model. Its classes are the tints, which random weights tell apart."""
    root, (images, bars, tints) = tmp_path_factory.mktemp("export"), toy_arrays(2, per_class=16)
    data = load_data(images, labels=[tint.replace("d", "c") for tint in tints], domains=bars)
    data = data.subset(np.flatnonzero((data.label.codes == 0) | (np.arange(len(data)) % 2 == 0)))
    # Two backbones, and one wide enough to keep its weights outside its loop, as real ones do.
    backbones = f"{save_tiny_vit(root / 'vit')}+{save_tiny_vit(root / 'wide', width=128, depth=1)}"
    plan = toy_plan("anchored", data, preset="quick", backbone=backbones)
    return run(data, plan, root / "model").folder


def exported(path, images=IMAGES):
    """The file's outputs by name, and its metadata."""
    session = onnxruntime.InferenceSession(path)
    values = session.run(None, {"images": images.transpose(0, 3, 1, 2) / np.float32(255)})
    about = session.get_modelmeta().custom_metadata_map
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, values, strict=True)), {k: json.loads(v) for k, v in about.items()}


def assert_answers_as(model, path, images=IMAGES):
    outputs, about = exported(path, images)
    table = model.classify(list(images))
    chances = table[[f"p({name})" for name in about["classes"]]]
    np.testing.assert_allclose(outputs["probabilities"], chances, atol=2e-4)
    assert [about["classes"][index] for index in outputs["label_index"]] == list(table.label)
    assert list(outputs["refer"]) == list(table.refer)
    return outputs, about, table


@pytest.mark.parametrize(
    ("shares", "point"),
    [([0.8, 0.2], point) for point in POINTS] + [([0.7, 0.2, 0.1], POINTS[0])],
)
def test_the_decision_graph_follows_the_rule(shares, point):
    random = np.random.default_rng(0)
    labels = random.choice(len(shares), 3000, p=shares)
    logits = 4 * (random.normal(size=(3000, len(shares))) + 2 * np.eye(len(shares))[labels])
    features, made_up = random.normal(1, 0.5, (3000, 48)), random.normal(size=(25, 48))
    check = InputCheck.fit(features, labels, None, [slice(0, 16), slice(24, 48)], made_up)
    calibration = Calibration.fit(logits, labels, point)
    rule = DecisionRule(calibration, check, Referral.fit(calibration, logits, labels))
    features[:500] += random.normal(0, 1.5, (500, 48))
    features[500:512] = made_up[:12]

    graph = decision_graph(rule, len(shares), unfamiliar=True)
    opset = [onnx.helper.make_opsetid("", 18)]
    content = onnx.helper.make_model(graph, opset_imports=opset, ir_version=9).SerializeToString()
    features, logits = features.astype(np.float32), logits.astype(np.float32)
    _, unfamiliar, probabilities, called, refer = onnxruntime.InferenceSession(content).run(
        None, {"features": features, "raw_logits": logits}
    )
    expected = rule.apply(features, logits)
    np.testing.assert_allclose(probabilities, expected.probabilities, atol=1e-5)
    np.testing.assert_array_equal(called, expected.labels)
    np.testing.assert_array_equal(unfamiliar, expected.unfamiliar)
    np.testing.assert_array_equal(refer, expected.refer)
    assert 0 < unfamiliar.sum() < refer.sum() < len(refer)


@pytest.mark.parametrize("point", POINTS[:2])
def test_the_file_answers_as_predict_and_as_its_metadata_says(folder, tmp_path, point):
    model = open_model(folder)
    model = replace(model, rule=model.rule.at(point))
    export_onnx(model, path := tmp_path / "model.onnx")
    outputs, about, table = assert_answers_as(model, path)
    assert list(outputs) == ["logits", "probabilities", "label_index", "refer"]
    assert table.refer.nunique() == table.label.nunique() == 2
    assert about["operating_point"] == point.as_asked()
    assert about["positive"] == ("c0" if point.rate else None)
    logits = outputs["logits"]
    np.testing.assert_allclose(
        softmax(logits + about["shift"], 1), outputs["probabilities"], atol=1e-5
    )
    by_hand = softmax(logits, 1)[:, 1] >= about["threshold"] if point.rate else logits.argmax(1)
    np.testing.assert_array_equal(by_hand, outputs["label_index"])
    onnx.checker.check_model(path, full_check=True)
    assert [imported.domain for imported in onnx.load(path).opset_import] == [""]


def test_an_adapted_model_exports_its_correction_and_its_added_class(folder, tmp_path):
    first, random = open_model(folder), np.random.default_rng(0)
    shapes = [(3, first.encoder.width), (3, 2), (3,)]
    model = replace(
        first,
        about=first.about.model_copy(update={"classes": ["c0", "c1", "new"]}),
        correction=Correction(*(random.normal(size=shape).astype(np.float32) for shape in shapes)),
        rule=DecisionRule(Calibration(temperature=50), first.rule.input_check),
    )
    export_onnx(model, tmp_path / "model.onnx", unfamiliar=True)
    outputs, _, table = assert_answers_as(model, tmp_path / "model.onnx")
    assert list(outputs)[:2] == ["logits", "unfamiliar"]
    assert list(outputs["unfamiliar"]) == list(table.unfamiliar) and table.unfamiliar.any()


def test_the_command_needs_no_pytorch_and_takes_an_error_limit(folder, tmp_path):
    script = "import sys; sys.modules['torch'] = None; from unseen.cli import main; main()"
    line = ["export", folder, "--out", tmp_path / "model.onnx", "--max-error", "0.001"]
    subprocess.run([sys.executable, "-c", script, *line], check=True)
    model = open_model(folder)
    outputs, about, _ = assert_answers_as(model.with_max_error(0.001), tmp_path / "model.onnx")
    assert about["max_error"] == 0.001
    assert outputs["refer"].sum() > model.classify(list(IMAGES)).refer.sum()


@pytest.mark.parametrize(
    ("recipe", "settings"),
    [("mtl", {"preset": "quick"}), ("arm", {"channels": 1}), ("erm", {"backbone": "swin"})],
)
def test_a_trained_network_exports_what_it_predicts(tmp_path, folder, recipe, settings):
    if recipe == "erm":
        save_transformers("swin", tmp_path)
        settings = {"backbone": str(tmp_path)}
    elif recipe == "mtl":
        settings = settings | {"backbone": str(folder.parent / "vit")}
    data = toy_data(classes=2)
    model = model_in_memory(data, toy_plan(recipe, data, steps=3, **settings))
    export_onnx(model, tmp_path / "model.onnx")
    _, about, _ = assert_answers_as(model, tmp_path / "model.onnx", IMAGES[::4])  # one batch
    assert about["uses_other_images"] == (recipe != "erm")
    assert b"site-packages" not in (tmp_path / "model.onnx").read_bytes()


def test_an_old_models_single_images_stay_out_of_the_file(folder, tmp_path):
    model = open_model(folder)
    features = model.read(lambda at: Image.fromarray(IMAGES[at]), 36).features
    moved = features - features.mean(0)
    references = moved / np.linalg.norm(moved, axis=1, keepdims=True)
    old = NearestImages.of(features.mean(0), references, 0.5)
    export_onnx(replace(model, rule=replace(model.rule, input_check=old)), tmp_path / "model.onnx")
    constants = map(
        onnx.numpy_helper.to_array, onnx.load(tmp_path / "model.onnx").graph.initializer
    )
    familiar, _ = (each for each in constants if each.shape[:-1] == (features.shape[1],))
    assert familiar.shape[1] <= 36 // 5
    assert np.square(references @ familiar).sum(1).max() < 0.9999


def test_the_flag_is_refused_for_a_model_that_cannot_give_it(folder, tmp_path):
    model = open_model(folder)
    model = replace(model, rule=replace(model.rule, input_check=None))
    with pytest.raises(UserError, match="no input check"):
        export_onnx(model, tmp_path / "model.onnx", unfamiliar=True)
    export_onnx(model, tmp_path / "model.onnx")
    assert_answers_as(model, tmp_path / "model.onnx")


@pytest.mark.parametrize("fault", ["logits", "decisions"])
def test_a_file_that_disagrees_never_appears(folder, tmp_path, monkeypatch, fault):
    model, serialized = open_model(folder), export._serialized
    changes = {
        "logits": {"head": Linear(-model.head.weight, model.head.bias)},
        "decisions": {"rule": DecisionRule(model.rule.calibration, max_error=1)},
    }
    faulty = replace(model, **changes[fault])
    monkeypatch.setattr(export, "_serialized", lambda _, flag: serialized(faulty, flag))
    with pytest.raises(UnseenError, match=f"{fault} differ"):
        export_onnx(model, tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_only_an_earlier_export_is_replaced(folder, tmp_path):
    model = open_model(copy := shutil.copytree(folder, tmp_path / "model"))
    (mine := tmp_path / "mine.onnx").write_bytes(b"my own")
    for path in (mine, copy / "model.safetensors", *copy.rglob("*.onnx")):
        before = path.read_bytes()
        with pytest.raises(UserError, match="would be lost"):
            export_onnx(model, path)
        assert path.read_bytes() == before
    for max_error in (0.1, 0.2):
        export_onnx(model.with_max_error(max_error), tmp_path / "model.onnx")
    assert exported(tmp_path / "model.onnx")[1]["max_error"] == 0.2
