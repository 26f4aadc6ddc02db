import errno
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from unseen.data.images import pixel_cache as pixels
from unseen.data.images.decode import read_image, resize
from unseen.data.images.pixel_cache import pixel_rows
from unseen.data.load import load_data
from unseen.support.errors import UserError

ROWS = np.array([11, 0, 3, 3, 7, 1, 2, 4, 5, 6, 8, 9, 10])
RECORD = 3 * 4 * 4


@pytest.fixture
def data(root, cache, monkeypatch):
    monkeypatch.setattr(pixels, "MOST_BYTES_IN_MEMORY", 0)
    return load_data(root)


@pytest.fixture
def expected(data):
    return np.stack([resize(read_image(data.paths[row]), 4) for row in ROWS])


@pytest.mark.parametrize("in_memory", [0, 10**6])
def test_rows_are_decoded_once_and_shared_by_threads(data, expected, monkeypatch, in_memory):
    monkeypatch.setattr(pixels, "MOST_BYTES_IN_MEMORY", in_memory)
    rows = pixel_rows(data, 4)
    with ThreadPoolExecutor(3) as pool:
        assert all((batch == expected).all() for batch in pool.map(rows.__getitem__, [ROWS] * 6))
    for path in data.paths:
        Path(path).unlink()
    rows[ROWS][:] = 0
    assert (pickle.loads(pickle.dumps(pixel_rows(data, 4)))[ROWS] == expected).all()
    assert rows[ROWS[:0]].shape == (0, 3, 4, 4)


@pytest.mark.parametrize("damage", [lambda b: b[:100], lambda b: b[:70] + b"junk" + b[74:]])
def test_a_damaged_entry_is_rebuilt(data, expected, cache, damage):
    rows = pixel_rows(data, 4)
    rows[ROWS]
    (entry,) = cache.glob("pixels/*/values")
    whole = entry.read_bytes()
    entry.write_bytes(damage(whole))
    assert (rows[ROWS] == expected).all()
    for path in data.paths:
        Path(path).unlink()
    assert (rows[ROWS] == expected).all()


def test_rows_beyond_the_cap_stream_and_old_entries_make_way(data, expected, cache, monkeypatch):
    monkeypatch.setenv("UNSEEN_PIXEL_CACHE_GB", str(5.5 * RECORD / 1e9))
    pixel_rows(data, 2)[ROWS]
    assert (pixel_rows(data, 4)[ROWS] == expected).all()
    assert sum(entry.stat().st_size for entry in cache.glob("pixels/*/values")) <= 5.5 * RECORD
    Path(data.paths[0]).unlink()
    Path(data.paths[5]).unlink()
    assert pixel_rows(data, 4)[np.array([0])].any()
    with pytest.raises(UserError, match="no such file"):
        pixel_rows(data, 4)[np.array([5])]


def test_a_full_disk_falls_back_to_streaming(data, expected, monkeypatch):
    rows = pixel_rows(data, 4)
    opened = Path.open

    def full(path, mode="r", **options):
        if "+" in mode:
            raise OSError(errno.ENOSPC, "No space left on device")
        return opened(path, mode, **options)

    monkeypatch.setattr(Path, "open", full)
    assert (rows[ROWS] == expected).all()
