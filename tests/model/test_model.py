import stat

from toys import toy_data, toy_plan

from unseen.deep.training.run import run
from unseen.model.model import BACKBONE_FILE


def test_runs_share_their_frozen_backbone_unless_one_was_made_read_only(tmp_path, monkeypatch):
    monkeypatch.setenv("UNSEEN_CACHE", str(tmp_path / "cache"))
    data = toy_data()

    def backbone_of(name):
        plan = toy_plan("erm", data, preset="quick", steps=1)
        return run(data, plan, tmp_path / name).folder / BACKBONE_FILE

    first = backbone_of("first")
    assert backbone_of("second").samefile(first)
    first.chmod(0o444)
    third = backbone_of("third")
    assert third.stat().st_mode & stat.S_IWUSR and third.read_bytes() == first.read_bytes()
