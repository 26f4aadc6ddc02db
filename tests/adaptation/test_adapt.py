import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from PIL import Image
from site_toys import new_site
from toys import FROZEN, SIDE, TOY, toy_arrays, toy_data

import unseen
from unseen.model.adaptation.outcome import Adaptation
from unseen.model.export import export_onnx
from unseen.model.folder import open_model
from unseen.runs.adapted_scores import AdaptedScores
from unseen.support.array_files import load_arrays
from unseen.support.errors import UserError
from unseen.support.files import write_csv

FORMATS = Path(__file__).parents[1] / "formats"
CHECKERED = (np.indices((12, SIDE, SIDE, 3)).sum(0) % 2 * 200).astype(np.uint8)
CHECKERED += np.random.default_rng(0).integers(0, 50, CHECKERED.shape, np.uint8)


def labelled(per_class, only=None, **shape):
    images, labels = new_site(per_class, **shape)
    kept = [row for row, label in enumerate(labels) if only is None or label in only]
    return unseen.load_data(images[kept], labels=[labels[row] for row in kept])


def accuracy(model, **shape):
    images, labels = new_site(20, seed=9, **shape)
    return np.mean(np.array(open_model(model).predict(images)) == labels)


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
    assert change.before.mean == pytest.approx(unseen.evaluate(first, given)["accuracy"])
    assert change.after.low < accuracy(adapted) <= change.after.high and change.gain.low > 0
    assert unseen.evaluate(adapted, given)["trained_on"] == 24


def unfamiliar(model, images):
    return open_model(model).classify(images).unfamiliar.mean()


def test_labels_that_work_make_a_site_familiar(first, tmp_path):
    (images, labels), later = new_site(10, glare=False), new_site(10, seed=9, glare=False)[0]
    adapted = unseen.adapt(first, 255 - images, labels=labels, out=tmp_path)
    assert unfamiliar(first, 255 - later) > 0.5 and unfamiliar(adapted, 255 - later) < 0.15


def test_foreign_images_never_become_familiar(first, tmp_path):
    requests = {
        "strays": {"data": labelled(10, glare=False), "unlabelled": CHECKERED},
        "alone": {"unlabelled": CHECKERED},
        "with senseless labels": {"data": CHECKERED, "labels": ["c0", "c1", "c2"] * 4},
    }
    for name, arguments in requests.items():
        adapted = unseen.adapt(first, out=tmp_path / name, **arguments)
        assert unfamiliar(adapted, CHECKERED) == 1
        assert ("stay unfamiliar" in " ".join(adapted.record.warnings)) == (name != "strays")


def test_unlabelled_images_that_are_far_from_the_sources_are_refused(first, tmp_path):
    model = open_model(first)
    elsewhere = replace(model.statistics, centre=-model.statistics.centre)
    with pytest.raises(UserError, match="another kind of image"):
        unseen.adapt(replace(model, statistics=elsewhere), unlabelled=CHECKERED, out=tmp_path / "a")
    assert not any(tmp_path.iterdir())


def test_the_folder_names_no_file_or_patient_and_holds_no_image_s_features(first, tmp_path):
    marker, (images, labels) = "MARKER", new_site(4)
    rows = [(f"{marker}{n}.png", label, f"{marker}-id{n // 2}") for n, label in enumerate(labels)]
    for (name, *_), image in zip(rows, images, strict=True):
        Image.fromarray(image).save(tmp_path / name)
    (tmp_path / f"{marker}-broken.png").write_bytes(b"no image")
    write_csv(table := tmp_path / f"{marker}.csv", [("path", "label", "patient"), *rows])
    source, out = shutil.copytree(first, tmp_path / marker), tmp_path / "new"
    broken = [tmp_path / f"{marker}-broken.png"]
    unseen.adapt(source, table, unlabelled=broken, skip_bad=True, group_column="patient", out=out)
    assert not [path for path, held in contents(out).items() if marker.encode() in held]

    features = open_model(first).read(lambda at: Image.fromarray(images[at]), len(images)).features
    for array in load_arrays(out / "model.safetensors")[0].values():
        if array.shape[-1:] == features.shape[1:]:
            distances = np.linalg.norm(np.atleast_2d(array)[:, None] - features, axis=2)
            assert distances.min() > 0.01 * np.linalg.norm(features, axis=1).min()


def test_the_verdict_and_max_error_travel_with_the_model(first, tmp_path):
    adapted = unseen.adapt(first, labelled(5), max_error=0.03, out=tmp_path / "new")
    then, now = open_model(first), open_model(adapted)
    assert now.about.verdict == then.about.verdict and now.rule.max_error == 0.03
    card = (adapted.folder / "README.md").read_text("utf-8")
    assert "15 labelled images" in card and then.about.verdict.grade in card.lower()


def test_it_exports_with_a_class_that_the_labels_added(first, tmp_path):
    images, labels = new_site(8)
    mirrored = 255 - images[:8]
    data = unseen.load_data(np.concatenate([images, mirrored]), labels=[*labels, *["new"] * 8])
    adapted = unseen.adapt(first, data, out=tmp_path / "new")
    assert any("Added" in line and "new" in line for line in adapted.record.warnings)
    export_onnx(model := open_model(adapted), tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    fresh = 255 - new_site(4, seed=9)[0][:4]
    pixels = (fresh.transpose(0, 3, 1, 2) / 255).astype(np.float32)
    logits = session.run(None, {session.get_inputs()[0].name: pixels})[0]
    assert model.predict(fresh) == ["new"] * 4 and (logits.argmax(1) == 3).all()


@pytest.mark.parametrize(("method", "preset"), [("poem", "quick"), ("mtl", "scratch")])
def test_trained_networks_adapt(method, preset, tmp_path):
    settings = TOY | (FROZEN if preset == "quick" else {}) | {"steps": 20}
    model = unseen.train(
        toy_data(), method=method, preset=preset, settings=settings, out=tmp_path / "first"
    )
    adapted = unseen.adapt(model, labelled(10), out=tmp_path / "new")
    assert accuracy(adapted) > max(0.8, accuracy(model))


def test_a_model_without_statistics_is_told_to_train_again(tmp_path):
    with pytest.raises(UserError, match="Train it again"):
        unseen.adapt(FORMATS / "v1/poem", labelled(5), out=tmp_path / "new")


def test_unlabelled_images_help_at_a_shifted_site_and_change_nothing_at_a_source(first, tmp_path):
    glare = {"glare": 0.7}
    adapted = unseen.adapt(first, new_site(20, **glare)[0], unlabelled=True, out=tmp_path / "new")
    assert adapted.record.changed and accuracy(adapted, **glare) > accuracy(first, **glare) + 0.1
    images = toy_arrays(per_class=6, seed=5)[0]
    same = unseen.adapt(first, unlabelled=images, out=tmp_path / "same")
    assert not same.record.changed and "as the first one does" in same.record.findings[0]
    then, now = (open_model(each).probabilities(images) for each in (first, same))
    np.testing.assert_allclose(then, now, atol=1e-4)


@pytest.fixture(scope="module")
def earlier(first, tmp_path_factory):
    return unseen.adapt(first, labelled(8), out=tmp_path_factory.mktemp("earlier"))


def assert_same_answers(*models):
    one, other = (open_model(each).probabilities(new_site(4, seed=9)[0]) for each in models)
    np.testing.assert_allclose(one, other, atol=1e-5)


def test_further_images_of_the_site_lose_none_of_the_earlier_labels(first, earlier, tmp_path):
    few = labelled(6, ["c1"], seed=4)
    assert accuracy(unseen.adapt(first, few, out=tmp_path / "alone")) < 0.8
    more = unseen.adapt(earlier, few, out=tmp_path / "more")
    assert accuracy(more) > 0.9 and len(open_model(more).labelled_site.hashes) == 30
    scans = unseen.adapt(earlier, unlabelled=new_site(8, seed=5)[0], out=tmp_path / "scans")
    assert_same_answers(earlier, scans)


def test_all_labels_given_again_or_another_site_start_from_the_first(first, earlier, tmp_path):
    again = unseen.adapt(earlier, labelled(8), out=tmp_path / "again")
    assert_same_answers(earlier, again)
    assert not again.record.warnings
    images, labels = new_site(8, seed=3, glare=False)
    once, twice = (
        unseen.adapt(model, images // 2, labels=labels, out=tmp_path / name)
        for name, model in {"once": first, "twice": earlier}.items()
    )
    assert_same_answers(once, twice)
    assert "set aside" in twice.record.warnings[0]
    assert unseen.evaluate(twice, labelled(8))["trained_on"] == 24


def test_the_operating_point_is_aimed_at_and_printed_with_its_interval(tmp_path):
    point = {"positive": "c1", "specificity": 0.7}
    data = toy_data(classes=2, per_class=20)
    model = unseen.train(data, out=tmp_path / "first", image_size=SIDE, **FROZEN, **point)
    adapted = unseen.adapt(model, labelled(40, classes=2), out=tmp_path / "new")
    images, _ = new_site(100, seed=9, classes=2)
    reached = open_model(adapted).predict(images[:100]).count("c0") / 100
    interval = adapted.record.scores["specificity"].after
    assert 0.35 < interval.low < reached < interval.high < 0.9

    few = unseen.adapt(model, labelled(10, classes=2), sensitivity=0.9, out=tmp_path / "few")
    assert "the aim is not shown to be met" in " ".join(str(few).split())
    assert open_model(few).rule.calibration.point.as_asked() == {"sensitivity": 0.9}


def test_labels_of_one_class_are_not_taken_for_a_gain(first, tmp_path):
    record = unseen.adapt(first, labelled(8, ["c1"], glare=False), out=tmp_path / "new").record
    assert "balanced_accuracy" not in record.scores
    assert "All the labels are of one class" in record.findings[0]


def test_a_table_may_have_empty_labels_and_names_that_training_renamed(tmp_path):
    data = toy_data(rename={"c0": "top"})
    model = unseen.train(data, out=tmp_path / "first", image_size=SIDE, **FROZEN)
    images, labels = new_site(4, glare=False)
    rows = [(tmp_path / f"{n}.png", label if n % 4 else "") for n, label in enumerate(labels)]
    for (path, _), image in zip(rows, images, strict=True):
        Image.fromarray(image).save(path)
    write_csv(tmp_path / "labels.csv", [("path", "label"), *rows])
    record = unseen.adapt(model, tmp_path / "labels.csv", out=tmp_path / "new").record
    assert record.labelled == {"top": 3, "c1": 3, "c2": 3} and not record.unlabelled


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
        tmp_path: "already holds",
        done.folder: "otherwise",
    }.items():
        with pytest.raises(UserError, match=cause):
            unseen.adapt(first, labelled(4), out=out)
    assert contents(tmp_path) == before


def test_the_command_takes_labelled_and_unlabelled_folders(first, tmp_path, command):
    for number, (image, label) in enumerate(zip(*new_site(10, glare=False), strict=True)):
        folder = tmp_path / ("more" if number % 2 or label == "c2" else f"site/{label}")
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"{number}.png")
    (tmp_path / "more/broken.png").write_bytes(b"no image")

    def adapt(out, *arguments):
        return command("adapt", first, *arguments, "--out", tmp_path / out)

    status, printed = adapt("a", tmp_path / "more", "--unlabelled")
    assert status == 2 and "broken.png" in printed.err
    status, printed = adapt("a", tmp_path / "site", "--also", tmp_path / "more", "--skip-bad")
    assert status == 0 and "10 labelled images and 20 unlabelled" in printed.out
    assert "cross-validated" in printed.out
    assert "No image is labelled c2" in (tmp_path / "a/README.md").read_text()
    _, printed = adapt("b", tmp_path / "more", "--unlabelled", "--skip-bad", "--json")
    assert json.loads(printed.out)["unlabelled"] == 20


def test_the_stored_samples_of_each_format_still_open_and_adapt(tmp_path):
    samples = FORMATS / "adapting"
    expected = json.loads((samples / "probabilities.json").read_text())
    found = open_model(samples / "adapted").probabilities(new_site(1, seed=9)[0])
    np.testing.assert_allclose(found, expected, atol=0.02)  # 8-bit passes differ by processor
    for name in ("trained", "adapted"):
        assert accuracy(unseen.adapt(samples / name, labelled(8), out=tmp_path / name)) > 0.9
    assert "12 labelled images" in str(Adaptation.load(samples / "adapted"))
    assert len(AdaptedScores.load(samples / "trained").sites["d2"][5].after["accuracy"]) == 20


def test_a_misspelt_label_does_not_become_a_class(first, tmp_path):
    images, labels = new_site(8)
    labels = [f"{labels[0]}.", *labels[1:]]
    with pytest.raises(UserError, match="nearly the model's class"):
        unseen.adapt(first, unseen.load_data(images, labels=labels), out=tmp_path)
