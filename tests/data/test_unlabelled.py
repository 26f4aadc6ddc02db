"""`predict` and its like take what `train` takes."""

import pandas as pd
import pytest

from unseen.data.load import load_data, load_labelled
from unseen.data.spelling import without_machine_paths
from unseen.data.unlabelled import images_in
from unseen.support.errors import UserError
from unseen.support.outputs import adopt


@pytest.fixture
def frame(pictures):
    frame = pd.DataFrame(pictures.rows, columns=["path", "label", "site"])
    return frame.assign(n=[0, 1, 2] * 4, view=["PA", "AP"] * 6)


@pytest.mark.parametrize(
    ("source", "flags"),
    [
        (".", {}),
        (".", {"keep": "class=cat", "drop": "domain=north"}),
        (".", {"keep": "view=PA"}),
        (".", {"levels": "room/class", "keep": "room=north"}),
        (".", {"keep": "class=puss", "rename": {"cat": "puss"}}),
        ("a.csv", {"drop": "view=AP", "label_column": "label", "domain_column": "site"}),
        ("a.csv", {"path_template": "{site}/{label}/{n}.png", "keep": "n=1"}),
        ("../list.txt", {"image_root": "."}),
    ],
    ids=str,
)
def test_the_same_inputs_and_flags_give_the_same_images(root, frame, monkeypatch, source, flags):
    monkeypatch.chdir(root)
    frame.to_csv("a.csv", index=False)
    lines = frame.path + " " + (frame.label == "dog").astype(int).astype(str)
    (root.parent / "list.txt").write_text("\n".join(lines), "utf-8")
    listed = {str(root / path) for path in images_in(source, **flags).paths}
    assert listed == set(load_data(source, **flags).paths)


def test_flags_about_labels_do_not_stop_images_that_have_none(root, frame):
    flags = {"label_column": "dx", "domain_column": "site", "rename": {"cat": None}}
    assert len(images_in(root / "north/cat", target="number", **flags).paths) == 3
    unclear = frame.assign(category="x", camera="y")
    assert len(images_in(unclear, image_root=root).paths) == 12
    with pytest.raises(UserError, match="no column 'patient'"):
        images_in(root, per="patient")


def test_a_table_keeps_its_order_and_columns_beside_a_folder(root, frame, pictures):
    frame[["path"]].assign(visit="007")[1::-1].to_csv(root / "a.csv", index=False)
    (root / "b.txt").write_text("north/dog/2.png\n")
    (root / "süd/dog/scan.nii").touch()
    found = images_in([root / "a.csv", root / "b.txt", root / "süd/dog"])
    assert found.columns["visit"] == ["007", "007", "", "", "", ""]
    for row, name in ((0, "north/cat/1.png"), (2, "north/dog/2.png")):
        assert found.read(row).tobytes() == pictures.pixels(name).tobytes()
    assert [problem.path for problem in found.problems] == [str(root / "süd/dog/scan.nii")]


def test_masks_are_left_out_and_a_test_folder_is_not(tmp_path, pictures):
    wanted = pictures.fill(tmp_path, "train,test/cat,dog/1.png")
    pictures.fill(tmp_path, "train/cat,dog/1_mask.png")
    assert set(images_in(tmp_path).paths) == set(map(str, wanted))


def test_a_command_s_outputs_are_not_read_back(root, frame, pictures):
    frame.assign(label="cat").to_csv(root / "predictions.csv")
    adopt([root / "predictions.csv", *pictures.fill(root, "north/heatmaps/0,1.png")])
    data = load_data(root)
    assert pictures.are_in(data) and not data.problems
    assert len(images_in(root).paths) == 12


def test_a_site_may_leave_labels_empty(pictures):
    data = load_labelled(pictures.frame(3, label=["x", "", "x"]))
    assert (len(data), data.problems[0].kind, data.problems[0].left_out) == (2, "no_label", 1)


def test_reports_get_no_folder_of_this_machine(root, frame, pictures):
    pictures.write(root / "north/cat/copy.png", "north/cat/0.png")
    pictures.write(root / "stray.png")
    table = root.parent / "tables/a.csv"
    table.parent.mkdir()
    pd.concat([frame, frame[:1].assign(path="gone.png")]).to_csv(table)
    for data in (load_data(root), load_data(table, image_root=root, skip_bad=True)):
        shown = without_machine_paths(data)
        assert shown.paths[0] == "north/cat/0.png"
        assert shown.problems and root.parent.name not in repr((shown.paths, shown.problems))
