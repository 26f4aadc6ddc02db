import json
import subprocess
import sys
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unseen.data.images import scan
from unseen.data.load import load_data
from unseen.support.errors import UserError


def kinds(data):
    return {problem.kind for problem in data.problems}


@pytest.mark.parametrize(
    "layout",
    [
        "{domain}/{label}/{file}",
        "{domain}/{label}/deep/er/{file}.JPEG",
        "{domain}/{label}/{split}/{file}",
        "{domain}/images/{label}/{file}",
        "{domain}/{domain}/{label}/{file}",
        "wrapper/{domain}/{label}/{file}",
        "{domain}/{split}/{label}/{file}",
        "{split}/{domain}/{label}/{file}",
        "a/b/{domain}/images/{split}/{label}/{file}",
        "{domain}/{label}/{file}.0001",
    ],
)
def test_layouts_give_the_same_data(tmp_path, pictures, layout):
    data = load_data(pictures.tree(tmp_path, layout), use_test=True)
    assert pictures.are_in(data)
    assert not data.problems


@pytest.mark.parametrize(
    "layout",
    ["{label}/{file}", "site/{label}/{file}", "{split}/{label}/{file}", "{label}/{split}/{file}"],
)
def test_without_a_domain_level_there_is_one_domain(tmp_path, pictures, layout):
    data = load_data(pictures.tree(tmp_path, layout), use_test=True)
    assert (len(data), len(data.domains), data.classes) == (12, 1, ("cat", "dog"))


@pytest.mark.parametrize(
    ("layout", "stray"),
    [
        ("{domain}/train/{label}/{file}", "north/test/unlabelled.png"),
        ("{domain}/{split}/{label}/{file}", "north/val/preview.png"),
        ("{domain}/images/{label}/{file}", "north/images/preview.png"),
        ("images/{domain}/{label}/{file}", "docs/figure.png"),
        ("{domain}/{label}/{file}", "docs/figure.png"),
    ],
)
def test_a_stray_image_does_not_change_the_layout(tmp_path, pictures, layout, stray):
    pictures.write(tmp_path / stray)
    data = load_data(pictures.tree(tmp_path, layout), use_test=True)
    assert pictures.are_in(data)
    assert [(p.kind, p.path) for p in data.problems] == [("stray", str(tmp_path / stray))]


def test_train_can_be_a_class(tmp_path, pictures):
    for name in ("a/train/x", "a/bus/x", "b/train", "b/bus"):
        pictures.write(tmp_path / name / "1.png")
    assert load_data(tmp_path).classes == ("bus", "train")


def test_clutter_is_passed_over(root, pictures):
    for folder in (root, root / "north", root / "north/cat"):
        for name in ("._0.png", "__MACOSX/a/b.png", ".ipynb_checkpoints/0.png"):
            pictures.write(folder / name)
        for name in (".DS_Store", "Thumbs.db", "README.md", "LICENSE"):
            (folder / name).write_text("clutter")
    data = load_data(root)
    assert pictures.are_in(data)
    assert not data.problems


def test_a_run_stored_among_the_data_is_not_a_domain(root, pictures):
    pictures.write(root / "run/figures/features.png")
    (root / "run/config.json").touch()
    (root / "run/metrics.jsonl").touch()
    assert pictures.are_in(load_data(root))


def test_what_is_left_out_is_reported(root, pictures):
    pictures.write(root / "preview.png")
    (root / "north/cat/raw.cr2").write_text("raw")
    (root / "north/bird").mkdir()
    (root / "labels.csv").write_text("path,label")
    data = load_data(root)
    assert pictures.are_in(data)
    assert kinds(data) == {"stray", "not_image", "empty_folder", "unread_table"}


def test_one_class_map_serves_a_domain_that_lacks_a_class(root, pictures):
    pictures.write(root / "north/ant/0.png")
    data = load_data(root)
    assert data.classes == ("ant", "cat", "dog")
    assert all(
        f"/{data.classes[c]}/" in p for c, p in zip(data.label.codes, data.paths, strict=True)
    )
    assert kinds(data) == {"missing_class", "class_in_one_domain", "tiny_class"}


@pytest.mark.parametrize("other", ["Café", "café ", unicodedata.normalize("NFD", "café")])
def test_spellings_of_a_class_are_merged_and_reported(root, other):
    (root / "north/cat").rename(root / "north/café")
    (root / "süd/cat").rename(root / "süd" / other)
    data = load_data(root)
    assert data.classes == ("café", "dog")
    assert kinds(data) == {"merged_names"}


def test_letters_that_every_domain_tells_apart_stay_apart(tmp_path, pictures):
    for name in ("pen/A", "pen/a", "print/A", "print/a"):
        pictures.write(tmp_path / name / "1.png")
    on_disk = tuple(sorted(folder.name for folder in (tmp_path / "pen").iterdir()))
    assert load_data(tmp_path).classes == on_disk


def test_unshared_names_are_refused_until_renamed(root, pictures):
    (root / "süd/cat").rename(root / "süd/Katze")
    (root / "süd/dog").rename(root / "süd/Hund")
    with pytest.raises(UserError, match=r"(?s)Hund.*rename"):
        load_data(root)
    data = load_data(root, rename={"katze": "cat", "Hund": "dog", "Maus": "mouse"})
    assert pictures.are_in(data)
    assert kinds(data) == {"unused_rename"}
    assert load_data(**json.loads(json.dumps(data.origin))).fingerprint == data.fingerprint


def test_links_are_followed_and_a_loop_is_named(root, tmp_path, pictures):
    for name in ("süd", "north/cat/0.png"):
        (root / name).symlink_to((root / name).rename(tmp_path / name[-3:]))
    assert pictures.are_in(load_data(root))
    (root / "north/dog/again").symlink_to(root)
    with pytest.raises(UserError, match=r"again.*loop"):
        load_data(root)


def test_all_unreadable_files_are_named_or_dropped_and_recorded(root, pictures):
    (root / "north/cat/empty.jpg").touch()
    (root / "süd/dog/text.png").write_text("not an image")
    (root / "süd/dog/gone.png").symlink_to(root / "nowhere")
    with pytest.raises(UserError, match=r"(?s)3 of 15.*empty.jpg.*text.png.*gone.png.*--skip-bad"):
        load_data(root)
    data = load_data(root, skip_bad=True)
    assert pictures.are_in(data)
    assert [p.kind for p in data.problems] == ["unreadable", "missing_file", "unreadable"]


def test_folders_that_hold_no_data_are_named(tmp_path, pictures):
    with pytest.raises(UserError, match="has no images"):
        load_data(tmp_path)
    pictures.write(tmp_path / "photos/1.png")
    with pytest.raises(UserError, match="outside class folders"):
        load_data(tmp_path / "photos")
    with pytest.raises(UserError, match=r"does not exist. Did you mean .*photos"):
        load_data(tmp_path / "fotos")
    with pytest.raises(UserError, match="no column 'patient'"):
        load_data(tmp_path, group_column="patient")


def test_rows_are_in_the_order_of_torchvision(tmp_path, pictures):
    from torchvision.datasets import ImageFolder

    for domain in ("site_100", "site_38"):
        for name in ("b/10.png", "b/9.png", "b/Z.png", "b/0/1.png", "b c/1.png", "C/1.png"):
            pictures.write(tmp_path / domain / name)
    data = load_data(tmp_path)
    expected = [row for d in ("site_100", "site_38") for row in ImageFolder(tmp_path / d).samples]
    assert list(zip(data.paths, data.label.codes, strict=True)) == expected


def test_a_second_load_decodes_only_what_changed(root, pictures, cache, monkeypatch):
    first = load_data(root)
    decoded = []
    digest_of = scan.digest_of
    monkeypatch.setattr(scan, "digest_of", lambda image: decoded.append(1) or digest_of(image))
    assert load_data(root).fingerprint == first.fingerprint
    assert not decoded

    pictures.write(root / "north/cat/0.png", "other pixels")
    with pytest.raises(UserError, match=r"0\.png.*changed"):
        first.images[0]
    second = load_data(root)
    assert len(decoded) == 1
    assert second.fingerprint != first.fingerprint

    (entry,) = cache.glob("scans/*/values")
    entry.write_bytes(entry.read_bytes().replace(second.digests[3], b"0" * 32))
    assert load_data(root).fingerprint == second.fingerprint


def test_loading_does_not_import_torch(root):
    code = "import sys, unseen; unseen.load_data(sys.argv[1]); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code, root], check=False).returncode == 0


names = st.text("bcdfgé-+1(日", min_size=1, max_size=4)


@settings(max_examples=12)
@given(
    domains=st.sets(names, min_size=2, max_size=3),
    classes=st.sets(names, min_size=2, max_size=3),
    above=st.sampled_from(["", "wrapper"]),
    between=st.sampled_from(["", "images", "train"]),
    below=st.sampled_from(["", "more"]),
)
def test_any_names_are_read_back(
    tmp_path_factory, pictures, domains, classes, above, between, below
):
    root = tmp_path_factory.mktemp("names")
    written = {
        str(pictures.write(root / above / d / between / c / below / "a.PNG")): (d, c)
        for d in domains
        for c in classes
    }
    data = load_data(root)
    rows = zip(data.paths, data.domain.codes, data.label.codes, strict=True)
    assert {path: (data.domains[d], data.classes[c]) for path, d, c in rows} == written


@pytest.mark.parametrize("run", ["model", "results/runs/dir-gan.north.seed0"])
def test_the_pictures_of_a_run_stopped_inside_the_data_are_not_data(root, pictures, run):
    pictures.write(root / run / "translations.png")
    for file in (f"{run}/config.json", f"{run}/.lock", f"{run.partition('/')[0]}/.lock"):
        (root / file).touch()
    data = load_data(root)
    assert pictures.are_in(data)
    assert not data.problems
