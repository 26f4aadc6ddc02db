"""Folders as public data sets and labelling tools lay them out."""

import gzip
import json
import shutil
import zipfile
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import unseen
from unseen.data.load import load_data
from unseen.data.readers import image_files
from unseen.data.unlabelled import images_in
from unseen.support.errors import UserError

HEADER = ("path", "label", "site")


def left_out(data):
    counts = Counter()
    for problem in data.problems:
        counts[problem.kind] += problem.left_out
    return +counts


@pytest.mark.parametrize(
    ("wanted", "others", "kind"),
    [
        ("cat,dog/images/1,2.png", "cat,dog/masks/1,2.png", "masks"),
        ("cat,dog/images/1,2.png", "cat,dog/depth/1,2.png", "masks"),
        ("cat,dog/1,2.png", "cat,dog/1_mask,2_mask,2_mask_1.png", "masks"),
        ("images/cat,dog/1,2.png", "segmentations/cat,dog/1,2.png", "masks"),
        ("a,b/train,test/cat,dog/1.png", "a,b/ground_truth/dog/1_mask.png", "masks"),
        ("train/cat,dog/1,2.png", "test/unknown/1,2.png", "unlabelled"),
        ("train/cat,dog/images/1,2.png", "val,test/images/1,2,3.png", "unlabelled"),
        ("a,b/cat,dog/1,2.png", "a/Unlabeled/1.png", "unlabelled"),
        ("cat,dog/1,2.png", "test/1,2.png", "unlabelled"),
        ("imgs/train/cat,dog/1.png", "imgs/test/1,2,3,4,5.png", "stray"),
        ("seg_train/seg_train/cat,dog/1.png", "seg_pred/seg_pred/1,2,3.png", "stray"),
        ("Train_Images,test1/cat,dog/1.png", ".old/cat/1.png", "hidden"),
    ],
)
def test_masks_and_unlabelled_images_are_never_classes(tmp_path, pictures, wanted, others, kind):
    used, unused = pictures.fill(tmp_path, wanted), pictures.fill(tmp_path, others)
    data = load_data(tmp_path, use_test=True)
    assert sorted(data.paths) == sorted(map(str, used))
    assert (data.classes, len(data.domains)) == (("cat", "dog"), 1 + wanted.startswith("a,b"))
    assert left_out(data) == {kind: len(unused)}


@pytest.mark.parametrize(
    "classes", ["mask,no_mask", "gloves,masks", "bottle,label", "empty,full", "dog,unknown"]
)
def test_such_names_can_be_classes(tmp_path, pictures, classes):
    pictures.fill(tmp_path, f"a,b/{classes}/1,2,3.png")
    assert load_data(tmp_path).classes == tuple(classes.split(","))


def test_masks_with_no_folder_of_images_beside_them_are_known_by_their_pixels(tmp_path, pictures):
    for file in pictures.fill(tmp_path, "Trout/Trout/1,2.png", "Bass/Bass/1,2.png"):
        mask = file.parent.with_name(f"{file.parent.name} GT") / file.name
        mask.parent.mkdir(exist_ok=True)
        Image.fromarray(np.eye(8, dtype=bool)).save(mask)
    data = load_data(tmp_path)
    assert (data.classes, left_out(data)) == (("Bass", "Trout"), {"masks": 4})


def test_a_split_that_repeats_the_others_is_read_once(tmp_path, pictures):
    pictures.tree(tmp_path, "{domain}/{split}/{label}/{file}")
    for split in tmp_path.glob("*/[tv][ra]*"):
        shutil.copytree(split, split.with_name("full"), dirs_exist_ok=True)
    data = load_data(tmp_path, use_test=True)
    assert pictures.are_in(data)
    assert left_out(data) == {"repeated": 8}


def test_splits_in_the_names_of_sites(tmp_path, pictures):
    pictures.tree(tmp_path, "{domain}_{split}/{label}/{file}")
    assert pictures.are_in(load_data(tmp_path, use_test=True))


def test_a_class_may_begin_with_a_dot_and_a_digit(tmp_path, pictures):
    pictures.fill(tmp_path, ".22 cal,9mm/1.png")
    assert load_data(tmp_path).classes == (".22 cal", "9mm")


@pytest.mark.parametrize("inside", [True, False])
@pytest.mark.parametrize("sites", [["süd"], ["north", "süd"]])
def test_a_site_may_still_be_in_its_archive(root, pictures, sites, inside):
    for site in sites:
        shutil.make_archive(root / site, "zip", *((root, site) if inside else (root / site, ".")))
        shutil.rmtree(root / site)
    data = load_data(root)
    assert pictures.are_in(data) and not data.problems


def test_a_copy_in_an_archive_is_not_a_site(root, pictures):
    shutil.move(shutil.make_archive(root.parent / "download", "zip", root), root)
    data = load_data(root)
    assert pictures.are_in(data) and left_out(data) == {"unread_archive": 1}


def test_a_path_for_each_site(root, pictures, command):
    archive = shutil.make_archive(root.parent / "süd", "gztar", root / "süd")
    data = load_data([root / "north", archive])
    assert pictures.are_in(data)
    assert load_data(**data.origin).fingerprint == data.fingerprint
    assert list(command("inspect", root / "north", archive, "--json")["domains"]) == [
        "north",
        "süd",
    ]


def test_groups_from_a_folder_level(tmp_path, pictures):
    pictures.fill(tmp_path, "ill/p1,p2/1,2.png", "well/p3,p4/1,2.png")
    with pytest.raises(UserError, match="--levels class/group"):
        load_data(tmp_path)
    data = load_data(tmp_path, levels="class/group")
    assert (data.classes, data.group.codes.tolist()) == (("ill", "well"), [0, 0, 1, 1, 2, 2, 3, 3])


def test_folders_below_the_class_are_offered_as_groups(tmp_path, pictures):
    pictures.fill(tmp_path, "a/ill,well/p1,p2/series/1,2.png", "b/ill,well/p3/1,2.png")
    (advice,) = load_data(tmp_path).problems
    assert "--group-column subfolder" in advice.message
    assert load_data(tmp_path, group_column="subfolder").group.names == ("p1", "p2", "p3")


@pytest.fixture
def flat(tmp_path, pictures):
    """Images in a folder for each site, and the rows that label them."""
    pictures.tree(tmp_path, "{domain}/img_{file}")
    return [(f"{d}/img_{n:02}.png", label, d) for n, (_, label, d) in enumerate(pictures.rows)]


def test_coco_camera_traps(tmp_path, pictures, flat):
    content = {
        "images": [{"id": f"i{p}", "file_name": p, "location": site} for p, _, site in flat],
        "categories": [{"id": 7, "name": "cat"}, {"id": 0, "name": "dog"}],
        "annotations": [{"image_id": f"i{p}", "category_id": 7 * (y == "cat")} for p, y, _ in flat],
    }
    content["annotations"] *= 2  # two boxes in each image
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes/traps.json").write_text(json.dumps(content))
    assert pictures.are_in(load_data(tmp_path))
    assert pictures.are_in(load_data(tmp_path / "notes/traps.json"))


def test_a_table_in_each_site_s_folder(tmp_path, pictures, flat):
    for site in ("north", "süd"):
        rows = [(path.split("/")[1], label) for path, label, own in flat if own == site]
        pictures.table(tmp_path / site / "labels.csv", [HEADER[:2], *rows])
    data = load_data(tmp_path)
    assert pictures.are_in(data) and not data.problems


def test_two_readings_are_shown_with_their_flags(tmp_path, pictures, flat):
    pictures.table(tmp_path / "labels.csv", [row[:2] for row in (HEADER, *flat)])
    with pytest.raises(UserError, match=r"(?s)from folders.*north, süd.*from tables.*cat, dog"):
        load_data(tmp_path)
    assert load_data(tmp_path, labels_from="folders").classes == ("north", "süd")
    assert pictures.are_in(load_data(tmp_path, labels_from="tables", levels="domain"))


def test_a_table_that_agrees_with_the_folders_adds_its_columns(root, pictures):
    before = load_data(root).fingerprint
    rows = [(*HEADER, "age"), *((*row, 50) for row in pictures.rows)]
    pictures.table(root / "index.csv", rows)
    data = load_data(root)
    assert (data.fingerprint, data.column("age").names, data.problems) == (before, ("50",), ())
    pictures.table(root / "index.csv", [*rows[:-1], (rows[-1][0], "cat", "süd", 50)])
    with pytest.raises(UserError, match="two ways"):
        load_data(root)


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("export.xml", '<image name="{0}"><tag label="{1}"/></image>\n'),
        ("study.mat", ""),
        ("labels.xls", ""),
        ("annotations.json", "{{"),
        ("north/sheet.csv", "{0},{1}\n"),
        ("truth.txt", "{0}\t{1}\n"),
    ],
)
def test_a_label_file_that_cannot_be_read_stops_the_run(tmp_path, flat, name, line):
    (tmp_path / name).write_text("".join(line.format(*row) for row in flat), "utf-8")
    with pytest.raises(UserError, match=rf"(?s){name[-9:]}.*--labels-from folders"):
        load_data(tmp_path)
    assert sum(left_out(load_data(tmp_path, labels_from="folders")).values()) == 1


def test_a_label_file_for_each_image_stops_the_run(tmp_path, flat):
    for path, _, _ in flat:
        (tmp_path / path).with_suffix(".txt").write_text("0 0.5 0.5 0.1 0.1")
    with pytest.raises(UserError, match=r"12 files are named after the images.*YOLO"):
        load_data(tmp_path)


def test_files_that_hold_no_labels_do_not_stop_the_run(root, pictures):
    paths = [row[0] for row in pictures.rows[:6]]
    (root / "north/labels.txt").write_text("cat\ndog\n")
    (root / "north/train.txt").write_text("\n".join(paths))
    (root / "north/SHA256SUMS.txt").write_text("\n".join(f"ab12  {path}" for path in paths))
    (root / "north/dataset_info.json").write_text('{"version": 2}')
    predicted = [(root / path, "cat", 0.9, "false") for path in paths]
    pictures.table(root / "north/out.csv", [(*HEADER[:2], "confidence", "unfamiliar"), *predicted])
    data = load_data(root / "north")
    assert (len(data), sum(left_out(data).values())) == (6, 5)


def test_a_competition_s_folder(tmp_path, pictures):
    used = pictures.fill(tmp_path, "train_images/1,2,3,4.png")
    pictures.fill(tmp_path, "test_images/1,5.png")
    rows = [("image_id", "label"), *zip("12345", "xyxyx", strict=True)]
    pictures.table(tmp_path / "train.csv", rows)
    pictures.table(tmp_path / "test.csv", [("image_id",), (1,), (5,)])
    pictures.table(tmp_path / "sample_submission.csv", [rows[0], (1, "y")])
    data = load_data(tmp_path, skip_bad=True)
    assert sorted(data.paths) == list(map(str, used))
    assert left_out(data) == {"missing_file": 1, "unlisted": 2, "unread_table": 2}


def test_class_folders_beside_a_split_that_a_table_labels(tmp_path, pictures):
    pictures.fill(tmp_path, "train/cat,dog/1,2.png", "val/7,8.png")
    pictures.table(tmp_path / "val.csv", [HEADER[:2], ("7.png", "cat"), ("8.png", "dog")])
    data = load_data(tmp_path)
    assert (data.counts().tolist(), left_out(data)) == ([[3, 3]], {})


def test_hugging_face_s_metadata_in_each_split(tmp_path, pictures):
    pictures.tree(tmp_path, "{split}/{file}")
    for number, (_, label, site) in enumerate(pictures.rows):
        record = {"file_name": f"{number:02}.png", "label": label, "site": site}
        with (tmp_path / ("train", "val", "test")[number % 3] / "metadata.jsonl").open("a") as file:
            print(json.dumps(record), file=file)
    assert pictures.are_in(load_data(tmp_path, use_test=True))
    assert len(load_data(tmp_path).test) == 4
    assert len(load_data(tmp_path, drop={"split": "test"})) == 8


def test_the_hub_s_parquet_shards(tmp_path, root, pictures):
    import datasets

    rows = [*pictures.rows, (pictures.rows[0][0], -1, "north")]
    features = {"image": datasets.Image(), "label": datasets.ClassLabel(names=["dog", "cat"])}
    whole = datasets.Dataset.from_list(
        [{"image": (root / path).read_bytes(), "label": y, "site": site} for path, y, site in rows],
        datasets.Features(features | {"site": datasets.Value("string")}),
    )
    for number in range(2):
        whole.shard(2, number).to_parquet(tmp_path / f"hub/data/train-{number}-of-2.parquet")
    data = load_data(tmp_path / "hub", skip_bad=True)
    assert pictures.are_in(data) and left_out(data) == {"empty_label": 1}


def test_ids_spread_over_several_folders(tmp_path, pictures, flat):
    pictures.fill(tmp_path, "masks/img_00.png")
    rows = [(path.split("/")[1][:-4], label, f"{site}.") for path, label, site in flat]
    table = pictures.table(tmp_path / "a.csv", [("image_id", "dx", "site"), *rows])
    renamed = {"north.": "north", "süd.": "süd"}
    assert pictures.are_in(load_data(table, rename=renamed))
    pictures.fill(tmp_path, "more/img_00.png")
    with pytest.raises(UserError, match=r"more/img_00.png.*north/img_00.png all fit"):
        load_data(table)


@pytest.mark.parametrize(
    ("table", "meant"),
    [("test.csv", "test_images"), ("oslo.csv", "oslo"), ("new.csv", None), ("train.csv", None)],
)
def test_namesakes_in_another_folder_are_never_read_on_a_guess(tmp_path, pictures, table, meant):
    pictures.fill(tmp_path, "images,test_images,oslo/1,2.png")
    pictures.table(tmp_path / table, [HEADER[:2], ("1.png", "cat"), ("2.png", "dog")])
    for read in (load_data, images_in):
        if meant is None:
            with pytest.raises(UserError, match=r"images, .*oslo\. Choose one with --image-root"):
                read(tmp_path / table)
        else:
            assert [*read(tmp_path / table).paths] == [f"{tmp_path / meant}/{n}.png" for n in "12"]
    assert "/oslo/" in load_data(tmp_path / table, image_root=tmp_path / "oslo").paths[0]


def test_a_table_for_training_does_not_mean_the_test_folder(tmp_path, pictures):
    pictures.fill(tmp_path, "images,test_images/1,2.png")
    pictures.table(tmp_path / "labels.csv", [HEADER[:2], ("1.png", "cat"), ("2.png", "dog")])
    assert load_data(tmp_path / "labels.csv").paths[0] == str(tmp_path / "images/1.png")


@pytest.mark.parametrize("labels", ["012", "abc"])
def test_a_table_in_each_class_folder(tmp_path, pictures, labels):
    for number, label in enumerate(labels):
        pictures.fill(tmp_path, f"{number:05}/1,2,3.png")
        rows = [("Filename", "ClassId"), *((f"{n}.png", label) for n in "123")]
        pictures.table(tmp_path / f"{number:05}/GT.csv", rows, delimiter=";")
    assert load_data(tmp_path).counts().tolist() == [[3, 3, 3]]


def test_a_path_template(tmp_path, pictures, flat):
    rows = [(number, label, site) for number, (_, label, site) in enumerate(flat)]
    pictures.table(tmp_path / "metadata.csv", [("tile", "tumor", "center"), *rows])
    with pytest.raises(UserError, match=r"metadata\.csv.*--path-template"):
        load_data(tmp_path)
    template = "{center}/img_{tile:02}.png"
    assert pictures.are_in(load_data(tmp_path, path_template=template, label_column="tumor"))
    with pytest.raises(UserError, match=r"Unknown column 'tile\.__class__'"):
        load_data(tmp_path, path_template="{tile.__class__}", label_column="tumor")


def test_one_hot_columns(tmp_path, pictures, flat):
    frame = pd.get_dummies(
        pd.DataFrame(flat, columns=HEADER), "", "", columns=["label"], dtype=float
    )
    assert pictures.are_in(load_data(frame, image_root=tmp_path))
    with pytest.raises(UserError, match="--label-column 'cat,dog'"):
        load_data(frame.assign(grade="high"), image_root=tmp_path)
    assert pictures.are_in(
        load_data(frame.assign(a=7), image_root=tmp_path, label_column="cat,dog")
    )
    with pytest.raises(UserError, match="--target labels"):
        load_data(frame.assign(cat=1), image_root=tmp_path)


@pytest.mark.parametrize("suffix", ["csv.gz", "csv.bz2", "csv.xz", "csv.zip"])
def test_compressed_tables(tmp_path, pictures, flat, suffix):
    pd.DataFrame(flat, columns=HEADER).to_csv(tmp_path / f"labels.{suffix}")
    assert pictures.are_in(load_data(tmp_path / f"labels.{suffix}"))
    assert pictures.are_in(load_data(tmp_path))


def test_one_list_of_several_domains_spelled_with_underscores(tmp_path, pictures):
    pictures.tree(tmp_path / "data", "{domain} side/{label}/{file}")
    lines = [
        f"{d}_side/{y}/{n:02}.png {int(y == 'dog')}" for n, (_, y, d) in enumerate(pictures.rows)
    ]
    (tmp_path / "source.txt").write_text("\n".join(lines), "utf-8")
    data = load_data(tmp_path / "source.txt", image_root=tmp_path / "data")
    assert (len(data), data.domains) == (12, ("north_side", "süd_side"))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("a/b/1.nii.gz", "NIfTI.*PNG"),
        ("a.npz", "load_data"),
        ("a.7z", "Unpack"),
        ("1.svs", "tiles"),
    ],
)
def test_other_formats_are_named_with_a_way_out(tmp_path, name, message):
    (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
    (tmp_path / name).touch()
    for source in (tmp_path, tmp_path / name):
        with pytest.raises(UserError, match=message):
            load_data(source)


def test_limits_on_folders_and_packed_tables(root, tmp_path, monkeypatch):
    with gzip.open(tmp_path / "a.csv.gz", "wb") as table:
        table.write(b"\n" * 6_000_000)
    with pytest.raises(UserError, match="over 5,000,000 rows"):
        load_data(tmp_path / "a.csv.gz")
    monkeypatch.setattr(zipfile, "ZIP_FILECOUNT_LIMIT", 1)  # so that it writes the long form
    monkeypatch.setattr("unseen.data.readers.archives.MAX_MEMBERS", 5)
    archive = shutil.make_archive(tmp_path / "a", "zip", root)
    monkeypatch.setattr(zipfile, "ZipFile", None)
    with pytest.raises(UserError, match="over 5 members"):
        load_data(archive)
    monkeypatch.setattr(image_files, "MAX_LINKS_TO_A_FOLDER", 2)
    for name in "ab":
        (root / name).symlink_to("north")
    with pytest.raises(UserError, match="over 2 times"):
        load_data(root)
    monkeypatch.setattr(image_files, "MAX_FILES", 5)
    with pytest.raises(UserError, match="over 5 files"):
        load_data(root)


FOLDERS = "a b cat dog train test full images masks unknown unlabelled a_train a_test .old"
FILES = "1.png 2.png 1_mask.png .3.png empty.png 1.cr2 notes.pdf old.zip sums.csv"
paths = st.tuples(
    st.lists(st.sampled_from(FOLDERS.split()), max_size=3), st.sampled_from(FILES.split())
).map(lambda drawn: "/".join([*drawn[0], drawn[1]]))
rows = st.tuples(
    st.sampled_from(["a/cat/1.png", "a/dog/1.png", "b/cat/1.png", "gone.png", ""]),
    st.sampled_from(["x", "y", "z", "", "#N/A"]),
    st.sampled_from(["a", "b", "c", ""]),
)


def written(root, pictures, names):
    """The files that count: all but those that are hidden and no images."""
    for name in names:
        file = pictures.write(root / name, name.replace("full", "train"))
        if "empty" in name or not name.endswith(".png"):
            file.write_bytes(b"")
    return {name for name in names if name.endswith(".png") or ".old" not in name}


@settings(max_examples=12)
@given(st.sampled_from(["", "a/", "train/", "a/train/"]), st.sets(paths, max_size=12))
def test_every_file_of_a_tree_is_used_or_reported(tmp_path_factory, pictures, above, extra):
    root = tmp_path_factory.mktemp("tree")
    usual = {f"{above}{label}/{n}.png" for label in ("cat", "dog") for n in range(7)}
    present = written(root, pictures, usual | extra)
    found = unseen.inspect(root)
    assert len(set(found.data.paths)) == found.images > 0
    assert found.images + sum(left_out(found).values()) == len(present)


@settings(max_examples=12)
@given(st.lists(rows, max_size=12), st.sets(paths, max_size=4), st.booleans())
def test_every_row_of_a_table_is_used_or_reported(tmp_path_factory, pictures, more, extra, shape):
    root = tmp_path_factory.mktemp("table")
    usual = [("a/cat/1.png", "x", "a"), ("a/dog/1.png", "y", "a"), ("b/cat/1.png", "y", "b")]
    files = written(root, pictures, {row[0] for row in usual} | extra)
    listed = [row for row in (*usual, *more) if any(row)]
    table = pictures.table(root / "labels.csv", [HEADER, *listed])
    shaping = {"drop": "site=c", "rename": {"z": None}} if shape else {}
    found = unseen.inspect(table, **shaping)
    assert found.images + sum(left_out(found).values()) == len(listed)
    found = unseen.inspect(root, labels_from="tables", **shaping)
    assert found.images + sum(left_out(found).values()) == len(listed) + len(files) - len(usual)
