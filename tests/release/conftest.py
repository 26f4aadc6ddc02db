import pytest

from unseen.learners import registry


@pytest.fixture(autouse=True)
def _methods_are_forgotten(monkeypatch):
    """There is no public way to take back `register`, and other tests go through every method."""
    for name in registry.method_names():  # built-in ones register on import, so only once
        registry.method_class(name)
    monkeypatch.setattr(registry, "_registered", dict(registry._registered))
