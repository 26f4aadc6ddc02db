import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from fake_runs import fake_comparison
from toys import FROZEN, SIDE, toy_arrays

import unseen
from unseen.api.reporting import read_findings
from unseen.cli import main
from unseen.model.model import Model
from unseen.report import views
from unseen.report.feature_map import feature_map
from unseen.report.page import comparison_page
from unseen.support.outputs import RECORD

QUICK = {"methods": "lda", "seeds": 2, "image_size": SIDE, **FROZEN}


@pytest.fixture(scope="module")
def data():
    images, labels, sites = toy_arrays(classes=2)
    labels[0] = "c1"  # a sure mistake
    return unseen.load_data(images, labels=labels, domains=[f"<i>{site}" for site in sites])


@pytest.fixture(scope="module")
def compared(data, tmp_path_factory):
    return unseen.compare(data, out=tmp_path_factory.mktemp("views"), **QUICK).folder


def test_mistakes_are_of_held_out_sites_and_examples_of_trained_ones(compared, data):
    stored = views.Views(**json.loads((compared / views.VIEWS).read_text()))
    assert ("image 0", "c1", "c0") in [(m.path, m.label, m.explained) for m in stored.mistakes]
    assert all(mistake.held_out for mistake in stored.mistakes)
    assert {one.domain for one in stored.sites if not one.held_out} == set(data.domains)
    page = (compared / "report.html").read_text()
    assert all(one.source in page for one in stored.sites) and "<i>d0" not in page
    assert stored.thumbnails[0] in page and len(stored.features.points) == len(data)


def test_they_are_drawn_once_and_outlast_the_data(compared, data, tmp_path, monkeypatch):
    monkeypatch.setattr(views, "heatmaps_of", lambda *_: pytest.fail("drawn again"))
    moved = shutil.copytree(compared, tmp_path / "moved")
    unseen.compare(data, out=moved, **QUICK)
    with pytest.raises(SystemExit, match="0"):
        main(["report", str(moved), "--out", str(tmp_path / "again")])
    assert (tmp_path / "again/report.html").read_text() == (moved / "report.html").read_text()


def test_a_failure_costs_only_the_heatmaps(compared, data, tmp_path, monkeypatch):
    monkeypatch.setattr(Model, "heatmap", lambda *_, **__: 1 / 0)
    moved = shutil.copytree(compared, tmp_path / "moved")
    (moved / views.VIEWS).unlink()
    unseen.compare(data, out=moved, **QUICK)
    page = (moved / "report.html").read_text()
    assert "looks at" not in page and "data:image/jpeg" in page  # the mistakes are still shown


def test_a_users_file_of_that_name_is_kept(data, tmp_path):
    (tmp_path / views.VIEWS).write_text("[]")
    with pytest.raises(ValueError, match="would be lost"):
        unseen.compare(data, out=tmp_path, **QUICK)


def test_the_map_shows_features_that_know_the_site_and_not_the_class():
    random = np.random.default_rng(0)
    sites, labels = np.arange(60) % 10, np.arange(60) // 30
    features = 10 * np.eye(10)[sites] + random.normal(size=(60, 10))
    found = feature_map(features, sites.astype(str), labels.astype(str))
    by_site, by_class = found.colourings.values()
    assert (by_site.alike, by_site.by_chance) == (1, pytest.approx(5 / 59))
    assert by_class.alike < 0.65
    points = np.array(found.points)
    gaps = np.linalg.norm(points[:, None] - points, axis=2) + 1000 * np.eye(60)
    assert np.mean(sites[gaps.argmin(1)] == sites) > 0.9
    assert feature_map(np.ones((60, 4)), sites, labels) is None


def test_format_1_still_opens(compared, data, tmp_path):
    moved = shutil.copytree(compared, tmp_path / "moved")
    picture = {"path": "a.png", "domain": "d0", "label": "c0", "explained": "c1", "held_out": True}
    colouring = {"names": ["c0"], "alike": 0.5, "by_chance": 0.25}
    sample = {"format": 1, "runs": [], "fingerprint": data.fingerprint, "method": "lda"} | {
        "held_out": ["d0"],
        "mistakes": [picture | {"source": "data:image/jpeg;base64,AAAA"}],
        "sites": [],
        "features": {"points": [[3.0, 97.0]], "colourings": {"class": colouring}},
    }
    (moved / views.VIEWS).write_text(json.dumps(sample))
    (moved / RECORD).unlink()  # that release kept none
    with pytest.raises(SystemExit, match="0"):
        main(["report", str(moved)])
    page = (moved / "report.html").read_text()
    assert "base64,AAAA" in page and "Chance would give 25.0%" in page


def test_the_runs_of_the_first_releases_show_their_own_thumbnails_and_paths():
    for sample in ("v1/study/comparison", "v1/poem"):
        comparison = read_findings([Path(__file__).parents[1] / "formats" / sample]).comparison
        heldout, page = comparison.leading.best.runs[0].heldout(), comparison_page(comparison)
        at = np.flatnonzero(heldout.thumbnails != "")[0]
        assert heldout.thumbnails[at] in page
        assert f"{Path(heldout.paths[at]).name}</small>" in page and "/tmp" not in page


def test_a_report_of_several_folders_keeps_the_paths_of_each(compared, tmp_path):
    fake_comparison(tmp_path, {"erm": 0.8})
    other, ours = read_findings([tmp_path, compared]).comparison.rankings
    assert not other.paths and ours.paths[0] == "image 0"


def test_a_report_needs_no_pytorch(compared, tmp_path):
    code = "import sys; sys.modules['torch'] = None; from unseen.cli import main; main()"
    command = [sys.executable, "-c", code, "report", compared, "--out", tmp_path]
    subprocess.run(command, check=True, capture_output=True)
    assert (tmp_path / "report.html").read_text() == (compared / "report.html").read_text()
