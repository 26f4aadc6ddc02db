import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import unseen
from unseen.api.reporting import read_findings
from unseen.support.errors import UserError

SMALL = {"preset": "scratch", "image_size": 16, "steps": 1}
RUN = "runs/erm.a.seed0"


def compare(data, out):
    return unseen.compare(data, out=out, methods=["erm"], seeds=1, **SMALL)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    root, draws = tmp_path_factory.mktemp("repair"), np.random.default_rng(0)
    for folder in (root / "data" / site / label for site in "ab" for label in "xy"):
        folder.mkdir(parents=True)
        for number in range(5):
            pixels = draws.integers(0, 256, (16, 16, 3), np.uint8)
            Image.fromarray(pixels).save(folder / f"{number}.png")
    return root, compare(root / "data", root / "out").table["accuracy"].tolist()


@pytest.fixture
def out(made, tmp_path):
    return shutil.copytree(made[0] / "out", tmp_path / "out")


def spoil_the_first_member(path):
    content = bytearray(path.read_bytes())
    content[30 + content[26] + content[28]] = 0xFF
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("name", "harm"),
    [
        ("metrics.jsonl", Path.unlink),
        ("heldout.npz", spoil_the_first_member),
        ("result.json", lambda path: path.write_text('{"format": 1}')),
        ("config.json", lambda path: os.truncate(path, 50)),
    ],
)
def test_a_damaged_run_is_named_in_the_report_and_trained_again(made, out, name, harm):
    harm(out / RUN / name)
    findings = read_findings([out])
    findings.write(out)
    assert findings.comparison.table["holdout"].tolist() == ["b"]
    assert findings.comparison.failures[str(out / RUN)].startswith(name)
    again = compare(made[0] / "data", out)
    assert (again.table["accuracy"].tolist(), again.failures) == (made[1], {})


def test_a_damaged_model_is_trained_again(made, tmp_path):
    unseen.train(made[0] / "data", out=tmp_path, method="erm", **SMALL)
    model = tmp_path / "model.safetensors"
    whole = unseen.load_model(tmp_path).state_dict()
    model.write_bytes(model.read_bytes()[:-4] + b"junk")
    unseen.train(made[0] / "data", out=tmp_path, method="erm", **SMALL)
    again = unseen.load_model(tmp_path).state_dict()
    assert all(again[name].equal(value) for name, value in whole.items())


def test_a_run_from_a_later_release_is_left_alone(made, out):
    result = out / RUN / "result.json"
    result.write_text(json.dumps({"format": 99}))
    with pytest.raises(UserError, match="Upgrade"):
        compare(made[0] / "data", out)
    assert result.exists()


def test_the_next_command_follows_data_that_has_moved(made, out, tmp_path):
    moved = shutil.copytree(made[0] / "data", tmp_path / "moved")
    assert str(moved) in compare(moved, out).next_command


def test_seeds_have_a_limit(made, tmp_path):
    with pytest.raises(UserError, match="at most 1,000"):
        unseen.compare(made[0] / "data", out=tmp_path, seeds=10**8)
