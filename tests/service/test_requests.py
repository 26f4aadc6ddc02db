import asyncio
import io
import math
import socket
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
import requests
from colour_model import BLUE, CLASSES, DOUBTFUL, RED, MeanColour, colour_model, png
from PIL import Image
from starlette.requests import Request

import unseen
from unseen.service import uploads
from unseen.service.server import warn_if_exposed
from unseen.service.workers import Workers
from unseen.support.progress import log

PATIENCE = 60


@pytest.fixture(scope="module")
def url():
    with unseen.serve(colour_model(), port=0, max_upload=2, allow_host="Scans.test") as service:
        yield service.url


def bmp(side):
    Image.new("RGB", (side, side), RED).save(file := io.BytesIO(), "bmp")
    return file.getvalue()


def connect(url, sent):
    connection = socket.create_connection(("127.0.0.1", urlsplit(url).port), PATIENCE)
    connection.sendall(sent)
    return connection


def header(address, length):
    return (
        f"POST {address} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n".encode()
    )


@pytest.mark.parametrize(
    ("colour", "unfamiliar", "refer"),
    [(RED, False, False), (DOUBTFUL, False, True), ((255, 0, 255), True, True)],
)
def test_an_answer_has_the_known_values(url, colour, unfamiliar, refer):
    red = 1 / (1 + math.exp(-8 * (colour[0] - colour[1]) / 255))
    assert requests.post(f"{url}/predict", png(colour)).json() == {
        "label": CLASSES[0],
        "confidence": pytest.approx(red, abs=1e-5),
        "probabilities": pytest.approx(dict(zip(CLASSES, (red, 1 - red), strict=True)), abs=1e-5),
        "unfamiliar": unfamiliar,
        "refer": refer,
    }


def test_a_larger_max_error_refers_less():
    with unseen.serve(colour_model(), port=0, max_error=0.45) as service:
        assert requests.get(f"{service.url}/health").json()["max_error"] == 0.45
        assert not requests.post(f"{service.url}/predict", png(DOUBTFUL)).json()["refer"]


def test_an_upload_that_exhausts_memory_fails_alone():
    class Greedy(MeanColour):
        def encode(self, pixels):
            if (pixels[:, 2, 0, 0] == 255).any():
                raise MemoryError
            return super().encode(pixels)

    sent = [png(RED), png(BLUE), b"words"] * 4
    with unseen.serve(colour_model(Greedy()), port=0) as service, ThreadPoolExecutor(12) as clients:
        answers = clients.map(lambda file: requests.post(f"{service.url}/predict", file), sent)
        assert [answer.status_code for answer in answers] == [200, 503, 400] * 4


def test_a_large_form_upload_never_reaches_the_disk(url, monkeypatch):
    monkeypatch.delattr(tempfile, "TemporaryFile")
    as_form = requests.post(f"{url}/predict", files={"any name": bmp(700)})
    assert as_form.ok and as_form.json() == requests.post(f"{url}/predict", bmp(700)).json()


FORM = {"Content-Type": "multipart/form-data; boundary=x"}
BAD = {
    "empty": ({}, 400, "empty"),
    "text": ({"data": b"words"}, 400, "not an image"),
    "a path": ({"data": __file__}, 400, "not an image"),
    "cut short": ({"data": bmp(16)[:200]}, 400, "cut short"),
    "two files": ({"files": {"a": bmp(8), "b": bmp(8)}}, 400, "2 files"),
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
    assert refusal.json()["refer"] is True


def test_it_describes_itself(url):
    assert url.startswith("http://127.0.0.1:")
    health = requests.get(f"{url}/health").json()
    assert (health["classes"], health["verdict"]["grade"]) == (CLASSES, "not shown to work")
    paths = requests.get(f"{url}/openapi.json").json()["paths"]
    assert "multipart/form-data" in paths["/predict"]["post"]["requestBody"]["content"]


@pytest.mark.parametrize("address", ["", "health", "openapi.json"])
def test_only_known_names_are_answered(url, address):
    def status(**headers):
        return requests.get(f"{url}/{address}", headers=headers).status_code

    for name in ("localhost:80", "LOCALHOST", "127.0.0.2", "[::1]:8000", "scans.test:443"):
        assert status(Host=name, Origin=f"http://{name}") == 200
    for name in ("other.test", "127.0.0.1.other.test", "localhost.other.test", "[", "192.0.2.1"):
        assert status(Host=name) == status(Origin=f"http://{name}") == 400
    assert status(Origin="null") == 400


WHOLE = header("/predict", 0)
STALLS = {
    "nothing": (b"", b""),
    "half a header": (WHOLE[:30], b""),
    "half a body": (header("/predict", 9) + b"x", b"HTTP/1.1 408"),
    "half a second header": (WHOLE + WHOLE[:30], b"HTTP/1.1 400"),
}


@pytest.mark.parametrize(("sent", "start"), STALLS.values(), ids=STALLS)
def test_a_stalled_connection_is_closed(url, monkeypatch, sent, start):
    monkeypatch.setattr(uploads, "SECONDS_OF_SILENCE", 0.5)
    with connect(url, sent) as connection, connection.makefile("rb") as answer:
        assert answer.read()[:12] == start  # it returns once the service has closed


def upload_of(pieces, pause=0.0):
    async def receive():
        await asyncio.sleep(pause)
        return {"type": "http.request", "body": pieces.pop(0), "more_body": bool(pieces)}

    return Request({"type": "http", "headers": []}, receive)


def test_a_trickle_runs_out_of_time(monkeypatch):
    async def read():
        async with uploads.Uploads(1000).file_of(upload_of([b"x"] * 100, pause=0.01)):
            pass

    monkeypatch.setattr(uploads, "SECONDS_OF_SILENCE", 0.1)
    with pytest.raises(uploads.HTTPException, match="408"):
        asyncio.run(read())


def test_uploads_wait_for_memory_and_all_arrive():
    reader, held = uploads.Uploads(100), []

    async def read(number):
        async with reader.file_of(upload_of([bytes([number]) * 10] * 10)) as file:
            held.append(sum(reader._held.values()))
            await asyncio.sleep(0)
            return file

    async def read_all():
        return await asyncio.wait_for(asyncio.gather(*map(read, range(30))), PATIENCE)

    assert asyncio.run(read_all()) == [bytes([number]) * 100 for number in range(30)]
    assert 400 <= max(held) <= 500


def test_an_abandoned_heatmap_is_not_drawn_and_delays_no_answer(monkeypatch):
    drawn, queued, go_on, dropped = [], threading.Semaphore(0), threading.Event(), threading.Event()
    explain = Workers.explain

    class Slow(MeanColour):
        def evidence(self, pixels, slope):
            drawn.append(go_on.wait(PATIENCE))
            return super().evidence(pixels, slope)

    def watched(*arguments):
        work = explain(*arguments)
        work.add_done_callback(lambda work: work.cancelled() and dropped.set())
        queued.release()
        return work

    monkeypatch.setattr(Workers, "explain", watched)
    request = header("/explain?label=green", len(png(RED))) + png(RED)
    with (
        unseen.serve(colour_model(Slow()), port=0) as service,
        connect(service.url, request) as kept,
    ):
        assert queued.acquire(timeout=PATIENCE)
        with connect(service.url, request):
            assert queued.acquire(timeout=PATIENCE)
        assert dropped.wait(PATIENCE)
        assert requests.post(f"{service.url}/predict", png(RED)).ok
        go_on.set()
        assert kept.recv(12) == b"HTTP/1.1 200"
    assert drawn == [True]


def test_only_an_address_that_others_can_reach_is_warned_of(monkeypatch):
    warned = []
    monkeypatch.setattr(log, "warning", lambda text, address: warned.append(address))
    for address in ("127.0.0.1", "::1", "0.0.0.0"):
        warn_if_exposed(address)
    assert warned == ["0.0.0.0"]


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(ValueError, match="--port"):
        unseen.serve(colour_model(), port=taken.getsockname()[1])
