import pickle
import shutil

import numpy as np
import pytest
from colour_model import MeanColour
from mortal_encoder import assert_shared_out
from tiny_models import save_tiny_vit
from toys import SIDE, toy_folder

import unseen
from unseen.encoders.cache import cached_features, uncached
from unseen.model.folder import open_model
from unseen.study.executors import executor_for
from unseen.study.executors.base import Executor, unpack
from unseen.study.executors.on_local import LocalExecutor
from unseen.study.sharding import compute_features
from unseen.support.errors import UserError


class Cluster(Executor):
    """Does the jobs here, last first, on copies of what another machine would be sent."""

    is_cluster = True

    def __init__(self, first=lambda: None):
        super().__init__(2, {})
        self.first, self.images = first, 0

    def outcomes(self, workload):
        packed = workload.packed()
        self.first()
        for position, job in reversed(list(enumerate(workload.jobs))):
            self.images += len(getattr(job, "rows", ()))
            yield position, unpack(packed)(pickle.loads(pickle.dumps(job)))


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("UNSEEN_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def data(tmp_path):
    return unseen.load_data(toy_folder(tmp_path / "images", per_class=20))


def test_local_workers_fill_the_cache_though_one_is_killed(tmp_path):
    assert_shared_out(executor_for("local", 2), tmp_path)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return {"backbone": str(save_tiny_vit(tmp_path_factory.mktemp("vit"))), "image_size": SIDE}


def test_train_embed_and_compare_share_out_each_image_once(
    data, small, cache, tmp_path, monkeypatch
):
    def shared_out(work):
        shutil.rmtree(cache / "features")
        monkeypatch.setattr(LocalExecutor, "outcomes", (cluster := Cluster()).outcomes)
        result = work()
        assert cluster.images == len(data)
        return result

    images, two = tmp_path / "images", {"workers": 2}
    alone = unseen.train(data, out=tmp_path / "alone", **small)
    features = unseen.embed(alone, images).features
    model = shared_out(lambda: unseen.train(data, out=tmp_path / "model", **small, **two))
    assert np.array_equal(open_model(model).head.weight, open_model(alone).head.weight)
    assert np.array_equal(shared_out(lambda: unseen.embed(model, images, **two)).features, features)
    monkeypatch.setattr("unseen.report.finish.report_on", lambda data, runs, *_, **__: runs)
    one_run = {"methods": "lda", "holdout": "d0", "seeds": 1, "out": tmp_path / "comparison"}
    assert shared_out(lambda: unseen.compare(data, **one_run, **small, **two))[0].finished


def test_a_node_needs_nothing_from_the_commands_cache(data, small, cache, tmp_path, monkeypatch):
    encoder = open_model(unseen.train(data, out=tmp_path / "model", **small)).encoder
    rows = np.arange(len(data))
    expected = cached_features(data, encoder)[rows]
    shutil.rmtree(cache)

    def forget_the_graph():
        shutil.rmtree(tmp_path / "model")
        monkeypatch.setattr("unseen.encoders.graph._sessions", {})

    compute_features(data, encoder, None, Cluster(forget_the_graph), tmp_path / "out")
    assert uncached(data.pixel_keys, encoder) == 0
    assert np.array_equal(cached_features(data, encoder)[rows], expected)


def test_a_bad_file_is_named_and_the_other_shards_are_kept(data, tmp_path):
    good = (path := tmp_path / "images" / data.paths[0]).read_bytes()
    path.write_bytes(b"words")
    with pytest.raises(UserError, match=path.name):
        compute_features(data, MeanColour(), None, Cluster(), tmp_path)
    assert uncached(data.pixel_keys, MeanColour()) == 64
    path.write_bytes(good)
    compute_features(data, MeanColour(), None, cluster := Cluster(), tmp_path)
    assert uncached(data.pixel_keys, MeanColour()) == 0 == cluster.images


def test_a_node_that_would_compute_other_features_is_refused(data, tmp_path, monkeypatch):
    cluster = Cluster(lambda: monkeypatch.setattr(MeanColour, "key", "another release"))
    with pytest.raises(UserError, match="same one on every machine"):
        compute_features(data, MeanColour(), None, cluster, tmp_path)
    assert uncached(data.pixel_keys, MeanColour()) == len(data)
