import pandas as pd
import pytest
from tiny_models import save_tiny_vit
from toys import SIDE, toy_folder

import unseen


@pytest.fixture(scope="session")
def frame(tmp_path_factory):
    """A row for each toy image, in no order, with an index that is not its position."""
    files = sorted(
        toy_folder(tmp_path_factory.mktemp("toys"), classes=2, per_class=20).rglob("*.png")
    )
    rows = [(str(file), file.parent.name, file.parent.parent.name) for file in files]
    return pd.DataFrame(rows, columns=["scan", "finding", "ward"]).sample(frac=1, random_state=0)


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """The default preset, on a transformer that needs no download."""
    return {"backbone": str(save_tiny_vit(tmp_path_factory.mktemp("vit"))), "image_size": SIDE}


@pytest.fixture(scope="session")
def columns():
    return {"path_column": "scan", "label_column": "finding", "domain_column": "ward"}


@pytest.fixture(scope="session")
def run(frame, columns, small):
    return unseen.train(frame, **columns, **small)


@pytest.fixture(scope="session")
def model(run):
    return unseen.load_model(run)
