import gzip
import json
import shutil
import threading
from contextlib import suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from unseen.data.benchmarks.catalogue import (
    BENCHMARKS,
    MNIST_FILES,
    benchmark_folder,
    canonical_name,
)
from unseen.data.benchmarks.download import download, fetch
from unseen.data.load import load_data
from unseen.support.errors import UserError

pytestmark = pytest.mark.usefixtures("cache")


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves a folder on loopback, and can drop a connection or ignore ranges."""
    served = SimpleNamespace(folder=tmp_path / "served", starts=[], cut=None, ranges=True)
    served.folder.mkdir()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            file = served.folder / self.path[1:]
            if not file.is_file():
                return self.send_error(404)
            start = int(self.headers.get("Range", "bytes=0-")[6:-1]) * served.ranges
            served.starts.append(start)
            content = file.read_bytes()[start:]
            self.send_response(206 if start else 200)
            self.send_header("Content-Length", str(len(content)))
            self.send_header("ETag", str(hash(file.read_bytes())))
            if start:
                size = start + len(content)
                self.send_header("Content-Range", f"bytes {start}-{size - 1}/{size}")
            self.end_headers()
            with suppress(ConnectionError):
                self.wfile.write(content[: served.cut])

        def log_message(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        served.url = f"http://127.0.0.1:{http.server_port}"
        yield served
        http.shutdown()


@pytest.fixture
def look_alike(tmp_path, pictures, monkeypatch):
    """Shrinks a benchmark to two classes of one image, with links that lead nowhere."""

    def make(name, wrapper=""):
        real = BENCHMARKS[name]
        links = {file: f"none:{file}" for file in real.links}
        small = replace(real, images=dict.fromkeys(real.images, 2), links=links)
        monkeypatch.setitem(BENCHMARKS, name, small)
        for domain in real.images:
            for label in ("bird", "dog"):
                pictures.write(tmp_path / "made" / wrapper / domain / label / "1.png")
        return tmp_path / "made"

    return make


def pack(folder, target, inner="."):
    kind = "zip" if target.suffix == ".zip" else "gztar"
    return Path(shutil.make_archive(folder.parent / "packed", kind, folder, inner)).rename(target)


def test_published_totals_and_spellings():
    totals = [sum(benchmark.images.values()) for benchmark in BENCHMARKS.values()]
    assert list(filter(None, totals)) == [9991, 10729, 15588, 24788, 586575, 70000]
    spelled = ["PACS", "OfficeHome", "terra_incognita", "Domain Net", "RotatedMNIST", "./pacs"]
    expected = ["pacs", "office-home", "terra-incognita", "domainnet", "rotated-mnist", None]
    assert list(map(canonical_name, spelled)) == expected
    with pytest.raises(UserError, match="Did you mean 'vlcs'"):
        benchmark_folder("vlsc")
    with pytest.raises(UserError, match="unseen download office-home"):
        load_data("OfficeHome")


@pytest.mark.parametrize(
    ("name", "wrapper"),
    [("pacs", "kfold"), ("vlcs", "VLCS"), ("office-home", "OfficeHomeDataset_10072016")],
)
def test_a_download_is_then_found_by_name(server, look_alike, command, name, wrapper):
    (file,) = BENCHMARKS[name].links
    pack(look_alike(name, wrapper), server.folder / file)
    folder = Path(command("download", name, "--mirror", server.url).strip())
    assert {path.name for path in folder.iterdir()} == BENCHMARKS[name].images.keys()
    data = load_data(name.upper())
    assert (len(data), data.benchmark, data.origin) == (8, name, {"source": name})
    assert download(name, server.url + "/absent") == folder


@pytest.mark.parametrize(("ranges", "changed"), [(True, False), (False, False), (True, True)])
def test_a_cut_download_continues_only_the_same_file(
    server, tmp_path, monkeypatch, ranges, changed
):
    monkeypatch.setattr("unseen.data.benchmarks.download._RETRIES", 0)
    first, second = np.random.default_rng(0).integers(0, 256, (2, 2**21), np.uint8)
    first.tofile(server.folder / "a")
    server.cut, server.ranges = 2**20, ranges
    with pytest.raises(Exception, match="incomplete"):
        fetch(f"{server.url}/a", tmp_path / "a")
    assert not (tmp_path / "a").exists()
    server.cut = None
    if changed:
        second.tofile(server.folder / "a")
    fetch(f"{server.url}/a", tmp_path / "a")
    assert (tmp_path / "a").read_bytes() == (server.folder / "a").read_bytes()
    assert (server.starts[-1] > 0) == (ranges and not changed)


def test_a_dead_link_says_what_to_fetch_and_where_to_put_it(server, look_alike, cache):
    made, place = look_alike("pacs"), cache / "downloads/pacs/PACS.zip"
    with pytest.raises(UserError, match=r"404.*none:PACS.zip by hand") as caught:
        download("pacs", server.url)
    assert str(place) in str(caught.value)
    pack(made, place)
    assert download("pacs", server.url) == benchmark_folder("pacs")


def test_a_local_archive_is_installed_only_if_its_counts_are_right(look_alike, tmp_path):
    made = look_alike("pacs")
    whole = pack(made, tmp_path / "whole.tar.gz")
    (made / "photo/dog/1.png").unlink()
    with pytest.raises(UserError, match="photo has 1 images, not 2"):
        download("pacs", archives=[pack(made, tmp_path / "short.zip")])
    with pytest.raises(UserError, match="no folder PACS"):
        benchmark_folder("pacs")
    assert len(load_data(download("pacs", archives=[whole]))) == 8
    assert whole.exists()


def test_domainnet_loses_its_listed_duplicates_and_nothing_else(server, look_alike, pictures):
    made = look_alike("domainnet")
    pictures.write(made / "real/dog/copy.png")
    for domain in BENCHMARKS["domainnet"].images:
        pack(made, server.folder / f"{domain}.zip", domain)
    outside = made / "real/dog/1.png"
    (server.folder / "domain_net_duplicates.txt").write_text(f"real/dog/copy.png\n{outside}\n")
    assert len(list(download("domainnet", server.url).rglob("*.png"))) == 12
    assert outside.exists()


def test_terra_incognita_is_filed_by_its_annotations(server, look_alike, pictures, tmp_path):
    look_alike("terra-incognita")
    places = (100, 38, 43, 46, 7)
    classes = [{"id": n, "name": name} for n, name in enumerate(["dog", "cat", "badger"])]
    for place in places:
        pictures.write(tmp_path / f"images/eccv_18_all_images_sm/{place}.jpg")
        part = {
            "images": [{"id": f"i{place}", "file_name": f"{place}.jpg", "location": place}],
            "annotations": [{"image_id": f"i{place}", "category_id": n} for n in (0, 0, 1, 2)],
            "categories": classes,
        }
        (tmp_path / "notes").mkdir(exist_ok=True)
        (tmp_path / f"notes/{place}_annotations.json").write_text(json.dumps(part))
    for folder, file in zip(("images", "notes"), BENCHMARKS["terra-incognita"].links, strict=True):
        pack(tmp_path / folder, server.folder / file)
    root = download("terra-incognita", server.url)
    filed = {path.relative_to(root).as_posix() for path in root.rglob("*.jpg")}
    assert filed == {f"location_{p}/{c}/{p}.jpg" for p in places[:4] for c in ("dog", "cat")}


def test_domainbed_s_digits_are_dealt_into_disjoint_domains(server, look_alike):
    name = "rotated-mnist-domainbed"
    look_alike(name)
    for images, labels, start in ((*MNIST_FILES[:2], 0), (*MNIST_FILES[2:], 6)):
        numbers = np.arange(start, start + 6, dtype=np.uint8)
        pixels = np.repeat(numbers + 100, 28 * 28).tobytes()
        (server.folder / f"{images}.gz").write_bytes(gzip.compress(bytes(16) + pixels))
        (server.folder / f"{labels}.gz").write_bytes(gzip.compress(bytes(8) + bytes(numbers % 10)))
    download(name, server.url)
    data = load_data(name)
    numbers = [data.images[row].getpixel((14, 14))[0] - 100 for row in range(len(data))]
    assert sorted(numbers) == list(range(12)) != numbers
    assert data.label.codes.tolist() == [number % 10 for number in numbers]
    assert np.bincount(data.domain.codes).tolist() == [2] * 6
    assert load_data(**data.origin).benchmark == name


def test_a_domainbed_folder_is_used_as_it_is(tmp_path, pictures, monkeypatch):
    root = tmp_path / "domainbed/VLCS"
    for domain in BENCHMARKS["vlcs"].images:
        for label in BENCHMARKS["vlcs"].classes:
            last = pictures.write(root / domain / label / "1.png")
    assert benchmark_folder("VLCS", root.parent) == benchmark_folder("vlcs", root) == root
    assert load_data(root).benchmark == "vlcs"

    last.write_bytes(last.read_bytes()[:-60])
    with pytest.raises(UserError, match="cut short"):
        load_data(root)
    monkeypatch.setenv("UNSEEN_DATA", str(root.parent))
    data = load_data("vlcs")
    assert (len(data), [problem.kind for problem in data.problems]) == (20, ["benchmark_differs"])


@pytest.mark.parametrize(
    ("mirror", "asked"),
    [
        ("none://host/file/d/abc/view?usp=sharing", "none://host/file/d/abc/view?usp=sharing"),
        ("none://host/s/abc?dl=1", "none://host/s/abc?dl=1"),
        ("none://host/sets/?token=1", "none://host/sets/PACS.zip?token=1"),
    ],
)
def test_a_share_link_is_fetched_as_it_is(look_alike, mirror, asked):
    look_alike("pacs")
    with pytest.raises(UserError) as caught:
        download("pacs", mirror)
    assert f"Cannot download {asked}:" in str(caught.value)
