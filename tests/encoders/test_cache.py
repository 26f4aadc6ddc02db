from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from PIL import Image
from toys import toy_arrays

from unseen.data.images.decode import Unreadable
from unseen.data.load import load_data
from unseen.deep.backbones.load import load_backbone
from unseen.deep.features import torch_encoder
from unseen.encoders.cache import cached_features, stream_features, uncached
from unseen.encoders.frozen import FrozenEncoder, SideBySide
from unseen.encoders.pace import Pace, pace
from unseen.support.row_store import ABSENT, RowStore

pytestmark = pytest.mark.usefixtures("cache")
IMAGES, LABELS, DOMAINS = toy_arrays(domains=2, classes=2, per_class=3)
ALL = np.arange(len(IMAGES))
MEANS = IMAGES.mean((1, 2), dtype=np.float32)


class ChannelMean(FrozenEncoder):
    image_size, pretrained = 16, True
    evidence = onnx = save = None

    def __init__(self, channel, batch=1):
        self.key, self.channel, self.batch = f"mean-{channel}", channel, batch
        self.parts, self.seen = {"own": slice(0, 1)}, 0

    def encode(self, pixels):
        self.seen += len(pixels)
        return pixels[:, [self.channel]].mean((2, 3), dtype=np.float32)


class Counted:
    """Images that note each read, and are interrupted at the read numbered `stop`."""

    def __init__(self, images, stop):
        self.images, self.stop, self.reads = images, stop, 0

    def __getitem__(self, index):
        self.reads += 1
        if self.reads == self.stop:
            raise KeyboardInterrupt
        return self.images[index]


def data_of(rows=ALL, stop=None):
    labels, domains = (np.array(column)[rows].tolist() for column in (LABELS, DOMAINS))
    data = load_data(IMAGES[rows], labels=labels, domains=domains)
    return replace(data, images=Counted(data.images, stop))


def test_data_sets_share_the_images_they_have_in_common():
    cached_features(data_of(ALL[:8]), ChannelMean(0))
    reordered = data_of(ALL[::-1])
    np.testing.assert_allclose(cached_features(reordered, ChannelMean(0))[ALL], MEANS[::-1, :1])
    assert reordered.images.reads == 4


def test_members_share_their_entries_and_an_image_is_decoded_once_for_all():
    cached_features(data_of(ALL[:8]), ChannelMean(2))
    both, data = SideBySide([ChannelMean(0, batch=5), ChannelMean(2)]), data_of()
    assert [uncached(data.digests[[0, 9, 9]], member) for member in both.members] == [2, 1]
    np.testing.assert_allclose(cached_features(data, both)[ALL], MEANS[:, [0, 2]])
    assert data.images.reads == 12 and [member.seen for member in both.members] == [12, 4]


def test_rows_that_were_not_asked_for_in_advance_come_in_the_order_asked():
    features = cached_features(data_of(), ChannelMean(1), only=ALL[:3])
    rows = np.array([9, 1, 4, 9])
    np.testing.assert_allclose(features[rows], MEANS[rows, 1:2])


def test_an_interrupted_pass_continues(monkeypatch):
    monkeypatch.setattr("unseen.encoders.cache._SECONDS_BETWEEN_WRITES", 0)
    with pytest.raises(KeyboardInterrupt):
        cached_features(data_of(stop=8), ChannelMean(0))
    data = data_of()
    np.testing.assert_allclose(cached_features(data, ChannelMean(0))[ALL], MEANS[:, :1])
    assert data.images.reads == 5


@pytest.mark.parametrize("name", ["index", "values"])
@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-5], lambda b: b[:20] + b"\xff" * 9 + b[29:]]
)
def test_damaged_rows_are_computed_again_once(cache, name, damage):
    expected = cached_features(data_of(), ChannelMean(0))[ALL]
    (path,) = cache.glob(f"features/*/{name}")
    path.write_bytes(damage(path.read_bytes()))
    for recomputes in (True, False):
        data = data_of()
        np.testing.assert_array_equal(cached_features(data, ChannelMean(0))[ALL], expected)
        assert bool(data.images.reads) == recomputes


@pytest.mark.parametrize(("keeps", "encoded"), [(True, 7), (False, 11)])
def test_prediction_shares_the_cache_unless_told_not_to(keeps, encoded):
    def read(row):
        if row == 5:
            raise Unreadable("five", "it is damaged")
        return data.digests[row], Image.fromarray(IMAGES[row])

    data, encoder = data_of(), ChannelMean(0, batch=4)
    cached_features(data, ChannelMean(0), only=ALL[:4])
    found = list(stream_features(encoder, read, len(data), cache=keeps))
    assert found.pop(5).name == "five" and encoder.seen == encoded
    np.testing.assert_allclose(found, np.delete(MEANS, 5, 0)[:, :1])
    assert uncached(data.digests, encoder) == (1 if keeps else 8)


def test_early_stages_beyond_the_cap_are_computed_on_demand_and_old_ones_make_way(
    cache, monkeypatch
):
    def stage_of(backbone):
        device = torch.device("cpu")
        return torch_encoder.frozen_rows(data_of(), backbone, device=device, stage="conv1")[ALL]

    cnn = load_backbone("small-cnn", image_size=16)
    stored = stage_of(cnn)
    assert cnn.encoder.training and stored.dtype == np.float32
    exact = cnn.encoder.eval().up_to("conv1")(torch.tensor(IMAGES).permute(0, 3, 1, 2) / 255)
    np.testing.assert_allclose(stored, exact.detach(), atol=2e-3)
    monkeypatch.setattr(torch_encoder, "STAGE_CAP_BYTES", cap := 5 * stored[0].size * 2)
    stage_of(load_backbone("small-cnn", image_size=16))
    np.testing.assert_array_equal(stage_of(cnn), stored)
    assert [path.stat().st_size for path in cache.glob("stages/*/values")] == [cap]


def test_writers_side_by_side_lose_nothing(tmp_path):
    def add(number):
        RowStore(tmp_path, (2,), np.float32).add(digests[[number]], np.full((1, 2), number))

    digests = np.array([f"{number:032}" for number in range(17)], "S32")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, range(16)))
    found = RowStore(tmp_path, (2,), np.float32).find(digests)
    assert found.read(found.positions[:16])[:, 0].tolist() == list(range(16))
    assert found.positions[16] == ABSENT


def test_the_pace_tells_starting_from_encoding(monkeypatch):
    class Slow(ChannelMean):
        def encode(self, pixels):
            clock[0] += 0.125 + 3 * (not self.seen)
            return super().encode(pixels)

    clock = [0.0]
    monkeypatch.setattr("unseen.encoders.pace.time", Mock(perf_counter=lambda: clock[0]))
    assert pace(Slow(-1)) == Pace(preparation=3.125, per_image=0.125)
