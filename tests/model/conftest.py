import pytest
from toys import toy_folder, toy_plan

from unseen.cli import main
from unseen.data.load import load_data
from unseen.study.run import run


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A folder of two classes, and a model that was trained without its domain d2."""
    root = tmp_path_factory.mktemp("deployed")
    data = load_data(toy_folder(root / "images", classes=2, per_class=30))
    run(data, toy_plan("erm", data, steps=30, eval_every=30, holdout=["d2"]), root / "model")
    return root / "images", root / "model"


@pytest.fixture
def command(capsys):
    """Runs unseen, and gives its exit status and standard output."""

    def call(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        return stopped.value.code, capsys.readouterr().out

    return call
