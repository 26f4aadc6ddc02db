"""Programs written against 0.1.0 still work. They use only what it documented."""

import copy
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest
import torch
from release.interface import printed
from toys import SIDE, TOY, toy_arrays, toy_folder

import unseen
from unseen.core import Group, Need, Phase, Term, option

SETTINGS = json.loads(Path(__file__).with_name("0.1.0.json").read_text())["settings"]["names"]
SMALL = {"preset": "scratch", "settings": TOY}
# Every setting of the release, so that none can be renamed, and no new default moves the result.
EVERY_SETTING = {
    "backbone": "small-cnn",
    "weights": None,
    "image_size": SIDE,
    "channels": 3,
    "frozen": False,
    "feature_pass": "exact",
    "train_from": None,
    "width": 8,
    "dropout": 0.1,
    "freeze_bn": False,
    "steps": 8,
    "epochs": None,
    "batch_size": 4,
    "sampling": "balanced",
    "domains_per_step": 8,
    "augment": "shift",
    "crop_size": None,
    "optimizer": "sgd",
    "lr": 0.02,
    "weight_decay": 0.01,
    "betas": [0.9, 0.999],
    "schedule": "cosine",
    "split": "stratified",
    "trial": None,
    "eval_every": 4,
    "selection": "last",
    "augment_validation": False,
    "score_all_domains": False,
    "bn_batches": 5,
    "device": "cpu",
    "precision": "fp32",
    "compile": False,
    "recompute_activations": False,
    "checkpoint_seconds": 300,
    "tensorboard": False,
}


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    return toy_folder(tmp_path_factory.mktemp("release") / "images")


@pytest.fixture(scope="module")
def run(images):
    settings = {**EVERY_SETTING, "coral.weight": 2}
    return unseen.train(
        images,
        method="coral",
        holdout="d0",
        seed=3,
        preset="scratch",
        settings=settings,
        out=images.parent / "model",
    )


def test_a_seeded_run_gives_the_releases_result(run):
    """Eight steps of SGD, so that another processor's rounding has no time to grow."""
    found = [[record[key] for key in ("loss", "coral", "source_loss")] for record in run.metrics()]
    released = [[1.19694, 0.04526, 1.10327], [1.67552, 0.3134, 1.05233], [1.08764, 0.0006, 1.06026]]
    np.testing.assert_allclose(found, released, atol=2e-3)
    probabilities = unseen.load_model(run).probabilities(toy_arrays(per_class=1)[0][:2])
    released = [[0.6361, 0.0019, 0.362], [0.2947, 0.3911, 0.3141]]
    np.testing.assert_allclose(probabilities, released, atol=5e-3)


def test_a_run_is_a_path_with_plain_dictionaries(run, images):
    assert Path(os.fspath(run)) == images.parent / "model"
    config, result, metrics = run.config, run.result, run.metrics()
    for value in (config, result, *metrics):
        assert type(value) is dict
        assert json.loads(json.dumps(value)) == value
    assert (config["method"], config["holdout"], config["seed"]) == ("coral", ["d0"], 3)
    assert {name: config["settings"][name] for name in SETTINGS} == {
        **EVERY_SETTING,
        "preset": "scratch",
    }
    assert config["options"]["coral"]["weight"] == config["overrides"]["coral.weight"] == 2
    assert config["data"]["counts"]["d1"] == {"c0": 8, "c1": 8, "c2": 8}
    assert {"fingerprint", "problems"} <= set(config["data"])
    assert config["versions"]["unseen"] == unseen.__version__
    assert {"seconds", "selected_step", "source_accuracy", "classes", "notes"} <= set(result)
    assert {"accuracy", "balanced_accuracy"} <= set(result["domains"]["d0"])
    assert [record["step"] for record in metrics] == [0, 4, 7]
    assert {"step_seconds", "loss", "source_loss", "source_accuracy"} <= set(metrics[0])


def test_a_model_predicts_alike_from_python_and_from_the_commands(run, images):
    model, paths = unseen.load_model(run), sorted(images.glob("d0/*/*.png"))
    assert isinstance(model, torch.nn.Module)
    assert model.classes == ["c0", "c1", "c2"]
    labels = model.predict([unseen.read_image(path) for path in paths])
    header, *rows = printed("predict", os.fspath(run), *paths).splitlines()
    assert header.startswith("path,label,confidence,unfamiliar,error")
    assert [row.split(",")[1] for row in rows] == labels
    accuracy = np.mean([path.parent.name for path in paths] == np.array(labels))
    scores = json.loads(printed("evaluate", os.fspath(run), images, "--domain", "d0", "--json"))
    assert scores["accuracy"] == pytest.approx(accuracy, abs=1e-4)
    assert run.result["domains"]["d0"]["accuracy"] == pytest.approx(accuracy, abs=1e-4)


def test_a_comparison_keeps_its_attributes(tmp_path):
    pixels, labels, domains = toy_arrays(domains=2)
    data = unseen.load_data(pixels, labels=labels, domains=domains)
    comparison = unseen.compare(data, methods=["erm", "coral"], seeds=1, out=tmp_path, **SMALL)
    columns = "method,holdout,seed,accuracy,balanced_accuracy,source_accuracy,seconds"
    assert ",".join(comparison.table.columns).startswith(columns)
    assert (tmp_path / "results.csv").read_text("utf-8-sig").startswith(columns)
    assert comparison.table["holdout"].tolist() == ["d0", "d1"]
    assert [run.config["holdout"] for run in comparison.runs] == [["d0"], ["d1"]]
    assert comparison.best == "erm"
    assert "erm" in comparison.next_command
    assert list(comparison.left_out) == ["coral"]  # a fold has one source
    assert comparison.failures == {}
    assert "erm" in str(comparison)


def test_a_mistake_is_a_value_error(images, tmp_path):
    with pytest.raises(ValueError, match="no-such-method"):
        unseen.train(images, method="no-such-method", out=tmp_path, **SMALL)


def test_a_method_from_outside_has_every_hook_called_with_what_it_was_given(images, tmp_path):
    seen = {}

    def noting(name):
        def hook(self, *arguments):
            seen[name] = arguments
            return getattr(unseen.Method, name)(self, *arguments)

        return hook

    class Witness(unseen.Method):
        """Uses each part of the contract."""

        name = "witness"
        needs = frozenset({Need.PIXELS, Need.DOMAINS})
        preset_options: ClassVar = {"scratch": {"weight": 0.25}}
        preset_settings: ClassVar = {"scratch": {"lr": 0.005}}

        @dataclass(frozen=True)
        class Options:
            weight: float = option(1.0, "Weight")

        def build(self, setup):
            seen["setup"] = setup
            self.head, self.critic = setup.new_head(2), setup.new_head(2)

        def parameter_groups(self):
            return [Group(list(self.head.parameters()), lr_scale=2)]

        def phases(self):
            def terms(step):
                return {"critic": self.critic(step.features.detach()).square().mean()}

            return [Phase(list(self.critic.parameters()), terms)]

        def prepare(self, sources):
            rows, copies = sources.restyled(6)
            assert len(rows) == len(copies) > 0
            assert sources.inputs(np.arange(2)).shape == (2, 3, SIDE, SIDE)
            assert sources.augmented(np.arange(2), 0).shape == (2, 3, SIDE, SIDE)
            assert len(sources.labels) == len(sources.domains) == len(sources)
            assert len(sources.batch(0)) == 8
            assert sources.key and sources.seed == 0 and sources.device.type == "cpu"
            (sources.folder / "finding.txt").write_text("found")
            sources.warn("A note of the witness.")

        def task_loss(self, step):
            return step.risks.mean()

        def terms(self, step):
            assert step.logits.shape == (8, 3)
            assert step.encode(step.batch.inputs).shape == step.features.shape
            assert [len(rows) for rows in step.batch.by_domain(step.batch.labels)] == [4, 4]
            size = self.head(step.features).square().mean()
            return {"size": Term(size, self.options.weight)}

        def gradients(self, step, objective):
            seen["weight"] = self.options.weight
            objective(step).backward()

        def final_weights(self):
            weights = copy.deepcopy(seen["setup"].network.state_dict())
            return {name: 0 * value for name, value in weights.items() if "head." in name}

    passive = [
        *("check", "add_encoders", "alter_batch", "resets_optimizer", "skips_main_update"),
        *("alter_stage", "loss_scale", "after_step", "after_evaluation", "stops_training"),
    ]
    for name in passive:
        setattr(Witness, name, noting(name))
    unseen.register(Witness)
    run = unseen.train(images, method="witness", holdout="d0", out=tmp_path, **SMALL)

    assert set(passive) <= set(seen)
    (task,), (step,), (evaluation,) = seen["check"], seen["after_step"], seen["after_evaluation"]
    assert (task.classes, task.domains, task.inputs) == (("c0", "c1", "c2"), ("d1", "d2"), "pixels")
    for settings in (task.settings, seen["setup"].task.settings):
        flat = json.loads(json.dumps({name: getattr(settings, name) for name in SETTINGS}))
        assert flat == {name: run.config["settings"][name] for name in SETTINGS}
    assert (task.settings.lr, seen["weight"]) == (0.005, 0.25)
    assert (step.index, step.progress, step.batch.sizes) == (5, 5 / 6, (4, 4))
    assert (evaluation.step, evaluation.loss) == (5, run.metrics()[-1]["source_loss"])
    assert {"size", "critic"} <= set(run.metrics()[-1])
    assert "A note of the witness." in run.result["notes"]
    assert (tmp_path / "finding.txt").is_file()
    np.testing.assert_allclose(unseen.load_model(run).probabilities(toy_arrays()[0][:1]), 1 / 3)


def test_what_the_examples_import_and_call(tmp_path):
    from unseen.analysis.alignment import alignment
    from unseen.analysis.features import features_of
    from unseen.methods.translators import Dir

    class DirMirror(Dir):
        """Mirrors."""

        name = "dir-mirror"

        def new_translator(self, setup):
            assert setup.task.domains == ("d0", "d1", "d2")
            return lambda images, source, destination: images.flip(-1)

    pixels, labels, domains = toy_arrays()
    factors = {"colour": ["red", "blue"] * (len(labels) // 2)}
    data = unseen.load_data(pixels, labels=labels, domains=domains, factors=factors)
    unseen.register(DirMirror)
    run = unseen.train(data, method="poem+dir-mirror", out=tmp_path / "run", **SMALL)
    accuracy = features_of(run, data, device="auto").accuracy
    assert (tmp_path / "run.pictures/translations.png").is_file()
    assert all(0 <= accuracy[name] <= 1 for name in ("class", "domain", "factor:colour"))

    # Two domains hold the same points under opposite labels.
    points = np.tile(np.random.default_rng(0).normal(size=(40, 2)), (2, 1))
    sites = np.repeat([0, 1], 40)
    gaps = alignment(points, (points[:, 0] > 0) ^ sites, sites, ["a", "b"], tmp_path, "gaps.png")
    assert gaps["marginal_gap"] < 0.05 < 0.8 < gaps["conditional_gap"]
    assert (tmp_path / "gaps.png").is_file()
