import io
import runpy
import socket
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import requests
from PIL import Image

import unseen
from unseen.service.server import warn_if_exposed
from unseen.service.workers import Workers
from unseen.support.progress import log


@pytest.fixture(scope="module")
def url(model):
    with unseen.serve(model, port=0, max_upload=2) as service:
        yield service.url


@pytest.fixture
def files(frame):
    return [Path(path).read_bytes() for path in frame.scan[:24]]


def noise(side):
    pixels = np.random.default_rng(0).integers(0, 256, (side, side, 3), np.uint8)
    Image.fromarray(pixels).save(file := io.BytesIO(), "bmp")
    return file.getvalue()


def test_clients_at_once_each_get_their_own_answer(url, model, files):
    sent = [*files, noise(16), b"words"]
    with ThreadPoolExecutor(8) as clients:
        *answers, refusal = clients.map(lambda file: requests.post(f"{url}/predict", file), sent)
    for answer, (_, row) in zip(answers, model.classify(sent[:-1]).iterrows(), strict=True):
        assert answer.json() == {
            "label": row.label,
            "confidence": pytest.approx(row.confidence, abs=1e-5),
            "probabilities": pytest.approx({c: row[f"p({c})"] for c in model.classes}, abs=1e-5),
            "unfamiliar": row.unfamiliar,
        }
    assert answers[-1].json()["unfamiliar"] and refusal.status_code == 400


def test_a_large_form_upload_never_reaches_the_disk(url, monkeypatch):
    monkeypatch.delattr(tempfile, "TemporaryFile")
    as_form = requests.post(f"{url}/predict", files={"any name": noise(700)})
    assert as_form.ok and as_form.json() == requests.post(f"{url}/predict", noise(700)).json()


FORM = {"Content-Type": "multipart/form-data; boundary=x"}
BAD = {
    "empty": ({}, 400, "empty"),
    "text": ({"data": b"words"}, 400, "not an image"),
    "a path": ({"data": __file__}, 400, "not an image"),
    "cut short": ({"data": noise(16)[:200]}, 400, "cut short"),
    "two files": ({"files": {"a": noise(8), "b": noise(8)}}, 400, "2 files"),
    "no file": ({"files": {"a": (None, "words")}}, 400, "0 files"),
    "broken form": ({"data": b"words", "headers": FORM}, 400, "malformed"),
    "large": ({"data": bytes(9_000_000)}, 413, "limit of 2 MB"),
    "large, in pieces": ({"data": iter([bytes(10**6)] * 3)}, 413, "limit of 2 MB"),
    "large form": ({"files": {"a": bytes(3_000_000)}}, 413, "limit of 2 MB"),
}


@pytest.mark.parametrize(("upload", "status", "cause"), BAD.values(), ids=BAD)
def test_a_bad_upload_is_told_why(url, upload, status, cause):
    refusal = requests.post(f"{url}/predict", **upload)
    assert refusal.status_code == status and cause in refusal.json()["detail"]


def test_the_heatmap_is_explains(url, model, files):
    served = Image.open(io.BytesIO(requests.post(f"{url}/explain", files[0]).content))
    assert np.array_equal(served, unseen.explain(model, files[0])[0].picture)
    assert requests.post(f"{url}/explain?label=dog", files[0]).status_code == 400


def test_it_describes_itself_on_loopback(url, model):
    assert url.startswith("http://127.0.0.1:")
    assert requests.get(f"{url}/health").json()["classes"] == model.classes
    paths = requests.get(f"{url}/openapi.json").json()["paths"]
    assert "multipart/form-data" in paths["/predict"]["post"]["requestBody"]["content"]
    page = requests.get(url).text
    assert 'type="file"' in page and "://" not in page


def test_only_an_address_that_others_can_reach_is_warned_of(monkeypatch):
    warned = []
    monkeypatch.setattr(log, "warning", lambda text, address: warned.append(address))
    for address in ("127.0.0.1", "::1", "0.0.0.0"):
        warn_if_exposed(address)
    assert warned == ["0.0.0.0"]


def test_a_port_in_use_is_named(model):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(ValueError, match="--port"):
        unseen.serve(model, port=taken.getsockname()[1])


def test_the_example_ends_in_a_service():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/frame_to_service.py"))
    with example["main"](steps=1, port=0) as service:
        answer = requests.post(f"{service.url}/predict", noise(28)).json()
    assert list(answer["probabilities"]) == list("0123456789")


def test_a_model_that_reads_its_batch_never_sees_two_requests(frame, columns, small, files):
    model = unseen.load_model(unseen.train(frame, method="mtl", steps=20, **columns, **small))
    alone = [model.probabilities(file)[0, 0] for file in files]
    assert np.abs(model.probabilities(files)[:, 0] - alone).max() > 1e-4
    workers = Workers(model)
    with workers._taking:  # so that all are waiting together
        answers = [workers.predict(file) for file in files]
    served = [answer.result().probabilities["c0"] for answer in answers]
    workers.close()
    assert served == pytest.approx(alone, abs=2e-6)
