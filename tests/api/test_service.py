"""The service on trained models. tests/service has the rest."""

import io
import runpy
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import requests
from PIL import Image

import unseen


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
            "refer": row.refer,
        }
    assert answers[-1].json()["unfamiliar"] and refusal.status_code == 400


def test_the_heatmap_is_explains(url, model, files):
    served = Image.open(io.BytesIO(requests.post(f"{url}/explain", files[0]).content))
    assert np.array_equal(served, unseen.explain(model, files[0])[0].picture)
    assert requests.post(f"{url}/explain?label=dog", files[0]).status_code == 400


def test_the_example_ends_in_a_service():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/frame_to_service.py"))
    with example["main"](steps=1, port=0) as service:
        answer = requests.post(f"{service.url}/predict", noise(28)).json()
    assert list(answer["probabilities"]) == list("0123456789")


def test_a_model_that_reads_its_batch_never_sees_two_requests(frame, columns, small, files):
    model = unseen.load_model(unseen.train(frame, method="mtl", steps=20, **columns, **small))
    alone = [model.probabilities(file)[0, 0] for file in files]
    assert np.abs(model.probabilities(files)[:, 0] - alone).max() > 1e-4
    with unseen.serve(model, port=0) as service, ThreadPoolExecutor(8) as clients:
        answers = clients.map(lambda file: requests.post(f"{service.url}/predict", file), files)
        served = [answer.json()["probabilities"]["c0"] for answer in answers]
    assert served == pytest.approx(alone, abs=2e-6)
