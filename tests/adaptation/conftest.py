import pytest
from toys import FROZEN, SIDE, toy_data

import unseen


@pytest.fixture(scope="session")
def first(tmp_path_factory):
    """The folder of a frozen model of three classes."""
    folder = tmp_path_factory.mktemp("first") / "model"
    return unseen.train(toy_data(per_class=16), out=folder, image_size=SIDE, **FROZEN).folder
