import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from toys import FROZEN, TOY, toy_arrays

import unseen
from unseen.report.comparison import summarize
from unseen.runs.adapted_scores import ADAPTED
from unseen.runs.stored import find_runs
from unseen.study.rehearse_adapting import draw, held_out_sites
from unseen.support.errors import UserError


@pytest.fixture(scope="module")
def data():
    """Glare makes d1 unlike d0, and it has a class of its own."""
    images, labels, domains = toy_arrays(domains=2, per_class=16)
    images[48:] = images[48:] * 0.45
    images[48:, :5] += 130
    images[-8:], labels[-8:] = 255 - images[-8:], ["a"] * 8
    return unseen.load_data(images, labels=labels, domains=domains, groups=np.arange(96) // 2)


def compare(data, out, **more):
    settings = TOY | FROZEN
    return unseen.compare(data, out=out, methods="erm,auto", seeds=1, settings=settings, **more)


@pytest.fixture(scope="module")
def rehearsed(data, tmp_path_factory):
    out = tmp_path_factory.mktemp("rehearsed")
    return compare(data, out, adapt=[0, 20, 45]), out


def test_it_leaves_every_unseen_site_figure_as_it_was(data, rehearsed, tmp_path):
    (adapted, out), plain = rehearsed, compare(data, tmp_path)
    assert "add --adapt 20" in " ".join(str(plain).split())
    assert adapted.grids()[:-1] == plain.grids()
    assert adapted.table.drop(columns="seconds").equals(plain.table.drop(columns="seconds"))
    assert (out / "heldout.csv").read_bytes() == (tmp_path / "heldout.csv").read_bytes()

    def stored():
        files = (path for path in (tmp_path / "runs").rglob("*") if path.is_file())
        return {path: path.read_bytes() for path in files if path.name != ADAPTED}

    before = stored()
    assert compare(data, tmp_path, adapt=[0, 20, 45]).grids() == adapted.grids()
    assert stored() == before


def test_the_report_draws_it_and_advises_it(rehearsed):
    comparison, out = rehearsed
    grid, page = comparison.grids()[-1], (out / "report.html").read_text("utf-8")
    mean = dict(zip(grid.header, grid.rows[-2], strict=True))
    assert list(mean)[2:] == ["Unlabelled", "5 labels", "10 labels", "20 labels", "45 labels"]
    assert float(mean["20 labels"]) > float(mean["Not adapted"]) + 30
    for name, gain in zip(grid.header[2:-1], grid.rows[-1][2:-1], strict=True):
        assert float(gain) == pytest.approx(float(mean[name]) - float(mean["Not adapted"]))
    assert not mean["45 labels"][:1].isdigit()
    promised = re.search(r"With 20 labelled images from the site, expect about (\d+)%", page)
    assert abs(int(promised[1]) - float(mean["20 labels"])) < 0.6
    assert "Label 20 images at the new site" in page
    assert "Labelled images from the site" in page
    assert summarize(find_runs([out])).grids()[-1] == grid  # from the files alone


@pytest.mark.parametrize("labelled", [True, False])
def test_it_scores_what_adapt_would_ship(data, rehearsed, labelled, tmp_path):
    run = rehearsed[0].leading.best.first("d1").run
    ((_, site),) = held_out_sites(data, run, "cpu")
    given, scored = np.arange(0, 48, 2), np.arange(1, 48, 2)
    shown = data.subset(48 + given)
    model = unseen.load_model(unseen.adapt(run, shown, unlabelled=not labelled, out=tmp_path))
    answers = site.after_labels(given, scored) if labelled else site.after_unlabelled(given, scored)
    shipped = model.predict([data.images[48 + row] for row in scored])
    assert shipped == [["c0", "c1", "c2", "a"][code] for code in answers.predicted]
    assert ("a" in shipped) == labelled


@given(st.lists(st.integers(0, 9), min_size=1, max_size=60), st.integers(1, 30), st.integers(0, 99))
def test_no_scored_image_shares_a_group_with_a_given_one(groups, count, seed):
    groups = np.array(groups)
    given, scored = draw(groups, count, np.random.default_rng(seed))
    assert len(set(given)) == len(given) <= count and len(scored)
    assert set(groups[scored]) == set(groups) - set(groups[given])


@pytest.mark.parametrize("count", [-1, 2, 2.5])
def test_a_count_that_cannot_work_is_refused_before_any_run(count):
    with pytest.raises(UserError, match="--adapt takes"):
        unseen.compare("nowhere", out=Path("nowhere"), adapt=count)
