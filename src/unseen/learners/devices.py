"""What can be said of devices and processes without importing PyTorch, which takes seconds."""

import os


def process_count() -> int:
    """How many processes torchrun started for this run."""
    return int(os.environ["WORLD_SIZE"]) if "LOCAL_RANK" in os.environ else 1
