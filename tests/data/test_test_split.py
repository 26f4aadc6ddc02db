"""A test folder or split never trains or validates a model."""

import shutil

import pandas as pd
import pytest

from unseen.data.load import load_data, load_for_scoring, load_labelled
from unseen.support.errors import UserError


def folders_of(data, root):
    return {path.removeprefix(f"{root}/").split("/")[0] for path in data.paths}


@pytest.mark.parametrize(
    ("training", "test"),
    [
        ("train,val/cat,dog/1,2.png", "test/cat,dog/1.png"),
        ("a,b/Training/cat,dog/1.png", "a,b/Testing/cat,dog/1.png"),
        ("cat,dog/train/1,2.png", "cat,dog/test/1.png"),
        ("a,b/cat,dog/1.png", "test/cat,dog/1.png"),
        ("a,b/cat,dog/1.png", "test/a,b/cat,dog/1.png"),
        ("cat,dog/1,2.png", "test/cat,dog/1.png"),
        ("oslo_train/cat,dog/1.png", "oslo_test/cat,dog/1.png"),
        ("train/cat,dog/1.png", "External Test Set,hold-out,test_bergen/cat,dog/1.png"),
        ("test_data/train/cat,dog/1.png", "test_data/test/cat,dog/1.png"),
        ("train/bus,train/1.png", "test/bus,train/1.png"),
    ],
)
def test_a_test_folder_is_set_aside(tmp_path, pictures, training, test):
    trained, tested = pictures.fill(tmp_path / "d", training), pictures.fill(tmp_path / "d", test)
    classes = {"bus", "train"} if "bus" in training else {"cat", "dog"}
    rows = [(f, next(n for n in f.parts[::-1] if n in classes)) for f in trained + tested]
    table = pictures.table(tmp_path / "all.csv", [("path", "label"), *rows])
    for source in (tmp_path / "d", table):
        data = load_data(source)
        assert set(data.paths) == set(map(str, trained))
        assert set(data.test.paths) == set(map(str, tested)) == set(load_for_scoring(source).paths)
        assert set(data.classes) == set(data.test.classes) == classes
        assert load_labelled(source).paths == data.paths
        whole = load_data(source, use_test=True)
        assert (len(whole), whole.test) == (len(rows), None)


@pytest.mark.parametrize(
    "layout", ["control,test/1,2.png", "a,b/control,test/1.png", "test_rig,line/cat,dog/1.png"]
)
def test_a_class_or_a_site_may_have_test_in_its_name(tmp_path, pictures, layout):
    pictures.fill(tmp_path, layout)
    assert len(load_data(tmp_path)) == 4


def test_whoever_gives_only_the_test_split_gets_it(tmp_path, pictures):
    pictures.fill(tmp_path, "train,test/cat,dog/1.png")
    for data in (load_data(tmp_path / "test"), load_data(tmp_path, keep="split=test")):
        assert (folders_of(data, tmp_path), data.test) == ({"test"}, None)


def test_splits_given_as_paths_tables_archives_and_lists(tmp_path, pictures):
    files = pictures.fill(tmp_path, "images/0,1,2,3,4,5.png")
    rows = [(f"images/{file.name}", "xy"[at % 2]) for at, file in enumerate(files)]
    tables = [
        pictures.table(tmp_path / f"{name}_labels.csv", [("path", "label"), *part])
        for name, part in (("train", rows[:4]), ("test", rows[4:]))
    ]
    for source in (tmp_path, tables):
        assert load_data(source).test.paths == tuple(map(str, files[4:]))
    tables[0].unlink()
    tables[1].unlink()
    pictures.table(tmp_path / "blood_test.csv", [("path", "label"), *rows])
    (tmp_path / "test_list.txt").write_text("4.png\n5.png\n")
    for source in (tmp_path, tmp_path / "blood_test.csv"):
        assert load_data(source).test.paths == tuple(map(str, files[4:]))

    pictures.fill(tmp_path / "d", "train,test/cat,dog/1.png")
    assert len(load_data([tmp_path / "d/train", tmp_path / "d/test"]).test) == 2
    shutil.make_archive(tmp_path / "d/test", "zip", tmp_path / "d/test")
    shutil.rmtree(tmp_path / "d/test")
    assert len(load_data(tmp_path / "d").test) == 2


def test_a_test_list_that_only_repeats_the_others_is_no_split(root, pictures):
    lines = [f"{path} {int(label == 'dog')}" for path, label, _ in pictures.rows[:6]]
    for name, part in (("train", lines[:4]), ("crossval", lines[4:]), ("test", lines)):
        (root / f"lists/north_{name}_kfold.txt").parent.mkdir(exist_ok=True)
        (root / f"lists/north_{name}_kfold.txt").write_text("\n".join(part))
    data = load_data(root / "lists", image_root=root)
    assert (len(data), data.test) == (6, None)


@pytest.mark.parametrize(
    ("title", "cells", "flags"),
    [
        ("split", ["train", "val", "test"], {}),
        ("Usage", ["Training", "Training", "PublicTest"], {}),
        ("kind", ["TRAIN", "train", "Test"], {}),
        ("set", ["", "", "held out"], {}),
        ("is_test", [False, False, True], {}),
        ("is_training_image", [1, 1, 0], {}),
        ("fold", [0, 1, 2], {"test_split": "fold=2"}),
        ("split", ["test", "a", "b"], {"test_split": {"split": "b"}}),
    ],
)
def test_a_column_marks_the_test_rows(pictures, title, cells, flags):
    frame = pictures.frame(6, label=list("xy") * 3, **{title: cells * 2})
    data = load_data(frame, **flags)
    assert (len(data), data.test.paths) == (4, ("image 2", "image 5"))


@pytest.mark.parametrize(
    "columns",
    [{"split": [0, 1] * 2}, {"a": ["train", "test"] * 2, "b": ["test", "train"] * 2}],
)
def test_an_unclear_split_stops_training_with_both_flags(pictures, columns):
    frame = pictures.frame(4, label=list("xxyy"), **columns)
    with pytest.raises(UserError, match=r"--test-split.*--use-test"):
        load_data(frame)
    assert len(load_data(frame, use_test=True)) == len(load_for_scoring(frame)) == 4


def test_the_table_outranks_the_folders(tmp_path, pictures):
    files = pictures.fill(tmp_path, "train,test/1,2.png")
    frame = pd.DataFrame({"path": files, "label": list("xyxy")})
    data = load_data(frame.assign(split=["test", "train", "train", "train"]))
    assert data.test.paths == (str(files[0]),)
    frame.to_csv(tmp_path / "train.csv")
    assert len(load_data(tmp_path / "train.csv")) == 4


def test_a_copy_of_a_test_image_does_not_train(tmp_path, pictures):
    pictures.fill(tmp_path, "train,test/cat,dog/1,2.png")
    shutil.copy(tmp_path / "test/cat/1.png", tmp_path / "train/cat/again.png")
    data = load_data(tmp_path)
    assert (len(data), len(data.test)) == (4, 4)
    assert not {*data.digests} & {*data.test.digests}
    shutil.copytree(tmp_path / "train", tmp_path / "test", dirs_exist_ok=True)
    with pytest.raises(UserError, match="--use-test"):
        load_data(tmp_path)


def test_test_rows_without_labels_and_patients_on_both_sides_are_reported(pictures):
    split = ["train"] * 4 + ["test"] * 2
    data = load_data(pictures.frame(6, label=[*"xyxy", "", ""], split=split))
    assert (len(data), data.test, data.problems[0].kind) == (4, None, "unlabelled")
    data = load_data(pictures.frame(6, label=list("xy") * 3, split=split, patient=list("aabbac")))
    assert [p.path for p in data.problems if p.kind == "group_in_test"] == ["a"]


def test_a_domain_in_the_test_split_is_held_out_only_on_request(tmp_path, pictures):
    pictures.fill(tmp_path, "a,b,test/cat,dog/1.png")
    with pytest.raises(UserError, match="--use-test"):
        load_data(tmp_path).domain_index("test")
    assert load_data(tmp_path, use_test=True).domain_index("test") == 2
