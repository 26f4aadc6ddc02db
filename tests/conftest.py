import gc
import os

import pytest
import simulated_device
import torch
from hypothesis import settings

settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")

# Some tests import ONNX Runtime before unseen.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# Tests are tiny and run side by side, so more threads would only contend.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)


def pytest_addoption(parser):
    parser.addoption("--device", help="Where tests/devices run: cuda, mps or simulated.")


def pytest_configure(config):
    if config.getoption("device") == simulated_device.NAME and simulated_device.is_possible():
        simulated_device.install()


def pytest_collection_finish():
    # Or every full collection walks all the objects that the imports made.
    gc.freeze()


@pytest.fixture(autouse=True, scope="session")
def _private_cache_and_no_hub(tmp_path_factory, pytestconfig):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("UNSEEN_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("kept")))
        patch.setenv("HF_HUB_OFFLINE", "1")
        if not pytestconfig.getoption("device"):
            patch.setenv("CUDA_VISIBLE_DEVICES", "")
        yield
