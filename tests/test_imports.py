"""Commands start quickly, and the default path stays clear of PyTorch."""

import subprocess
import sys

LOADED = """
import contextlib, sys
from unseen.cli import main

def loaded(*names):
    print([name for name in names if name in sys.modules], file=sys.stderr)

with contextlib.suppress(SystemExit):
    main(["predict", "--help"])
loaded("unseen.cli.predict", "unseen.cli.compare")
with contextlib.suppress(SystemExit):
    main(["--help"])
loaded("numpy", "pandas", "PIL", "fastapi")
import unseen.api.runs, unseen.api.models, unseen.service.server, unseen.study.sharding
loaded("torch", "sklearn", "matplotlib")
"""


def test_only_what_is_needed_is_imported():
    ended = subprocess.run([sys.executable, "-c", LOADED], capture_output=True, text=True)
    assert ended.stderr.splitlines() == ["['unseen.cli.predict']", "[]", "[]"]
    assert "domainbed" in ended.stdout
