import pytest
from toys import toy_data, toy_plan

from unseen.deep.training.run import run


@pytest.fixture(scope="session")
def first(tmp_path_factory):
    """The folder of a frozen model of three classes."""
    data, folder = toy_data(per_class=16), tmp_path_factory.mktemp("first") / "model"
    return run(data, toy_plan("anchored", data, preset="quick"), folder).folder
