"""`pip install ./runtime`. `make test-runtime` makes the environment that most of these need."""

import csv
import json
import os
import subprocess
import tomllib
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import requests
from tiny_models import save_tiny_vit
from toys import SIDE, TOY, toy_folder

import unseen

ROOT = Path(__file__).parents[2]


def test_the_runtime_asks_for_the_versions_that_the_full_install_does():
    full, runtime = (
        tomllib.loads((ROOT / folder / "pyproject.toml").read_text())["project"]
        for folder in (".", "runtime")
    )
    assert set(runtime["dependencies"]) < set(full["dependencies"])
    assert runtime["requires-python"] == full["requires-python"]
    for extra, needs in runtime["optional-dependencies"].items():
        assert set(needs) <= {*full["dependencies"], *full["optional-dependencies"].get(extra, ())}


@pytest.fixture(scope="module")
def programs():
    if not (environment := os.environ.get("UNSEEN_TEST_RUNTIME")):
        pytest.skip("`make test-runtime` runs this.")
    return Path(environment).absolute() / "bin"


@pytest.fixture(scope="module")
def site(programs, tmp_path_factory):
    """A folder with `model`, trained here, and the labelled images of another site in `new`."""
    home, site = tmp_path_factory.mktemp("home"), tmp_path_factory.mktemp("site")
    images = toy_folder(home / "images", classes=2, per_class=15)
    (images / "d2").rename(site / "new")
    unseen.train(
        images, backbone=str(save_tiny_vit(home / "vit")), image_size=SIDE, out=site / "model"
    )
    unseen.train(images, method="erm", preset="scratch", settings=TOY, out=site / "network")
    return site


@pytest.fixture(scope="module")
def expected(site):
    return unseen.load_model(site / "model").classify(site / "new")


@pytest.fixture(scope="module")
def start(programs, site):
    environment = {**os.environ, "UNSEEN_CACHE": str(site / "cache"), "PYTHONPATH": ""}
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return lambda line: subprocess.Popen(
        [programs / "unseen", *line.split()], cwd=site, env=environment, **streams
    )


@pytest.fixture(scope="module")
def run(start):
    def run(line, status=0):
        out, messages = (process := start(line)).communicate()
        assert process.returncode == status and "Traceback" not in messages, messages
        return messages if status else out

    return run


def test_it_is_small_and_has_no_pytorch(programs):
    files = [path for path in programs.parent.rglob("*") if not path.is_symlink()]
    assert sum(path.stat().st_size for path in files) < 800e6
    installed = {path.name for path in programs.parent.glob("lib/*/site-packages/*")}
    assert "unseen" in installed and not installed & {"torch", "sklearn", "transformers", "timm"}


def test_inspect(run):
    assert "Images: 30" in run("inspect new")


def test_predict(run, expected):
    rows = list(csv.DictReader(run("predict model new").splitlines()))
    assert [row["label"] for row in rows] == list(expected.label)
    assert [float(row["confidence"]) for row in rows] == pytest.approx(
        expected.confidence, abs=0.02
    )


def test_evaluate(run, expected):
    right = expected.label == [Path(path).parent.name for path in expected.path]
    scores = json.loads(run("evaluate model new --json --page page.html"))
    assert scores["accuracy"] == pytest.approx(right.mean())


def test_adapt(run, site):
    run("adapt model new --out adapted")
    assert unseen.load_model(site / "adapted").about.adaptation


def test_explain(run, site):
    run("explain model new/c0 --out heatmaps")
    assert len(list(site.glob("heatmaps/*.png"))) == 15


def test_embed(run, site):
    run("embed model new --out features.npz")
    model, stored = unseen.load_model(site / "model"), np.load(site / "features.npz")
    assert stored["features"].shape == (30, model.encoder.width)


def test_export(run, site, expected):
    run("export model --out model.onnx")
    pixels = np.stack([np.asarray(unseen.read_image(path)) for path in expected.path])
    session = onnxruntime.InferenceSession(site / "model.onnx")
    (labels,) = session.run(
        ["label_index"], {"images": pixels.transpose(0, 3, 1, 2) / np.float32(255)}
    )
    assert [f"c{label}" for label in labels] == list(expected.label)


def test_serve(start, expected):
    with start("serve model --port 0") as process:
        try:
            url = process.stdout.readline().removeprefix("Serving at ").strip()
            assert url, process.stderr.read()
            answer = requests.post(f"{url}/predict", Path(expected.path[0]).read_bytes())
            assert answer.json()["label"] == expected.label[0]
        finally:
            process.terminate()


def test_sample(run, site):
    run("sample model new --count 5 --out sample")
    assert len((site / "sample/labels.csv").read_text().splitlines()) == 1 + 5


def test_monitor(run, expected):
    assert json.loads(run("monitor model new --json"))["images"] == len(expected)


@pytest.mark.parametrize("line", ["train new --out again", "predict network new"])
def test_what_needs_pytorch_says_what_to_install(run, line):
    assert "run: pip install ." in " ".join(run(line, status=2).split())
