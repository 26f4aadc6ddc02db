import csv
import errno
import io
from pathlib import PurePath

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from unseen.deep.tensor_files import load_state, save_state
from unseen.support.array_files import DamagedFile
from unseen.support.errors import UnseenError, UserError, needs_torch
from unseen.support.faults import explained
from unseen.support.files import atomic, read_versioned, slug, write_json, write_rows


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (path := tmp_path / "result.json").write_text("old")
    with pytest.raises(RuntimeError), atomic(path) as scratch:
        scratch.write_text("half")
        raise RuntimeError
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [(path.name, "old")]


@given(st.text(), st.text())
def test_slugs_stay_in_their_folder_and_apart(one, other):
    assert len(PurePath(slug(one)).parts) == 1
    assert not set(slug(one)) & set("./\\:")
    assert (slug(one).lower() == slug(other).lower()) == (one == other)
    assert slug(one + "A") != slug(one + "a")


def through_csv(rows):
    write_rows(stream := io.StringIO(newline=""), rows)
    return list(csv.reader(io.StringIO(stream.getvalue(), newline="")))


def test_a_formula_stays_text_in_a_csv_and_other_names_stay_as_they_are():
    formulas = ["=1+1", "@SUM(A1)", "-2+3", "+A1", "\t=1", "\r=1", "-cmd|'/c x'!A0", "+now()"]
    names = ["+", "-", "++", "+/-", "-15", "+1e-3", "-5%", "+ve", "a,b", "a\r=1", "CD4+", "'"]
    assert through_csv([formulas, names]) == [[f"'{cell}" for cell in formulas], names]


@given(st.lists(st.lists(st.text('a\r\n",\x85 '), min_size=1)))
def test_no_name_splits_a_csv_row(rows):
    assert through_csv(rows) == rows


def test_a_missing_pytorch_is_told_apart_from_a_missing_module_of_the_users():
    with (
        pytest.raises(UserError, match=r"Training needs .* pip install \.$"),
        needs_torch("Training"),
    ):
        raise ModuleNotFoundError(name="torch.nn")
    with pytest.raises(ModuleNotFoundError), needs_torch("Training"):
        raise ModuleNotFoundError(name="mine")


def test_a_newer_format_is_refused(tmp_path):
    write_json(tmp_path / "config.json", {"format": 2})
    with pytest.raises(UserError, match=r"format 2.*Upgrade"):
        read_versioned(tmp_path / "config.json", 1)


def test_nested_state_comes_back_as_it_was(tmp_path):
    shared = torch.arange(6.0).reshape(2, 3)
    state = {
        0: [shared, shared.T],
        "x": (0.1, {"empty": torch.zeros(0)}),
        "half": shared.bfloat16(),
    }
    save_state(tmp_path / "state", state)
    torch.testing.assert_close(load_state(tmp_path / "state"), state, rtol=0, atol=0)


@pytest.mark.parametrize("damage", [lambda b: b[:-3], lambda b: b[:-1] + b"\x7f", lambda b: b""])
def test_damage_is_noticed(tmp_path, damage):
    save_state(path := tmp_path / "state", [torch.ones(4)])
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(DamagedFile):
        load_state(path)


def test_a_full_disk_is_named_by_where_a_copy_was_going():
    with pytest.raises(UnseenError, match="writing to out "), explained():
        raise OSError(errno.ENOSPC, "No space left on device", "cache/a", None, "out/a")
