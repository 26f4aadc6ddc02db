import pytest
from toys import FROZEN, SIDE, toy_data

import unseen
from unseen.cli import main


@pytest.fixture(scope="session")
def first(tmp_path_factory):
    """The folder of a frozen model of three classes."""
    folder = tmp_path_factory.mktemp("first") / "model"
    return unseen.train(toy_data(per_class=16), out=folder, image_size=SIDE, **FROZEN).folder


@pytest.fixture
def command(capsys):
    """Runs unseen, and gives its exit status and what it printed."""

    def call(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        return stopped.value.code or 0, capsys.readouterr()

    return call
