import shutil

import numpy as np
import pytest
from PIL import Image

import unseen
from unseen.cli import main
from unseen.data.load import load_data


def test_counts_of_clean_data(root, command):
    each = {"cat": 3, "dog": 3}
    found = command("inspect", root, "--json")
    assert found == {"images": 12, "domains": {"north": each, "süd": each}, "problems": []}
    lines = [line.split() for line in command("inspect", root).splitlines()]
    assert ["cat", "3", "3", "6"] in lines


def test_only_usable_images_are_counted(root, command):
    (root / "north/cat/bad.png").touch()
    for flags in ([], ["--skip-bad"]):
        found = command("inspect", root, "--json", *flags)
        assert (found["images"], found["domains"]["north"]["cat"]) == (12, 3)
        (problem,) = found["problems"]
        assert (problem["kind"], problem["path"]) == ("unreadable", str(root / "north/cat/bad.png"))
    assert "--skip-bad" in command("inspect", root)


def test_data_that_cannot_be_trained_on_is_still_inspected(tmp_path, root, command):
    (tmp_path / "a.csv").write_text("path,label,site\na.png,x,1\nb.png,y,2")
    assert "--image-root" in command("inspect", tmp_path / "a.csv", "--sheet", tmp_path / "s.png")
    (root / "süd/cat").rename(root / "süd/Katze")
    (root / "süd/dog").rename(root / "süd/Hund")
    assert "unshared classes" in command("inspect", root)
    (tmp_path / "c.yaml").write_text("rename: {Katze: cat, Hund: dog}")
    assert "No problems" in command("inspect", root, "--config", tmp_path / "c.yaml")


def test_duplicates_are_told_apart_by_what_they_cross(root, command):
    original = root / "north/cat/0.png"
    Image.open(original).save(root / "north/cat/same.bmp")
    shutil.copy(original, root / "north/dog/same.png")
    shutil.copy(original, root / "süd/cat/same.png")
    problems = command("inspect", root, "--json")["problems"]
    assert [(p["kind"], p["message"].split(":")[0]) for p in problems] == [
        ("duplicate", f"Duplicate {where}")
        for where in ("within a class", "across labels", "across domains")
    ]
    assert all(str(original) in problem["message"] for problem in problems)


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ([(20, 20), (22, 18)], set()),
        ([(36, 4), (36, 4)], set()),
        ([(3, 2), (2, 3)], set()),
        ([(20, 20), (34, 6)], {"label_shift"}),
        ([(38, 2), (2, 38)], {"label_shift", "domain_predicts_label"}),
        ([(20, 20), (1, 1)], {"tiny_domain"}),
    ],
)
def test_skewed_classes_are_reported_and_chance_is_not(counts, expected):
    cells = [(c, d) for d, row in enumerate(counts) for c, n in enumerate(row) for _ in range(n)]
    labels, domains = zip(*cells, strict=True)
    images = np.random.default_rng(0).integers(0, 256, (len(cells), 4, 4), np.uint8)
    assert {p.kind for p in load_data(images, labels=labels, domains=domains).problems} == expected


def test_the_contact_sheet_has_a_row_for_each_domain(tmp_path, command):
    colours = {"a/x": (255, 0, 0), "a/y": (0, 255, 0), "b/x": (0, 0, 255)}
    for name, colour in colours.items():
        (tmp_path / name).mkdir(parents=True)
        Image.new("RGB", (9, 9), colour).save(tmp_path / name / "1.png")
    command("inspect", tmp_path, "--sheet", tmp_path / "sheet.png")
    sheet = np.asarray(Image.open(tmp_path / "sheet.png"))
    ax, ay, bx = (np.argwhere((sheet == colour).all(-1))[0] for colour in colours.values())
    assert ax[0] == ay[0] < bx[0]
    assert ax[1] == bx[1] < ay[1]


@pytest.mark.parametrize("classes", [2, 40])
def test_many_sites_fit_a_terminal(monkeypatch, classes):
    monkeypatch.setenv("COLUMNS", "80")
    images = np.arange(750, dtype=">u2").view(np.uint8).reshape(-1, 1, 2)
    rows = np.arange(len(images))
    sites = [f"camera trap {number}" for number in rows % 125]
    lines = str(unseen.inspect(images, labels=rows % classes, domains=sites)).splitlines()
    assert "Domains: 125." in lines[0]
    assert max(map(len, lines)) <= 80 and len(lines) < 125
    assert ["105", "more", "(--json)", "630"] in [line.split() for line in lines]


def test_a_sheet_replaces_only_a_sheet(root, command):
    image = root / "north/cat/0.png"
    before = image.read_bytes()
    with pytest.raises(SystemExit, match="2"):
        main(["inspect", str(root), "--sheet", str(image)])
    assert image.read_bytes() == before
    for name in ("s.png", "s.png", "s.jpg", "s.jpg"):
        command("inspect", root, "--sheet", root.parent / name)


def test_terminal_escapes_stay_text(root, capsys):
    (root / "north").rename(root / "n\x1b[2J")
    (root / "süd/\x1b]0;x\x07.cr2").touch()
    for flags in ([], ["--keep", "domain=west"]):
        with pytest.raises(SystemExit):
            main(["inspect", str(root), *flags])
        printed = "".join(capsys.readouterr())
        assert "\\x1b" in printed and "\x1b" not in printed
