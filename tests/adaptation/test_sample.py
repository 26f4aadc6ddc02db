import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from browser import PHONE, chromium, cut_off, visit  # noqa: F401
from PIL import Image
from site_toys import new_site, saved
from toys import toy_arrays

import unseen
from unseen.model.folder import open_model
from unseen.support.errors import UserError
from unseen.support.files import write_csv


def rows_of(table):
    with table.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    """A folder, and the true label of each of its files."""
    images, labels = new_site(12)
    folder = tmp_path_factory.mktemp("site") / "scans, new"
    return folder, dict(zip(saved(folder, images), labels, strict=True))


def patients_table(path, truth):
    """Three images for each patient."""
    write_csv(path, [("path", "patient"), *((file, n // 3) for n, file in enumerate(truth))])
    return path


def test_it_writes_empty_labels_and_says_what_they_can_prove(first, scans, command, tmp_path):
    status, printed = command("sample", first, scans[0], "--count", 30, "--out", tmp_path)
    header, *rows = rows_of(tmp_path / "labels.csv")
    assert status == 0 and header == ["path", "label"] and {row[1] for row in rows} == {""}
    assert len({row[0] for row in rows} & set(scans[1])) == 30
    assert "30 (all) 86%" in " ".join(printed.out.split())
    status, printed = command("evaluate", first, tmp_path / "labels.csv")
    assert status == 2 and "label" in printed.err


def test_the_seed_decides_the_draw_and_every_image_has_its_chance(first, scans, tmp_path):
    model, files = open_model(first), list(scans[1])[:6]

    def drawn(seed):
        return unseen.sample(model, files, count=2, out=tmp_path, seed=seed).paths

    counts = np.unique([drawn(seed) for seed in range(30)], return_counts=True)[1]
    assert drawn(0) == drawn(0) and len(counts) == 6 and 4 <= counts.min() <= counts.max() <= 16


def test_one_image_is_drawn_for_each_patient_also_when_more_are_added(first, scans, tmp_path):
    table, order = patients_table(tmp_path / "visits.csv", scans[1]), list(scans[1])
    one = unseen.sample(first, table, count=8, out=tmp_path / "one")
    write_csv(tmp_path / "done.csv", [("path", "label"), *((p, scans[1][p]) for p in one.paths)])
    more = unseen.sample(
        first, table, count=50, out=tmp_path / "two", add_to=tmp_path / "done.csv", seed=1
    )
    assert sorted(order.index(path) // 3 for path in one.paths + more.paths) == list(range(12))
    assert [bool(label) for _, label in rows_of(more.labels)[1:]] == [True] * 8 + [False] * 4

    adapted = unseen.adapt(first, tmp_path / "done.csv", out=tmp_path / "adapted")
    fresh = unseen.sample(adapted, table, count=50, out=tmp_path / "three", seed=2)
    assert sorted(order.index(path) // 3 for path in one.paths + fresh.paths) == list(range(12))


def test_copies_broken_files_and_training_images_are_passed_over(first, tmp_path):
    trained_on, new = toy_arrays(per_class=16)[0][:3], new_site(1)[0]
    paths = saved(tmp_path / "scans", [*new, *trained_on, new[0]])
    (tmp_path / "scans/broken.png").write_bytes(b"no image")
    for _ in range(2):  # The second draw does not take the first one's pictures for scans.
        drawn = unseen.sample(first, tmp_path / "scans", count=9, out=tmp_path / "scans/out").paths
        assert len(drawn) == 3 and set(paths[1:3]) <= set(drawn) <= {*paths[:3], paths[6]}
    with pytest.raises(UserError, match="no image left"):
        unseen.sample(first, paths[3:6], count=2, out=tmp_path / "none")


def test_labels_that_were_filled_in_are_never_overwritten(first, scans, tmp_path):
    drawn = unseen.sample(first, scans[0], count=3, out=tmp_path)
    write_csv(drawn.labels, [("path", "label"), (drawn.paths[0], "c1")])
    with pytest.raises(UserError, match="would be lost"):
        unseen.sample(first, scans[0], count=4, out=tmp_path)
    assert rows_of(drawn.labels)[1] == [drawn.paths[0], "c1"]


def test_labels_from_the_page_go_to_evaluate_and_adapt(first, scans, visit, command, tmp_path):
    folder, truth = scans
    drawn = unseen.sample(first, folder, count=20, out=tmp_path / "made")
    page = visit(shutil.move(drawn.folder, tmp_path / "moved") / "index.html")
    keys = {"c0": "1", "c1": "2", "c2": "3"}
    for key in ("s", "2", "u"):
        page.keyboard.press(key)
    for number, path in enumerate(drawn.paths[1:]):
        if number == 7:
            page.reload()
            assert page.inner_text("#status") == "7 labelled, 1 skipped, 12 to go"
            shown = Image.open(tmp_path / "moved" / page.get_attribute("img", "src"))
            assert np.abs(np.array(shown, int) - np.array(Image.open(path))).mean() < 5
        page.keyboard.press(keys[truth[path]])
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(table := tmp_path / "downloads/labels.csv")
    assert rows_of(table)[1:] == [[drawn.paths[0], ""], *([p, truth[p]] for p in drawn.paths[1:])]

    status, printed = command("evaluate", first, table, "--require", "accuracy=0.9", "--json")
    found = json.loads(printed.out)
    assert (status, found["decision"], found["images"], found["skipped"]) == (3, "fail", 19, 1)
    assert command("adapt", first, table, "--out", tmp_path / "adapted")[0] == 0
    rest = [path for path in truth if path not in drawn.paths]
    answers = open_model(tmp_path / "adapted").predict(rest)
    assert np.mean(np.array(answers) == [truth[path] for path in rest]) > 0.9


def test_the_page_shows_dicom_and_keeps_names_as_text(first, visit, tmp_path):
    pydicom = pytest.importorskip("pydicom")
    scan = pydicom.Dataset()
    scan.SOPClassUID = pydicom.uid.CTImageStorage
    scan.set_pixel_data(np.arange(2400, dtype=np.uint16).reshape(40, 60), "MONOCHROME2", 12)
    scan.save_as(file := tmp_path / "scan.dcm", enforce_file_format=True)
    model, names = open_model(first), ["</script><b>x", 'a, "b"', "größer"]
    model = replace(model, about=model.about.model_copy(update={"classes": names}))
    page = visit(unseen.sample(model, file, count=1, out=tmp_path / "out").page, PHONE)
    page.wait_for_function("() => document.querySelector('img').naturalWidth === 60")
    assert page.locator("#classes bdi").all_inner_texts() == names and not cut_off(page)
    page.keyboard.press("2")
    with page.expect_download() as download:
        page.click("#save")
    assert rows_of(download.value.path())[1] == [str(file), names[1]]
