import shlex
from pathlib import Path

import pytest
from commands import results_in, toy_flags

from unseen.api.reporting import read_findings

PLUGIN = """
from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import torch
from torch import nn

import unseen

POWER = 2


@unseen.register
class Shrink(unseen.Method):
    name = "sd"

    @dataclass(frozen=True)
    class Options:
        of: Literal["logits", "features"] = "logits"

    def terms(self, step):
        return {"mine": getattr(step, self.options.of).pow(POWER).mean()}


@unseen.register_backbone("tiny")
def tiny():
    return nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Conv2d(4, 4, 3, 2))


@unseen.register_augmentation("noise")
def noise(image):
    return image + 0.1 * torch.rand_like(image)
"""
OWN = [*toy_flags(augment="noise", steps=2), "--backbone=tiny", "--plugin=mine.py"]
COMPARE = ["compare", "data", "--methods=sd", "--holdout=d0", *OWN]


@pytest.fixture
def plugin(command):
    Path("mine.py").write_text(PLUGIN)
    return Path("mine.py")


def test_workers_get_the_plugin_and_the_next_command_names_it(command, plugin, caplog):
    status, _, _ = command(*COMPARE, "--seeds=2", "--out=here")
    assert status == 0 and "sd is now your Shrink" in caplog.text
    assert command(*COMPARE, "--seeds=2", "--out=there", "--workers=2")[0] == 0
    results = results_in(Path("here"))
    assert results == results_in(Path("there"))
    assert all("mine" in records[-1] for _, records, *_ in results.values())

    suggested = read_findings([Path("here")]).comparison.next_command
    assert command(*shlex.split(suggested)[1:])[0] == 0
    status, _, errors = command("predict", "model", "data/d0")
    assert status == 2 and "your own backbone, tiny" in errors and "--plugin" in errors
    status, _, errors = command("predict", "model", "data/d0", "--plugin=mine.py")
    assert status == 0 and "The code of" not in caplog.text


def test_an_edit_is_never_mixed_with_earlier_results(command, plugin):
    again = [*COMPARE, "--seeds=1", "--out=out"]
    assert command(*again)[0] == 0
    plugin.write_text("# A comment, and all else moves down.\n" + PLUGIN + "\nUNUSED = 1\n")
    assert command(*again)[0] == 0
    for old, new, named in [
        ("POWER = 2", "POWER = 4", "sd"),
        ("@unseen.register\n", "", "sd"),  # which brings back the built-in one
        ("nn.ReLU", "nn.Tanh", "the backbone tiny"),
        ("0.1 *", "0.2 *", "the augmentation noise"),
    ]:
        plugin.write_text(PLUGIN.replace(old, new))
        status, _, errors = command(*(word.replace("=d0", "=d1") for word in again))
        assert status == 2 and f"other code for {named}." in errors


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("import unseen\n1 / 0", "mine.py failed at line 2: ZeroDivisionError"),
        ("def broken(:", "line 1"),
        ("import unseen\n@unseen.register_backbone\ndef net(): ...", "Name the backbone"),
    ],
)
def test_a_broken_plugin_gives_its_line(command, plugin, text, message):
    plugin.write_text(text)
    status, _, errors = command("methods", "--plugin=mine.py")
    assert status == 2 and message in errors


def test_a_config_file_cannot_load_a_plugin(command, plugin):
    Path("run.yaml").write_text("plugin: mine.py")
    status, _, errors = command("train", "data", "--config=run.yaml", "--out=m")
    assert status == 2 and "runs no code" in errors


def test_a_plugins_view_of_the_images_is_refused_on_cached_features(command, plugin):
    plugin.write_text(
        PLUGIN.replace("getattr(step, self.options.of)", "step.encode(step.batch.inputs.flip(-1))")
    )
    quick = ["--backbone=small-cnn", "--image-size=16", "--steps=2", "--plugin=mine.py"]
    status, _, errors = command("compare", "data", "--methods=sd", "--out=out", *quick)
    assert status == 2 and "cached features" in errors and not Path("out").exists()
