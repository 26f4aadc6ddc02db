import io
import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from toys import SIDE, toy_data

import unseen
from unseen.cli import main
from unseen.data.images.decode import resize
from unseen.model.explanations import _file_names

STRANGERS = np.random.default_rng(0).integers(0, 256, (6, SIDE, SIDE, 3), np.uint8)


def command(*arguments):
    with pytest.raises(SystemExit) as stopped:
        main([str(argument) for argument in arguments])
    return stopped.value.code


def test_classify_gives_the_commands_table(run, model, frame, tmp_path):
    frame.to_csv(table := tmp_path / "table.csv", index=False)
    flags = ["--probabilities", "--path-column", "scan", "--out", tmp_path / "said.csv"]
    assert command("predict", run.folder, table, *flags) == 0
    written = pd.read_csv(tmp_path / "said.csv").drop(columns="error").set_axis(frame.index)
    found = model.classify(frame, path_column="scan")
    pd.testing.assert_frame_equal(found, written, check_dtype=False, atol=1e-5)
    assert (found.label == frame.finding).mean() > 0.8
    assert model.classify(STRANGERS).unfamiliar.all() and found.unfamiliar.mean() < 0.1


class Pipe(io.BytesIO):
    def seek(self, *place):
        raise io.UnsupportedOperation


FORMS = {
    "path": Path,
    "bytes": lambda path: Path(path).read_bytes(),
    "bytearray": lambda path: bytearray(Path(path).read_bytes()),
    "open file": lambda path: io.BytesIO(Path(path).read_bytes()),
    "pipe": lambda path: Pipe(Path(path).read_bytes()),
    "picture": unseen.read_image,
    "array": lambda path: np.asarray(unseen.read_image(path)),
    "tensor": lambda path: torch.from_numpy(resize(unseen.read_image(path), SIDE)),
    "Hugging Face's": lambda path: {"bytes": None, "path": path},
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_of_image_gives_the_same_answer(model, frame, form):
    paths = frame.scan[:5]
    expected = model.probabilities(paths)
    for container in (list, iter):
        found = model.probabilities(container([form(path) for path in paths]))
        np.testing.assert_allclose(found, expected, atol=1e-5)
    np.testing.assert_allclose(model.probabilities(form(paths.iloc[0])), expected[:1], atol=1e-5)


def test_no_images_give_no_rows(model, frame):
    assert model.predict([]) == model.predict(frame[:0]) == []
    assert model.classify([]).shape == (0, 7)


def test_an_unreadable_image_raises_or_gets_its_error(model, frame):
    images = [frame.scan.iloc[0], b"words"]
    with pytest.raises(ValueError, match="not an image"):
        model.classify(images)
    found = model.classify(images, skip_bad=True)
    assert found.label.isna().tolist() == [False, True] and "not an image" in found.error[1]
    with Path(images[0]).open() as text, pytest.raises(ValueError, match="binary mode"):
        model.classify(text)


def test_a_misspelt_argument_is_named(frame):
    with pytest.raises(TypeError, match="Did you mean 'label_column'"):
        unseen.train(frame, lable_column="finding")


def test_evaluate_gives_what_the_command_prints(run, frame, columns, tmp_path, capsys):
    frame.to_csv(table := tmp_path / "table.csv", index=False)
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in columns.items()]
    assert command("evaluate", run.folder, table, *flags, "--domain=d1", "--json") == 0
    scores = unseen.evaluate(run, frame, domain="d1", **columns)
    assert json.loads(json.dumps(scores)) == json.loads(capsys.readouterr().out)
    assert scores["images"] == scores["trained_on"] == 40


def test_a_notebook_shows_results_with_names_as_text(small):
    data = toy_data(rename={"c0": "<b>c0", "d0": "<b>d0"})
    comparison = unseen.compare(data, methods="lda", seeds=1, **small)
    assert (comparison.folder / "report.html").is_file()
    run = next(run for run in comparison.runs if "<b>d0" in run.record.holdout)
    results = [comparison, run, unseen.load_model(run), unseen.inspect(data)]
    results += [unseen.evaluate(run, data), unseen.explain(run, data.images[0], label="<b>c0")]
    for result in results:
        assert "&lt;b&gt;" in result._repr_html_() and "<b>d0" not in result._repr_html_()


def test_embed_writes_the_features_of_the_readable_images(run, model, frame, tmp_path):
    paths, out = frame.scan[:3].tolist(), tmp_path / "features.npz"
    for _ in range(2):  # its own file is replaced
        assert command("embed", run.folder, paths[0], "lost.png", *paths[1:], "--out", out) == 2
    pixels = np.stack([resize(unseen.read_image(path), SIDE) for path in paths])
    with np.load(out) as stored:
        assert stored["paths"].tolist() == paths and stored["format"] == 1
        np.testing.assert_allclose(stored["features"], model.encoder.encode(pixels))
    np.savez(out, mine=1)
    with pytest.raises(ValueError, match="would be lost"):
        unseen.embed(model, paths, out=out)


def test_explain_writes_a_png_for_each_image_and_spares_other_files(run, model, frame, tmp_path):
    for folder, path in zip("ab", frame.scan, strict=False):
        (tmp_path / folder).mkdir()
        unseen.read_image(path).resize((60, 30)).save(tmp_path / folder / "same.png")
    folders, out = [tmp_path / "a", tmp_path / "b"], tmp_path / "heat"
    for _ in range(2):
        assert command("explain", run.folder, *folders, "--out", out) == 0
    index = pd.read_csv(out / "explanations.csv")
    assert index.heatmap.tolist() == ["same.png", "same-2.png"]
    assert index.label.tolist() == model.predict(folders)
    with Image.open(out / "same-2.png") as picture:
        assert picture.size == (512, 256)
    with pytest.raises(ValueError, match="would be lost"):
        unseen.explain(model, folders[0], out=folders[0])


@given(st.lists(st.text("aA-2./\\:\0é", max_size=6), max_size=8))
def test_heatmaps_get_distinct_plain_names(paths):
    names = list(_file_names(paths))
    assert len({name.casefold() for name in names}) == len(paths)
    assert not any(set(name) & set("/\\:\0") or name.startswith(".") for name in names)


def test_a_model_trained_without_out_is_kept_in_the_users_data_folder(run):
    assert run.folder.parent == Path(os.environ["XDG_DATA_HOME"], "unseen")


def test_the_module_gives_the_logits_of_the_models_probabilities(model, frame):
    pixels = np.stack([resize(unseen.read_image(path), SIDE) for path in frame.scan[:5]])
    found = model(torch.tensor(pixels) / 255).softmax(1).detach()
    np.testing.assert_allclose(found, model.probabilities(frame.scan[:5]), atol=1e-4)
