"""Against a hub of our own on the loopback interface, through the library's real client."""

import hashlib
import logging
import shutil
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest
from huggingface_hub import constants, file_download, utils
from tiny_models import MEAN, save_image_text, save_tiny_vit

from unseen.deep.backbones import hub as our_hub
from unseen.deep.backbones.load import load_backbone
from unseen.support.errors import UserError

COMMITS = {"main": "a" * 40, "v1": "b" * 40}


class Hub(BaseHTTPRequestHandler):
    """Serves ROOT/model/revision/file as /someone/model/resolve/revision/file."""

    def do_HEAD(self):
        _, model, _, revision, name = self.path.strip("/").split("/")
        self.server.asked.append((self.command, name))
        revision = {commit: tag for tag, commit in COMMITS.items()}.get(revision, revision)
        path = self.server.root / model / revision / name
        content = path.read_bytes() if path.is_file() else b""
        places = {"Entry": path, "Revision": path.parent, "Repo": path.parent.parent}
        absent = [f"{kind}NotFound" for kind, place in places.items() if not place.exists()]
        fault = "GatedRepo" if model == "gated" else absent[-1] if absent else None
        self.send_response(403 if model == "gated" else 404 if fault else 200)
        self.send_header("X-Error-Code", fault or "")
        self.send_header("X-Repo-Commit", COMMITS.get(revision, ""))
        self.send_header("ETag", hashlib.sha256(content).hexdigest())
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return content

    def do_GET(self):
        if "/resolve/" in self.path:
            self.wfile.write(self.do_HEAD())
        else:
            self.send_error(404)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        server.root, server.asked = tmp_path / "served", []
        address = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        # Before 1.0, the client keeps a copy of the template, and being offline in its sessions.
        monkeypatch.setattr(file_download, "HUGGINGFACE_CO_URL_TEMPLATE", template, raising=False)
        forget_sessions = getattr(utils, "reset_sessions", lambda: None)
        forget_sessions()
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "downloads"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()
        forget_sessions()


def test_a_sharded_model_is_announced_and_downloaded_once(hub, monkeypatch, caplog):
    def before_any_shard(record):
        assert not any(a == "GET" and name.endswith(".safetensors") for a, name in hub.asked)
        return True

    folder = hub.root / "clip" / "main"
    save_image_text("clip", folder, max_shard_size="50KB")
    sizes = [path.stat().st_size for path in folder.glob("*.safetensors")]
    monkeypatch.setattr(our_hub, "_BYTES_WORTH_A_NOTICE", 50_000)
    monkeypatch.setattr(logging.getLogger("unseen"), "handlers", [caplog.handler])
    monkeypatch.setattr(caplog.handler, "filters", [before_any_shard])
    with caplog.at_level(logging.INFO, "unseen"):
        backbone = load_backbone("someone/clip", image_size=16)
    assert f"{len(sizes)} files of someone/clip ({sum(sizes) / 1000:.1f} kB)" in caplog.text
    assert backbone.architecture["mean"] == MEAN  # from processor_config.json
    assert backbone.key == load_backbone(str(folder), image_size=16).key
    hub.asked.clear()
    load_backbone("someone/clip", image_size=16)
    assert not hub.asked


def test_a_revision_can_be_given_and_is_recorded(hub):
    save_tiny_vit(hub.root / "vit" / "main", depth=2)
    save_tiny_vit(hub.root / "vit" / "v1", depth=1)
    for tail, tag, depth in (("", "main", 2), ("@v1", "v1", 1), (f"@{COMMITS['v1']}", "v1", 1)):
        architecture = load_backbone(f"someone/vit{tail}", image_size=16).architecture
        assert (architecture["revision"], architecture["depth"]) == (COMMITS[tag], depth)


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("someone/gated", "accept its terms.*hf auth login"),
        ("someone/absent", "Check the name. If the model is private"),
        ("someone/vit@v9", "a branch, a tag or a commit"),
    ],
)
def test_a_refusal_names_its_way_out(hub, name, advice):
    save_tiny_vit(hub.root / "vit" / "main")
    with pytest.raises(UserError, match=f"(?s){name}.*{advice}"):
        load_backbone(name, image_size=16)


@pytest.mark.parametrize("name", ["facebook/dinov2-small", "timm/resnet18.a1_in1k"])
def test_a_model_that_cannot_be_downloaded_says_what_to_do(hub, monkeypatch, name):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(UserError, match=f"(?s){name}.*--backbone FOLDER"):
        load_backbone(name, image_size=32)


def test_a_normalisation_that_cannot_be_fetched_is_not_assumed(hub, tmp_path, monkeypatch):
    save_tiny_vit(hub.root / "vit" / "main")
    load_backbone("someone/vit", image_size=16)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    load_backbone("someone/vit", image_size=16)  # the cache knows that the model has no such file
    shutil.rmtree(tmp_path / "downloads" / "models--someone--vit" / ".no_exist")
    with pytest.raises(UserError, match="Cannot download"):
        load_backbone("someone/vit", image_size=16)


def test_a_pinned_name_stands_for_its_commit_unless_another_is_given(hub, monkeypatch):
    save_tiny_vit(hub.root / "vit" / "main", depth=2)
    save_tiny_vit(hub.root / "vit" / "v1", depth=1)
    monkeypatch.setitem(our_hub.PINNED, "someone/vit", COMMITS["v1"])
    assert load_backbone("someone/vit", image_size=16).architecture["depth"] == 1
    assert load_backbone("someone/vit@main", image_size=16).architecture["depth"] == 2
