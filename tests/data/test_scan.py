import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from unseen.data.images import scan, sequences
from unseen.data.images.decode import Unreadable, read_image
from unseen.data.images.digests import digest_of
from unseen.data.load import load_data


@pytest.fixture
def folder(tmp_path, cache, pictures):
    """Files of one size and one time, as an archive leaves them."""
    for name in ("a/0", "a/1", "a/2", "b/0", "b/1", "b/2"):
        file = tmp_path / "data" / f"{name}.bmp"
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pictures.pixels(name)).save(file)
        os.utime(file, (1e9, 1e9))
    return tmp_path / "data"


def swap_folders(folder):
    for old, new in ("ax", "ba", "xb"):
        (folder / old).rename(folder / new)


def overwrite(folder):
    shutil.copy2(folder / "b/0.bmp", folder / "a/0.bmp")


def is_current(data):
    return data.digests.tolist() == [digest_of(read_image(path)).encode() for path in data.paths]


@pytest.mark.parametrize("change", [swap_folders, overwrite])
def test_old_files_that_change_under_the_same_size_and_time(folder, monkeypatch, change):
    monkeypatch.setattr(scan, "_CLOCK_STEP_NS", 0)
    load_data(folder)
    change(folder)
    assert is_current(load_data(folder))


def test_a_write_within_one_step_of_the_clock_is_noticed(folder, monkeypatch):
    for module in (scan, sequences):
        monkeypatch.setattr(module, "file_stamp", lambda path: (1, 1, 2**62, 1))
    load_data(folder)
    overwrite(folder)
    assert is_current(load_data(folder))


def test_unchanged_files_are_not_decoded_again_and_old_ones_not_even_read(folder, monkeypatch):
    first = load_data(folder)
    monkeypatch.setattr(sequences, "read_file", None)
    monkeypatch.setattr(scan, "_CLOCK_STEP_NS", 0)
    assert load_data(folder).fingerprint == first.fingerprint
    monkeypatch.setattr(scan, "file_checksum", None)
    assert load_data(folder).fingerprint == first.fingerprint


def test_after_loading_a_file_may_be_touched_but_not_replaced(folder):
    data = load_data(folder)
    os.utime(data.paths[1], (2e9, 2e9))
    assert digest_of(data.images[1]).encode() == data.digests[1]
    swap_folders(folder)
    with pytest.raises(Unreadable, match="changed after"):
        data.images[0]


def test_images_that_decode_to_a_blank_are_reported(folder, command):
    Image.new("RGBA", (8, 6)).save(folder / "a/clear.png")
    Image.fromarray(np.full((6, 8), np.nan, "f4")).save(folder / "b/void.tif")
    Image.fromarray(np.eye(6, dtype="u2") + 500).save(folder / "b/faint.png")
    problems = command("inspect", folder, "--json")["problems"]
    blank = [Path(each["path"]).name for each in problems if each["kind"] == "blank"]
    assert blank == ["clear.png", "void.tif"]
