import stat

from toys import toy_data, toy_plan

from unseen.study.run import run


def test_runs_share_their_frozen_backbone_unless_one_was_made_read_only(tmp_path, monkeypatch):
    monkeypatch.setenv("UNSEEN_CACHE", str(tmp_path / "cache"))
    data = toy_data()

    def backbone_of(name):
        plan = toy_plan("erm", data, preset="quick", steps=1)
        return next(run(data, plan, tmp_path / name).folder.glob("encoder-*"))

    first = backbone_of("first")
    assert backbone_of("second").samefile(first)
    first.chmod(0o444)
    third = backbone_of("third")
    assert third.stat().st_mode & stat.S_IWUSR and third.read_bytes() == first.read_bytes()
