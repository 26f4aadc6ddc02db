import os
import shutil
from pathlib import Path

import pytest

from unseen.support import outputs
from unseen.support.errors import UserError
from unseen.support.outputs import adopt, claimed, is_output, output_file, output_folder

MODEL = {"about.json": "{}", "head.bin": "weights", "encoder/graph.onnx": "graph"}


def write(path, text):
    with output_file(path) as scratch:
        scratch.write_text(text)


def fill(folder):
    with output_folder(folder) as scratch:
        for name, text in MODEL.items():
            (scratch / name).parent.mkdir(exist_ok=True)
            (scratch / name).write_text(text)


def visible(folder):
    files = {str(path.relative_to(folder)): path for path in folder.rglob("*") if path.is_file()}
    return {name: path.read_text() for name, path in files.items() if "/." not in f"/{name}"}


def killed(work, before_rename):
    """Whether `work` got as far as this rename, at which its process ends with no cleaning up."""
    if child := os.fork():
        return os.waitpid(child, 0)[1] != 0
    count = iter(range(before_rename))

    def fatal(rename):
        return lambda *paths: os._exit(1) if next(count, None) is None else rename(*paths)

    try:
        os.rename, os.replace = fatal(os.rename), fatal(os.replace)
        work()
    finally:
        os._exit(0)


def test_our_file_is_replaced_even_in_a_copy_of_its_folder(tmp_path):
    write(tmp_path / "a/out.csv", "first")
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    write(tmp_path / "b/out.csv", "second")
    assert visible(tmp_path) == {"a/out.csv": "first", "b/out.csv": "second"}
    assert sorted(os.listdir(tmp_path / "b")) == [outputs.RECORD, "out.csv"]  # noqa: PTH208


@pytest.mark.parametrize("theirs", ["edited", "renamed", "written meanwhile", "linked"])
def test_a_users_file_is_kept(tmp_path, theirs):
    write(path := tmp_path / "out.csv", "ours")
    if theirs == "edited":
        path.write_text("OURS")
    elif theirs == "renamed":
        path = path.rename(tmp_path / "keep.csv")
    elif theirs == "linked":
        (tmp_path / "table.csv").write_text("OURS")
        path.unlink()
        path.symlink_to("table.csv")
    with pytest.raises(UserError, match="would be lost"), output_file(path) as scratch:
        scratch.write_text("new")
        path.write_text("OURS")
    assert path.read_text().lower() == "ours" and not is_output(path)


def test_an_adopted_file_is_ours_though_the_record_was_cut_short(tmp_path):
    write(tmp_path / "a", "a")
    record = tmp_path / outputs.RECORD
    record.write_bytes(record.read_bytes()[:-9])
    (old := tmp_path / "old\n\udcff.csv").write_text("old")
    assert not is_output(old)
    adopt([old, tmp_path / "absent"])
    outputs._last_read.clear()
    assert is_output(old) and not is_output(tmp_path / "a")


def test_a_file_has_one_writer_and_its_neighbours_are_free(tmp_path):
    with claimed(tmp_path), output_file(tmp_path / "a") as scratch:
        scratch.write_text("a")
        write(tmp_path / "b", "b")
        with pytest.raises(UserError, match="Another command"):
            write(tmp_path / "a", "other")
    assert visible(tmp_path) == {"a": "a", "b": "b"}


def test_a_file_is_still_ours_after_a_kill(tmp_path):
    write(path := tmp_path / "out.csv", "first")
    assert killed(lambda: write(path, "second"), 0)
    assert path.read_text() == "first" and is_output(path)
    write(path, "third")
    assert {entry.name for entry in tmp_path.iterdir()} == {outputs.RECORD, "out.csv"}


@pytest.mark.parametrize("step", range(4))
def test_a_folder_is_not_described_until_whole_and_a_rerun_mends_it(tmp_path, monkeypatch, step):
    monkeypatch.chdir(tmp_path)
    assert killed(lambda: fill(Path()), step)
    assert "about.json" not in visible(tmp_path)
    assert outputs.is_unfinished(tmp_path) == (step > 0)
    fill(Path())
    assert visible(Path.cwd()) == MODEL and not outputs.is_unfinished(tmp_path)
    assert all(is_output(tmp_path / name) for name in MODEL)


def test_a_rerun_keeps_what_the_user_put_in_a_half_filled_folder(tmp_path):
    assert killed(lambda: fill(tmp_path), 2)
    (tmp_path / "encoder/notes.txt").write_text("mine")
    with pytest.raises(UserError, match="already holds encoder"):
        fill(tmp_path)
    assert visible(tmp_path)["encoder/notes.txt"] == "mine"


def test_a_failure_leaves_no_folder(tmp_path):
    with pytest.raises(ZeroDivisionError), output_folder(tmp_path / "model") as scratch:
        (scratch / "half").write_text("half")
        raise ZeroDivisionError
    assert not list(tmp_path.iterdir())
