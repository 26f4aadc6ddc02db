"""Several labels, grades and numbers."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import unseen
from unseen.data.load import load_data, load_for_scoring
from unseen.data.splits import sample_of, split
from unseen.support.errors import UserError

NAN = np.nan


@pytest.fixture(scope="module")
def read(pictures):
    def table(cells, **options):
        columns = cells if isinstance(cells, dict) else {"label": cells}
        return load_data(pictures.frame(len(next(iter(columns.values()))), **columns), **options)

    return table


def assert_truth(data, outputs, truth):
    assert data.outputs == tuple(outputs)
    np.testing.assert_array_equal(data.truth, truth)


@pytest.mark.parametrize(
    "cells",
    [
        ["ards|covid", "covid", "", "ards"],
        ["covid, ards", "covid", "No Finding", "Ards"],
        ["covid; ards;", "covid", "none", "ards"],
        ["covid ards", "covid", None, "ards"],
        ["['covid', 'ards']", "['covid']", "[]", "['ards']"],
        [["covid", "ards"], ("covid",), [], {"ards"}],
        {"ards": [1, 0, 0, 1], "covid": [1.0, 1.0, 0.0, 0.0]},
        {"covid": ["x", "X", "", ""], "ards": ["x", "", "", "x"]},
        {"covid": [True, True, False, False], "ards": ["yes", "no", "no", "yes"]},
        {"covid": [1, 1, -1, -1], "ards": [1, -1, -1, 1]},
    ],
    ids=str,
)
def test_each_way_to_write_labels(read, cells):
    data = read(cells, target="labels")
    assert [name.lower() for name in data.outputs] == ["ards", "covid"]
    assert (data.truth.tolist(), data.truth.dtype) == ([[1, 1], [0, 1], [0, 0], [1, 0]], "float32")


def test_a_slip_in_a_label_s_column_does_not_hide_the_column(read):
    with pytest.raises(UserError, match="'a' holds 'maybe'"):
        read({"a": [1, "maybe", "0E+00"], "b": [0, 1, 1]}, target="labels")
    with pytest.raises(UserError, match="--label-column 'a,b'"):
        read({"a": [1, 0], "age": [50, 60], "b": [0, 1]}, target="labels")


def test_a_label_s_name_may_hold_a_weaker_separator(read):
    data = read(["mass, large|traffic light", "a|b", "a, b", "a", "b"], target="labels")
    assert data.outputs == ("a", "b", "mass, large", "traffic light")
    assert data.truth[2].tolist() == [1, 1, 0, 0]
    assert read(["traffic light", "light", "car"], target="labels").truth.sum() == 3


@pytest.mark.parametrize(
    ("cells", "options", "flag"),
    [
        (["covid, ards", "covid", ""], {}, "labels"),
        (["a|b", "c"], {}, "labels"),
        ({"a": [1, 1], "b": [0, 1]}, {"label_column": ["a", "b"]}, "labels"),
        ([0.5, 2.0, 3.25], {}, "number"),
        (["1,5", "2"], {}, "number.*labels"),
    ],
)
def test_two_readings_stop_with_both_flags(read, cells, options, flag):
    with pytest.raises(UserError, match=f"--target {flag}.*--target class"):
        read(cells, **options)
    assert read(cells, target="class", skip_bad=True, **options).target == "class"


def test_whole_numbers_and_folders_stay_classes(read, tmp_path, pictures):
    assert read([1.0, 2.0, 172.0]).classes == ("1", "172", "2")
    for name in ("tench, Tinca", "goldfish, Carassius"):
        pictures.write(tmp_path / name / "1.png")
    assert len(load_data(tmp_path).classes) == 2


def test_a_label_is_unknown_for_an_image_or_a_site(read):
    columns = {"site": list("aabb"), "x": [1, "?", 0, 1], "z": [0, 1, None, None], "w": [0] * 4}
    data = read(columns, target="labels")
    assert_truth(data, "xz", [[1, 0], [NAN, 1], [0, NAN], [1, NAN]])
    assert {"unknown_label", "unused_label"} <= {problem.kind for problem in data.problems}
    aligned = data.labels_as(["Z", "w", "other"])
    np.testing.assert_array_equal(aligned[:2], [[0, 0, NAN], [1, 0, NAN]])
    assert read(["a", ""], target="labels").labels_as(["other", "a"]).tolist() == [[0, 1], [0, 0]]


def test_filters_and_renames_act_on_each_label(read):
    cells = ["a|b", "b", "c|d", "a"]
    assert len(read(cells, target="labels", keep="label=a")) == 2
    data = read(cells, target="labels", rename={"a": "ab", "b": "ab", "d": None})
    assert_truth(data, ["ab", "c"], [[1, 0], [1, 0], [0, 1], [1, 0]])
    raw = read(cells, target="labels")
    assert (raw.labels_as(data.outputs, data.class_renames) == data.truth).all()


def test_chestx_ray14_s_table(tmp_path, pictures):
    header = (
        "Image Index,Finding Labels,Follow-up #,Patient ID,Patient Age,Patient Gender,"
        "View Position,OriginalImage[Width,Height],OriginalImagePixelSpacing[x,y],"
    )
    findings = ["Mass|Hernia", "No Finding", "Mass", "Hernia"]
    rows = [
        f"{n}.png,{y},0,{n // 2 + 7},58,M,PA,8,6,0.14{n},0.14{n}," for n, y in enumerate(findings)
    ]
    (tmp_path / "Data_Entry_2017.csv").write_text("\n".join([header, *rows]))
    pictures.fill(tmp_path, "images_001/images/0,1.png", "images_002/images/2,3.png")
    with pytest.raises(UserError, match="--target labels"):
        load_data(tmp_path / "Data_Entry_2017.csv")
    data = load_data(tmp_path, target="labels")
    assert_truth(data, ["Hernia", "Mass"], [[1, 1], [0, 0], [0, 1], [1, 0]])
    assert data.group.names == ("7", "8")


def test_chexpert_s_table(tmp_path, pictures):
    rows = ["Path,Sex,Age,Frontal/Lateral,AP/PA,No Finding,Edema,Lung Lesion,Fracture"]
    for n, marks in enumerate(["1.0,,,0.0", ",1.0,,-1.0", ",-1.0,,1.0", ",0.0,,"]):
        path = f"CheXpert-v1.0/train/patient0000{n // 2}/study{n}/view1_frontal.jpg"
        pictures.write(tmp_path / path)
        rows.append(f"{path},Female,68,Frontal,AP,{marks}")
    (table := tmp_path / "CheXpert-v1.0/train.csv").write_text("\n".join(rows))
    with pytest.raises(UserError, match="--target labels"):
        load_data(table)
    data = load_data(table, target="labels", per="patient")
    assert_truth(data, ["Edema", "Fracture"], [[0, 0], [1, NAN], [NAN, 1], [0, 0]])
    assert data.per.names == data.group.names == ("patient00000", "patient00001")
    assert load_data(**json.loads(json.dumps(data.origin))).fingerprint == data.fingerprint
    assert_truth(
        load_data(table, target="labels", label_column="Edema"), ["Edema"], data.truth[:, :1]
    )


def test_coco_files_of_two_sites(tmp_path, pictures):
    for site, names, notes in (
        ("a", ["car", "bus, red"], [(1, 0), (1, 1)]),
        ("b", ["car"], [(2, 0)]),
    ):
        pictures.fill(tmp_path, f"{site}/1,2.png")
        content = {
            "images": [{"id": n, "file_name": f"{n}.png"} for n in (1, 2)],
            "categories": [{"id": at, "name": name} for at, name in enumerate(names)],
            "annotations": [{"image_id": image, "category_id": kind} for image, kind in notes],
        }
        (tmp_path / site / "instances.json").write_text(json.dumps(content))
    data = load_data(tmp_path, target="labels")
    assert_truth(data, ["bus, red", "car"], [[1, 1], [0, 0], [NAN, 0], [NAN, 1]])


def test_labels_in_memory(pictures):
    images, marks = list(pictures.frame(12).image), np.eye(12)
    marks[0, 1] = NAN
    assert_truth(load_data(images, labels=marks, target="labels"), map(str, range(12)), marks)
    frame = pd.DataFrame(marks[:, :2], columns=["a", "b"])
    assert_truth(load_data(images, labels=frame, target="labels"), "ab", marks[:, :2])
    pairs = list(zip(images, marks, strict=True))
    np.testing.assert_array_equal(load_data(pairs, target="labels").truth, marks)


@pytest.mark.parametrize(
    ("cells", "options", "order"),
    [
        (["10", "2", "2.0", "-1"], {"target": "grade"}, ["-1", "2", "10"]),
        (["stage 10", "stage 2", "Stage 2", "stage 1"], {"target": "grade"}, None),
        (["1E+01", "2", "2", "1.5"], {"target": "GRADE"}, ["1.5", "2", "1E+01"]),
        (["severe", "mild", "Mild", "none"], {"grades": "none,mild,severe"}, None),
    ],
)
def test_grades_are_in_their_order(read, cells, options, order):
    data = read(cells, **options)
    assert (data.target, data.truth.tolist()) == ("grade", [2, 1, 1, 0])
    assert data.classes == data.outputs == tuple(order or data.outputs)


def test_a_site_need_not_have_every_grade_but_has_no_others(pictures, read):
    frame = pictures.frame(3, label=["high", "low", "hihg"])
    with pytest.raises(UserError, match="--grades none,mild,severe"):
        load_data(frame, target="grade")
    with pytest.raises(UserError, match="'hihg' is not among the grades"):
        load_data(frame, grades=["low", "mid", "high"])
    data = load_for_scoring(frame, grades=["low", "mid", "high"], skip_bad=True)
    assert_truth(data, ["low", "mid", "high"], [2, 0])
    assert data.fingerprint != load_data(frame[:2], grades=["high", "mid", "low"]).fingerprint


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,5", "−2,25", "1,234", "3"], [1.5, -2.25, 1.234, 3]),
        (["1.234,5", "2.000", "1 000"], [1234.5, 2000, 1000]),
        (["1,234.5", "2,000", "1'000"], [1234.5, 2000, 1000]),
        (["1.125", "2", "1e-3", "007"], [1.125, 2, 0.001, 7]),
        (["12.5", "12,5"], [12.5, 12.5]),
    ],
)
def test_numbers_as_people_write_them(read, cells, numbers):
    data = read({"Count": cells}, target="number")
    assert_truth(data, ["Count"], numbers)
    assert data.truth.dtype == "float64"


@pytest.mark.parametrize(("cell", "with_point"), [("1,234", 1234), ("1.234", 1.234)])
def test_a_number_with_two_readings_needs_a_flag(root, pictures, cell, with_point):
    rows = [("path", "label"), ("north/cat/0.png", cell), ("north/cat/1.png", "172")]
    table = pictures.table(root / "a.csv", rows, delimiter=";")
    with pytest.raises(UserError, match=r"row 2.*--decimal-mark \..*--decimal-mark ,"):
        load_data(table, target="number")
    assert load_data(table, target="number", decimal_mark=".").truth[0] == with_point


def test_what_is_no_number_is_a_bad_row(read):
    cells = ["1", "<5", "inf", "1e999", "1.2.3", ""]
    with pytest.raises(UserError, match=r"(?s)5 of 6.*'<5' is not a number"):
        read(cells, target="number")
    assert read(cells, target="number", skip_bad=True).truth.tolist() == [1]


@settings(max_examples=12)
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=12))
def test_numbers_in_memory_come_back_exactly_and_in_ordered_bins(read, numbers):
    data = read(numbers, target="number")
    assert data.truth.tolist() == numbers
    assert (np.diff(data.label.codes[np.argsort(numbers)]) >= 0).all()
    assert len(set(data.label.codes)) == len(data.classes) <= 5


def test_floats_are_never_ambiguous(pictures, read):
    assert read([1.234, 172.0], target="number").truth.tolist() == [1.234, 172]
    images = list(pictures.frame(2).image)
    assert load_data(images, labels=np.array([1.234, 172]), target="number").truth[0] == 1.234


@pytest.mark.parametrize("target", ["number", "labels"])
def test_the_held_out_site_s_values_do_not_choose_the_sources_images(read, target):
    def sources(seed):
        values = [*np.random.default_rng(9).integers(1, 30, 60)]
        values += [*np.random.default_rng(seed).integers(1, 3 + 40 * seed, 90)]
        if target == "labels":
            values = [
                [name for name, bit in zip("abcde", f"{v % 32:05b}", strict=True) if int(bit)]
                for v in values
            ]
        data = read({"label": values, "site": ["a", "b"] * 30 + ["c"] * 90}, target=target)
        parts = split(data, ["c"], "stratified", 0)
        strata = data.label.text(parts.sources).tolist()
        return strata, parts.validation.tolist(), sample_of(data, 10)[:60].tolist()

    (bins, *chosen), (other_bins, *others) = sources(0), sources(1)
    assert bins != other_bins and chosen == others


def test_the_fingerprint_and_subsets_follow_the_truth(read):
    data = read([1.5, 2.5, 3.5, 4.5, 5.5, 6.5], target="number")
    assert data.fingerprint != read([1.5, 2.5, 3.5, 4.5, 5.5, 6.6], target="number").fingerprint
    assert data.subset([4, 0]).truth.tolist() == [5.5, 1.5]
    assert data.subset([4, 0]).fingerprint == data.fingerprint_of([4, 0])


def test_inspect_shows_each_kind(pictures, root, command):
    frame = pictures.frame(4, site=list("aabb"), label=["x|z", "x", "", "z"], age=[1, 3, 5, 9])
    found = unseen.inspect(frame, target="labels")
    assert found.domains == {"a": {"x": 2, "z": 1}, "b": {"z": 1, "(no label)": 1}}
    assert "Labels: 2." in str(found)
    lines = str(unseen.inspect(frame, target="number", label_column="age")).splitlines()
    assert ["b", "5", "6", "7", "8", "9", "2"] in [line.split() for line in lines]
    assert "--target labels" in unseen.inspect(frame).refusal
    assert command("inspect", root, "--grades", "dog,cat", "--json")["outputs"] == ["dog", "cat"]
