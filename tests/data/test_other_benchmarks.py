"""Small look-alikes of the folders from which DomainBed reads its other data sets."""

import itertools
import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from unseen import load_data
from unseen.cli import main
from unseen.data.benchmarks import spawrious
from unseen.data.benchmarks.catalogue import BENCHMARKS, MNIST_FILES
from unseen.data.benchmarks.download import download
from unseen.support.errors import UserError


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("UNSEEN_DATA", str(tmp_path))
    return tmp_path


def rows_of(data):
    codes = zip(data.paths, data.label.codes, data.domain.codes, strict=True)
    return [(Path(path), data.classes[label], data.domains[d]) for path, label, d in codes]


def write_mnist(folder, count):
    folder.mkdir(parents=True)
    digits = np.arange(count, dtype=np.uint8) % 10
    images = (digits + 1).repeat(28 * 28)
    for name, header, values in zip(MNIST_FILES, [16, 8] * 2, [images, digits] * 2, strict=True):
        (folder / name).write_bytes(bytes(header) + values.tobytes())


def test_colour_follows_the_noisy_label_except_in_the_last_domain(root):
    write_mnist(root / "MNIST/raw", 1500)
    data = load_data("ColoredMNIST")
    colours = np.array([data.images[row].getpixel((0, 0)) for row in range(len(data))])
    is_low = np.array(data.classes)[data.label.codes] == "0-4"
    assert (np.count_nonzero(colours, axis=1) == 1).all()
    assert np.mean(is_low == (colours.max(1) <= 5)) == pytest.approx(0.75, abs=0.03)
    agrees = is_low == (colours[:, 1] > 0)
    shares = [agrees[data.domain.codes == domain].mean() for domain in range(3)]
    assert shares == pytest.approx([0.9, 0.8, 0.1], abs=0.04)


def test_domainbed_trains_on_colored_mnist_in_colour(tmp_path):
    write_mnist(tmp_path / "data/MNIST/raw", 30)
    flags = f"--data_dir {tmp_path}/data --dataset ColoredMNIST --algorithm IB_IRM --test_envs 2"
    with pytest.raises(SystemExit) as stop:
        main(f"domainbed train {flags} --steps 1 --output_dir {tmp_path}/out".split())
    config = json.loads((tmp_path / "out/config.json").read_text())
    assert not stop.value.code and config["holdout"] == ["2_-90%"]
    assert (config["settings"]["channels"], config["settings"]["image_size"]) == (3, 28)


def test_camelyon_is_read_in_its_tables_order_with_patients_as_groups(root, pictures):
    folder, lines = root / "camelyon17_v1.0", [",patient,node,x_coord,y_coord,tumor,slide,center"]
    for row, (center, tumor) in enumerate(itertools.product(range(5), (1, 0))):
        lines.append(f"{row},00{center},4,{row},64,{tumor},0,{center}")
        slide = f"patient_00{center}_node_4"
        pictures.write(folder / f"patches/{slide}/patch_{slide}_x_{row}_y_64.png")
    (folder / "metadata.csv").write_text("\n".join(lines))
    data = load_data("camelyon17")
    assert [row[1:] for row in rows_of(data)[2:4]] == [
        ("tumor", "hospital_1"),
        ("normal", "hospital_1"),
    ]
    assert data.group.names[0] == "000" and data.benchmark == "camelyon17"
    assert "benchmark_differs" not in {problem.kind for problem in data.problems}


def test_fmow_numbers_regions_as_they_appear_and_leaves_out_the_sequestered(root, pictures):
    folder = root / "fmow_v1.1"
    for number in (0, 2, 3):
        pictures.write(folder / f"images/rgb_img_{number}.png")
    rows = "category,country_code,split\nzoo,KEN,train\nzoo,FRA,seq\nzoo,XXX,val\nzoo,FRA,test"
    (folder / "rgb_metadata.csv").write_text(rows)
    (folder / "country_code_mapping.csv").write_text("alpha-3,region\nFRA,Europe\nKEN,Africa")
    data = load_data("fmow")
    regions = {path.stem[-1]: domain for path, _, domain in rows_of(data)}
    assert regions == {"0": "region_0", "2": "region_2", "3": "region_1"}
    assert any("region_3 is missing" in problem.message for problem in data.problems)


def test_sviro_is_found_under_the_image_root(tmp_path, pictures):
    for car, label in itertools.product(BENCHMARKS["sviro"].images, "01"):
        pictures.write(tmp_path / f"sviro/{car}/{label}/1.png")
    data = load_data("SVIRO", image_root=tmp_path)
    assert (data.benchmark, len(data.domains), len(data)) == ("sviro", 10, 20)
    assert load_data(**data.origin).fingerprint == data.fingerprint


def test_spawrious_ties_breeds_to_backgrounds_that_the_test_changes(root, pictures, monkeypatch):
    monkeypatch.setattr(spawrious, "_PER_FOLDER", 3)
    places = ("desert", "jungle", "dirt", "snow", "beach", "mountain")
    for parts in itertools.product("01", places, spawrious._BREEDS, ("a.png", "b.png", "c.png")):
        pictures.write(root.joinpath("spawrious224", *parts))

    def bulldogs(name):
        rows = rows_of(load_data(name))
        return Counter((d[0], *path.parts[-4:-2]) for path, label, d in rows if label == "bulldog")

    assert bulldogs("SpawriousO2O_easy") == {
        ("0", "0", "dirt"): 3,
        ("0", "1", "dirt"): 3,
        ("1", "0", "desert"): 2,
        ("1", "0", "beach"): 1,
        ("2", "1", "desert"): 2,
        ("2", "1", "beach"): 1,
    }
    expected = [("0", "0", "snow"), ("0", "0", "beach"), ("1", "0", "dirt"), ("2", "0", "jungle")]
    assert bulldogs("spawrious-m2m-hard") == dict.fromkeys(expected, 3)


def test_what_cannot_be_downloaded_says_how_to_get_it(root):
    with pytest.raises(UserError, match=r"DomainBed's download\.py"):
        download("fmow")
    with pytest.raises(UserError, match=r"no folder fmow_v1\.1 .* Set UNSEEN_DATA"):
        load_data("fmow")
