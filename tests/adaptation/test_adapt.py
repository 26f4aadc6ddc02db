import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image
from toys import SIDE, toy_arrays, toy_data, toy_plan

import unseen
from unseen.cli import main
from unseen.deep.training.run import run
from unseen.linear.calibration import CALIBRATION_FILE
from unseen.model.adaptation.outcome import Adaptation
from unseen.model.adaptation.statistics import STATISTICS_FILE
from unseen.model.evaluation import evaluate
from unseen.model.onnx_file import export_onnx
from unseen.runs.adapted_scores import AdaptedScores
from unseen.support.errors import UserError

RELEASED = Path(__file__).parents[1] / "formats/v1"


def new_site(per_class, seed=1, classes=3, side=SIDE, glare=True):
    """Glare where the first class has its bar, which makes every image look like that class."""
    images, labels, _ = toy_arrays(1, classes, per_class, side, seed)
    if glare:
        images = (images * 0.45).astype(np.uint8)
        images[:, : side // classes] += 130
    return images, labels


def labelled(per_class, only=None, **shape):
    images, labels = new_site(per_class, **shape)
    kept = [row for row, label in enumerate(labels) if only is None or label in only]
    return unseen.load_data(images[kept], labels=[labels[row] for row in kept])


def accuracy(model, **shape):
    images, labels = new_site(20, seed=9, **shape)
    return np.mean(np.array(unseen.load_model(model).predict(images)) == labels)


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_the_new_model_stands_alone_and_the_first_is_untouched(first, tmp_path):
    copy = shutil.copytree(first, tmp_path / "first")
    before = contents(copy)
    adapted = unseen.adapt(copy, labelled(8), out=tmp_path / "new")
    assert contents(copy) == before
    shutil.rmtree(copy)
    assert accuracy(first) < 0.6 and accuracy(adapted) > 0.9

    change = adapted.record.scores["balanced_accuracy"]
    given = labelled(8)
    assert change.before.mean == pytest.approx(
        evaluate(unseen.load_model(first), given)["accuracy"]
    )
    assert change.after.low < accuracy(adapted) <= change.after.high and change.gain.low > 0
    assert evaluate(unseen.load_model(adapted), given)["trained_on"] == 24


def test_the_site_becomes_familiar_and_other_images_do_not(first, tmp_path):
    adapted = unseen.adapt(first, labelled(10), out=tmp_path / "new")
    site = new_site(20, seed=9)[0]
    checked = np.indices((5, SIDE, SIDE, 3)).sum(0) % 2 * 255

    def unfamiliar(model, images):
        pixels = torch.from_numpy(images).permute(0, 3, 1, 2) / 255
        return unseen.load_model(model).assess(pixels)[1].mean()

    assert unfamiliar(first, site) > 0.8 and unfamiliar(adapted, site) < 0.15
    assert unfamiliar(adapted, checked) == 1


def test_it_exports_with_a_class_that_the_labels_added(first, tmp_path):
    images, labels = new_site(8)
    mirrored = 255 - images[:8]
    data = unseen.load_data(np.concatenate([images, mirrored]), labels=[*labels, *["new"] * 8])
    adapted = unseen.adapt(first, data, out=tmp_path / "new")
    assert any("Added" in line and "new" in line for line in adapted.record.warnings)
    export_onnx(model := unseen.load_model(adapted), tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    fresh = 255 - new_site(4, seed=9)[0][:4]
    pixels = (fresh.transpose(0, 3, 1, 2) / 255).astype(np.float32)
    logits = session.run(None, {session.get_inputs()[0].name: pixels})[0]
    assert model.predict(fresh) == ["new"] * 4 and (logits.argmax(1) == 3).all()


@pytest.mark.parametrize(
    ("recipe", "preset"),
    [("lda", "quick"), ("poem", "quick"), ("erm", "scratch"), ("mtl", "scratch")],
)
def test_every_kind_of_model_adapts(recipe, preset, tmp_path):
    data = toy_data()
    model = run(data, toy_plan(recipe, data, preset=preset, steps=20), tmp_path / "first")
    adapted = unseen.adapt(model, labelled(10), out=tmp_path / "new")
    assert accuracy(adapted) > max(0.8, accuracy(model))


@pytest.mark.parametrize("name", ["poem", "mtl", "study/auto"])
def test_a_released_model_adapts_and_is_told_what_it_lacks(name, tmp_path):
    model = unseen.load_model(RELEASED / name)
    shape = {"side": model.image_size, "classes": len(model.classes)}
    adapted = unseen.adapt(RELEASED / name, labelled(15, **shape), out=tmp_path / "new")
    assert any("0.1.0" in line for line in adapted.record.warnings)
    assert accuracy(adapted, **shape) > accuracy(RELEASED / name, **shape) + 0.2


def test_without_statistics_unlabelled_images_need_the_familiar_features(first, tmp_path):
    copy, images = shutil.copytree(first, tmp_path / "first"), new_site(20)[0]
    (copy / STATISTICS_FILE).unlink()
    assert accuracy(unseen.adapt(copy, unlabelled=images, out=tmp_path / "a")) > accuracy(first)
    (copy / CALIBRATION_FILE).unlink()
    with pytest.raises(UserError, match="label some, or train it again"):
        unseen.adapt(copy, unlabelled=images, out=tmp_path / "b")


def test_unlabelled_images_help_at_a_shifted_site_and_change_nothing_at_a_source(first, tmp_path):
    adapted = unseen.adapt(first, new_site(20)[0], unlabelled=True, out=tmp_path / "new")
    assert adapted.record.changed and accuracy(adapted) > accuracy(first) + 0.2
    images = toy_arrays(per_class=6, seed=5)[0]
    same = unseen.adapt(first, unlabelled=images, out=tmp_path / "same")
    assert not same.record.changed and "labels as the first one does" in same.record.findings[0]
    then, now = (unseen.load_model(each).probabilities(images) for each in (first, same))
    np.testing.assert_allclose(then, now, atol=1e-4)


def test_adapting_twice_is_adapting_once_on_all_the_images(first, tmp_path):
    images, labels = new_site(8)
    halves = [unseen.load_data(images[at::2], labels=labels[at::2]) for at in (0, 1)]
    half = unseen.adapt(first, halves[0], out=tmp_path / "half")
    twice = unseen.adapt(half, halves[1], out=tmp_path / "twice")
    once = unseen.adapt(first, labelled(8), out=tmp_path / "once")
    assert twice.record.labelled == once.record.labelled
    then, now = (unseen.load_model(each).network.head.weight for each in (once, twice))
    torch.testing.assert_close(then, now, atol=1e-3 * then.abs().max(), rtol=0)

    elsewhere = unseen.adapt(twice, labelled(4, glare=False), out=tmp_path / "elsewhere")
    assert sum(elsewhere.record.labelled.values()) == 12
    assert any("another site" in line for line in elsewhere.record.warnings)


def test_the_operating_point_is_set_anew_at_the_site(tmp_path):
    data = toy_data(classes=2, per_class=20)
    plan = toy_plan("anchored", data, preset="quick", specificity=0.7)
    model = run(data, plan, tmp_path / "first")
    adapted = unseen.adapt(model, labelled(40, classes=2), out=tmp_path / "new")
    images, _ = new_site(100, seed=9, classes=2)
    assert 0.55 < unseen.load_model(adapted).predict(images[:100]).count("c0") / 100 < 0.85
    with pytest.raises(UserError, match="needs images labelled c0"):
        unseen.adapt(model, labelled(9, ["c1"], classes=2), out=tmp_path / "other")


def test_labels_of_one_class_are_not_taken_for_a_gain(first, tmp_path):
    record = unseen.adapt(first, labelled(8, ["c1"]), out=tmp_path / "new").record
    assert record.scores["accuracy"].gain.low > 0
    assert "All are of one class" in record.findings[-1]


def test_what_cannot_work_is_refused_with_its_cause_and_leaves_nothing(first, tmp_path):
    images, labels = new_site(4)
    refusals = {
        "Too few labelled images: 3": {"data": labelled(1)},
        "Too few unlabelled images: 1": {"unlabelled": [images[0]] * 12},
        "None of the data's classes": {
            "data": unseen.load_data(images, labels=[f"x{c}" for c in labels])
        },
        "Give the site's images": {},
    }
    for cause, arguments in refusals.items():
        with pytest.raises(UserError, match=cause):
            unseen.adapt(first, out=tmp_path / "new", **arguments)
    assert not any(tmp_path.iterdir())


def test_no_folder_is_overwritten_and_the_same_request_is_answered_again(first, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    done = unseen.adapt(first, labelled(3), out=tmp_path / "new")
    before = contents(tmp_path)
    assert unseen.adapt(first, labelled(3), out=tmp_path / "new") == done
    for out, cause in {
        first: "never changed",
        tmp_path: "something else",
        done.folder: "otherwise",
    }.items():
        with pytest.raises(UserError, match=cause):
            unseen.adapt(first, labelled(4), out=out)
    assert contents(tmp_path) == before


def test_the_command_takes_labelled_and_unlabelled_folders(first, tmp_path, capsys):
    for number, (image, label) in enumerate(zip(*new_site(10), strict=True)):
        folder = tmp_path / ("more" if number % 2 or label == "c2" else f"site/{label}")
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"{number}.png")
    (tmp_path / "more/broken.png").write_bytes(b"no image")

    def command(out, *arguments):
        with pytest.raises(SystemExit) as stop:
            main(["adapt", *map(str, [first, *arguments, "--out", tmp_path / out])])
        return stop.value.code or 0, capsys.readouterr()

    status, printed = command("a", tmp_path / "more", "--unlabelled")
    assert status == 2 and "broken.png" in printed.err
    status, printed = command("a", tmp_path / "site", "--also", tmp_path / "more", "--skip-bad")
    assert status == 0 and "10 labelled images and 20 unlabelled" in printed.out
    assert "cross-validated" in printed.out
    assert "No image is labelled c2" in (tmp_path / "a/README.md").read_text()
    _, printed = command("b", tmp_path / "more", "--unlabelled", "--skip-bad", "--json")
    assert json.loads(printed.out)["unlabelled"] == 20


def test_the_stored_samples_of_each_format_still_open(tmp_path):
    samples = RELEASED.with_name("adapting")
    expected = json.loads((samples / "probabilities.json").read_text())
    again = unseen.adapt(samples / "trained", labelled(4), out=tmp_path / "again")
    assert not any("0.1.0" in line for line in again.record.warnings)
    found = unseen.load_model(samples / "adapted").probabilities(new_site(1, seed=9)[0])
    np.testing.assert_allclose(found, expected, atol=0.02)  # 8-bit passes differ by processor

    further = unseen.adapt(samples / "adapted", labelled(4, seed=2), out=tmp_path / "further")
    assert sum(further.record.labelled.values()) == 24
    assert "12 labelled images" in str(Adaptation.load(samples / "adapted"))
    assert len(AdaptedScores.load(samples / "trained").sites["d2"][5].after["accuracy"]) == 20
