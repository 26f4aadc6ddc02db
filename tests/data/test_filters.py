import json

import pandas as pd
import pytest

from unseen.data.load import load_data
from unseen.data.names import match_classes, near_matches
from unseen.support.errors import UserError


@pytest.fixture
def read(root, pictures):
    def table(changes=None, **options):
        frame = pd.DataFrame(pictures.rows, columns=["path", "label", "site"])
        frame = frame.assign(view=["PA", "AP", "left, lateral"] * 4, **(changes or {}))
        frame.dropna(axis=1).to_csv(root / "a.csv", index=False)
        return load_data(root / "a.csv", **options)

    return table


@pytest.mark.parametrize(
    ("options", "count"),
    [
        ({"keep": "view=pa,AP"}, 8),
        ({"keep": ["View=PA", "View=AP", "site=north"]}, 4),
        ({"drop": "view=left, lateral"}, 8),
        ({"keep": {"view": ["PA", "AP"]}, "drop": {"class": "cat"}}, 4),
        ({"keep": "label=puss", "rename": {"cat": "puss"}}, 6),
        ({"rename": {"cat": None}}, 6),
        ({"rename": {"domains": {"north": "north", "*": None}}}, 6),
    ],
)
def test_filters_leave_out_rows_and_count_them(read, options, count):
    data = read(**options)
    assert len(data) == count == 12 - sum(problem.left_out for problem in data.problems)
    assert load_data(**json.loads(json.dumps(data.origin))).fingerprint == data.fingerprint


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": "site=nort"}, "Did you mean 'north'"),
        ({"keep": "veiw=PA"}, "Did you mean 'view'"),
        ({"keep": "age>=50"}, "COLUMN=A,B"),
        ({"drop": "site=north,süd"}, "No image is left"),
        ({"rename": {"sites": {"a": "b"}}}, "classes, domains"),
    ],
)
def test_faulty_filters_are_named(read, options, message):
    with pytest.raises(UserError, match=message):
        read(**options)


def test_a_dropped_row_need_not_be_sound(read, root):
    (root / "north/cat/0.png").unlink()
    assert len(read(drop="view=PA")) == 8


def test_new_names_for_domains_and_for_all_other_classes(read):
    labels = ["mel", "nv", "bkl", "malignant"] * 3
    data = read({"label": labels}, rename={"mel": "malignant", "*": "benign", "North": "Oslo"})
    assert (data.classes, data.counts().sum(0).tolist()) == (("benign", "malignant"), [6, 6])
    assert data.domains == data.column("site").names == ("Oslo", "süd")


def test_spreadsheet_errors_are_never_names(read):
    errors = {"label": ["#N/A", *["cat", "dog"] * 5, "cat"], "id": ["#REF!", "#REF!", "p"] * 4}
    with pytest.raises(UserError, match=r"row 2.*#N/A"):
        read(errors)
    data = read(errors, skip_bad=True, group_column="id", rename={"cat": "cat", "*": "other"})
    assert (len(data), data.classes, len(data.group.names)) == (11, ("cat", "other"), 8)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"label": None, "y": [0, 256] * 6, "diagnosis": list("aab") * 4}, "'y', 'diagnosis'"),
        ({"label": None, "x": 0, "y": [0, 256] * 6, "tumor": 1}, "coordinate"),
        ({"label": None, "Spacing[x": 1, "y]": [1, 2] * 6}, "no column with a usual name"),
        ({"label": None, "spacing_x": 1, "y": [1, 2] * 6}, "coordinate"),
        ({"site": None, "location": ["arm", "leg"] * 6, "institution": "A"}, "--domain-column"),
    ],
)
def test_a_vague_name_does_not_beat_a_clear_one(read, changes, message):
    with pytest.raises(UserError, match=message):
        read(changes)


@pytest.mark.parametrize("mark", ["Unlabeled", "not labelled", "?", "TODO"])
def test_a_label_that_says_there_is_none_is_no_class(read, mark):
    changes = {"label": ["cat", "dog", mark] * 4}
    for rename, classes in ({}, ("cat", "dog")), ({"cat": "cat", "*": "x"}, ("cat", "x")):
        data = read(changes, rename=rename)
        assert (len(data), data.classes) == (8, classes)
        assert [(p.kind, p.left_out) for p in data.problems if p.left_out] == [("unlabelled", 4)]
    assert read(changes, rename={mark: "other"}).classes == ("cat", "dog", "other")


def test_a_number_is_one_name_with_or_without_zeros(read):
    assert read({"label": ["08", "10"] * 3 + ["8", "10.0"] * 3}).counts().tolist() == [[3, 3]] * 2
    assert match_classes(["08", "09", "10"], ["10", "8", "11"]) == [2, 0, None]


def test_a_model_s_renames_serve_old_names_and_new_ones(read):
    renames = read(rename={"cat": "puss", "north": "oslo"}).class_renames
    assert renames == {"cat": "puss"}
    assert match_classes(["dog", "puss"], ["Cat", "dog", "puss"], renames) == [1, 0, 1]
    shifted = {"1": "0", "2": "1"}
    assert match_classes(["0", "1"], ["1", "2"], shifted) == match_classes(
        ["0", "1"], ["0", "1"], shifted
    )


def test_names_that_nearly_match_are_reported(read):
    data = read({"site": ["Oslo."] * 2 + ["Oslo"] * 10})
    assert [p.path for p in data.problems if p.kind == "similar_names"] == ["Oslo."]
    common = dict.fromkeys(["Malmö", "St Olav", "benign", "dog", "horse", "house"], 50)
    slips = {"Malmo": "Malmö", "St. Olav": "St Olav", "bengin": "benign", "dogs": "dog"}
    slips["\uff44\uff4f\uff47"] = "dog"  # in full-width letters
    distinct = ["A+", "A-", "1", "-1", "1.1", "11", "site a", "site b", "cam1", "cam2", "C", "C++"]
    assert dict(near_matches(common | dict.fromkeys([*slips, *distinct], 3))) == slips
