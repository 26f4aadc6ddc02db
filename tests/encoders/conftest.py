import pytest
from tiny_models import save_image_text, save_tiny_vit


@pytest.fixture(scope="session")
def folders(tmp_path_factory):
    """A tiny backbone of each family that has a graph, for 16 px."""
    root = tmp_path_factory.mktemp("backbones")
    save_tiny_vit(root / "dinov2", depth=4)
    for kind in ("siglip", "clip"):
        save_image_text(kind, root / kind)
    return root


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("UNSEEN_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"
