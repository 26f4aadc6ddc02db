import re
from pathlib import Path

import pytest
from commands import toy_flags
from toys import toy_folder

from unseen.cli import main


@pytest.fixture
def printed(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    toy_folder(tmp_path / "data", per_class=4)

    def run(command, *flags):
        with pytest.raises(SystemExit) as stop:
            main([command, "data", "--out=out", "--holdout=d0", *toy_flags(steps=2), *flags])
        assert not stop.value.code
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize(
    ("arguments", "summary"),
    [
        (
            ["compare", "--methods=erm,erm[lr=0.1]"],
            r"erm +3 +3 .*MB\nerm\[lr=0.1\] +3 +3 .*6 runs, 6 to",
        ),
        (["train", "--method=coral"], r"coral +1 +1 .*1 run, 1 to train. One worker"),
        (
            ["search", "--configurations=2", "--trials=2"],
            r"erm +4 +4 .*4 runs, 4 to train. One worker",
        ),
    ],
)
def test_a_dry_run_sums_up_each_method_and_writes_nothing(printed, arguments, summary):
    listed = printed(*arguments, "--dry-run")
    assert re.search(summary, listed, re.S)
    assert not Path("out").exists()


def test_a_dry_run_tells_what_is_done_already(printed):
    printed("compare", "--methods=erm", "--seeds=1")
    listed = printed("compare", "--methods=erm", "--seeds=2", "--dry-run")
    assert re.search(r"erm +2 +1 ", listed)
    assert "2 runs, 1 to train" in listed
