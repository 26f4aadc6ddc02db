import shutil
import tarfile
import zipfile
from pathlib import Path

import pytest

from unseen.data.load import load_data
from unseen.data.readers import archives
from unseen.support.errors import UserError


def packed(root, kind="zip"):
    return Path(shutil.make_archive(root.parent / "packed", kind, root.parent, root.name))


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar"])
def test_archives_give_the_same_data_even_after_the_cache_is_damaged(root, pictures, kind):
    archive = packed(root, kind)
    data = load_data(archive)
    assert pictures.are_in(data)
    assert data.name == "packed"
    Path(data.paths[0]).unlink()
    assert pictures.are_in(load_data(archive))


def test_an_archive_may_hold_a_table_and_use_backslashes(root, tmp_path, pictures):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        lines = ["path,label,domain"]
        for number, (name, label, domain) in enumerate(pictures.rows):
            archive.write(root / name, f"study\\images\\{number}.png")
            lines.append(f"images/{number}.png,{label},{domain}")
        archive.writestr("study\\labels.csv", "\n".join(lines))
    assert pictures.are_in(load_data(tmp_path / "a.zip"))


def test_members_stay_inside_the_cache(root, cache):
    archive = packed(root)
    with zipfile.ZipFile(archive, "a") as opened:
        opened.writestr("../../../outside.png", "x")
    with pytest.raises(UserError, match=r"outside\.png.*points outside"):
        load_data(archive)
    assert not list(root.parent.rglob("outside.png"))
    assert not list(cache.rglob("*.png"))


def test_links_are_copied_only_from_within_the_archive(root, tmp_path, pictures):
    (root / "north/cat/copy.png").symlink_to("0.png")
    data = load_data(packed(root, "tar"))
    assert [problem.kind for problem in data.problems] == ["duplicate"]
    (root / "north/cat/out.png").symlink_to(pictures.write(tmp_path / "private.png"))
    with pytest.raises(UserError, match=r"out\.png.*points outside"):
        load_data(packed(root, "gztar"))


@pytest.mark.parametrize("kind", ["zip", "gztar", "tar"])
def test_a_cut_archive_is_named(root, kind):
    archive = packed(root, kind)
    end = archive.stat().st_size // 2
    if kind == "tar":  # exactly between two members, where tarfile sees nothing wrong
        with tarfile.open(archive) as opened:
            end = opened.getmembers()[-1].offset
    archive.write_bytes(archive.read_bytes()[:end])
    with pytest.raises(UserError, match="damaged"):
        load_data(archive)


@pytest.mark.parametrize("limit", ["MAX_MEMBERS", "MAX_UNPACKED_BYTES"])
@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_limits_are_enforced(root, monkeypatch, limit, kind):
    monkeypatch.setattr(archives, limit, 5)
    with pytest.raises(UserError, match="the limit"):
        load_data(packed(root, kind))
