"""What every command owes its user, whichever one it is."""

import io
import shutil
import sys

import pytest
from toys import TOY, toy_folder

from unseen.cli import main
from unseen.data import load

SMALL = ["--preset=scratch", *(f"--set={key}={value}" for key, value in TOY.items())]


@pytest.fixture
def unseen(tmp_path, monkeypatch, capsys, caplog):
    """Run a command beside a folder named data, and give its status and its messages."""
    monkeypatch.chdir(tmp_path)
    toy_folder(tmp_path / "data", per_class=5)

    def run(*arguments):
        caplog.clear()
        with pytest.raises(SystemExit) as stop:
            main(list(arguments))
        return stop.value.code, capsys.readouterr().err + caplog.text

    return run


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["compare", "--methods", "pome"], "Did you mean 'poem'"),
        (["train", "--set", "lr=fast"], "lr must be a number"),
        (["train", "--set", "coral.weight=2"], "not among the methods"),
        (["train", "--set", "auto.lr=1"], "auto has no options"),
        (["search", "--set", "coral.weight=2"], "not among the methods"),
        (["search", "--set", "preset=scratch"], "--preset"),
    ],
)
def test_a_slip_is_caught_before_the_data_is_read(unseen, monkeypatch, arguments, message):
    monkeypatch.setattr(load, "examine", lambda *_: pytest.fail("the data was read"))
    status, messages = unseen(*arguments, "data", "--out", "out")
    assert status == 2 and message in messages


def test_an_option_that_no_default_method_takes_is_refused(unseen):
    status, messages = unseen("compare", "data", "--set", "coral.weight=2", "--out", "out", *SMALL)
    assert status == 2 and "not among the methods" in messages


def test_search_and_evaluate_say_which_images_they_skipped(unseen, tmp_path):
    (tmp_path / "data/d0/c0/broken.png").write_bytes(b"not a picture")
    one_run = ["--configurations=1", "--trials=1", "--holdout=d0", "--methods=,", *SMALL]
    status, messages = unseen("search", "data", "--skip-bad", "--out", "out", *one_run)
    assert status == 0 and "broken.png" in messages
    shutil.rmtree(tmp_path / "data/d1/c1")
    status, messages = unseen("evaluate", "out/erm_d0_t0_c0", "data", "--skip-bad")
    assert status == 0 and "broken.png" in messages and "has no images of" not in messages


def test_an_out_that_cannot_be_written_is_the_users_mistake(unseen, tmp_path):
    assert unseen("train", "data", "--method", "erm", "--out", "model", *SMALL)[0] == 0
    (tmp_path / "file").touch()
    status, messages = unseen("predict", "model", "data/d0", "--out", "file/labels.csv")
    assert status == 2 and "Cannot write to" in messages and "--out" in messages


def test_a_name_that_the_output_cannot_encode_is_escaped(unseen, tmp_path, monkeypatch):
    (tmp_path / "data/d0").rename(tmp_path / "data/北京")
    output = io.TextIOWrapper(io.BytesIO(), "cp1252")
    monkeypatch.setattr(sys, "stdout", output)
    assert unseen("inspect", "data")[0] == 0
    assert rb"\u5317\u4eac" in output.buffer.getvalue()
