import sys

import pytest
from toys import toy_folder

from unseen.cli import main
from unseen.learners import registry
from unseen.support import plugins


@pytest.fixture(autouse=True)
def forget(monkeypatch):
    """Calling it leaves the process as one that has loaded none of the user's code."""
    for name in registry.method_names():  # built-in ones register on import, so only once
        registry.method_class(name)
    built_in = dict(registry._registered)

    def clear():
        registry._registered.clear()
        registry._registered.update(built_in)
        for registered in (plugins.backbones, plugins.augmentations, plugins.loaded_files):
            registered.clear()

    monkeypatch.setattr(sys, "path", list(sys.path))
    yield clear
    clear()


@pytest.fixture
def command(tmp_path, monkeypatch, capsys, forget):
    """Run a command afresh beside a folder named data, and give its status and both streams."""
    monkeypatch.chdir(tmp_path)
    toy_folder(tmp_path / "data", per_class=4)

    def run(*arguments):
        forget()
        with pytest.raises(SystemExit) as stop:
            main(list(arguments))
        printed = capsys.readouterr()
        return stop.value.code or 0, printed.out, " ".join(printed.err.split())

    return run
