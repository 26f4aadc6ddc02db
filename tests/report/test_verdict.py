"""Figures that would mislead, and what the verdict must say of them."""

import numpy as np
import pytest
from fake_runs import DOMAINS, fake_comparison, fake_run

from unseen.report.comparison import summarize
from unseen.report.options import ReportOptions
from unseen.report.page import comparison_page
from unseen.report.suspects import suspects_of
from unseen.report.verdict import verdict_of


def said(runs, **options):
    """The headline, and the findings as one text."""
    verdict = verdict_of(summarize(runs, options=ReportOptions(**options)).leading)
    return verdict.headline, " ".join(verdict.findings)


def sites_of(root, labels, right, method="erm", **more):
    """A run for each site's labels. `right` says of the site and its labels which are found."""
    classes = more.setdefault("classes", ("cat", "dog"))
    counts = {
        site: {c: int(np.sum(each == n)) for n, c in enumerate(classes)}
        for site, each in labels.items()
    }
    more |= {"domains": tuple(labels), "data": {"counts": counts}}
    return [
        fake_run(root, method, site, right(site, each), labels=each, **more)
        for site, each in labels.items()
    ]


def test_auto_is_not_recommended_when_it_trails(tmp_path):
    runs = fake_comparison(
        tmp_path, {"erm": [0.95, 0.92, 0.9, 0.93], "auto": [0.9, 0.62, 0.8, 0.78]}
    )
    assert summarize(runs).best == "erm"
    assert "auto trails plain training (erm) by 15.0 points" in said(runs)[1]


def test_nor_when_it_trails_within_noise(tmp_path):
    runs = fake_comparison(tmp_path, {"erm": 0.8, "auto": 0.77})
    assert summarize(runs).best == "erm"
    assert "3.0 points of balanced accuracy, within noise" in said(runs)[1]


@pytest.mark.parametrize(
    ("metric", "score"), [(None, "67% balanced"), ("accuracy", "98% accuracy")]
)
def test_a_class_that_is_never_found_is_in_the_headline(tmp_path, metric, score):
    labels = dict.fromkeys(DOMAINS, np.repeat([0, 1, 2], [195, 195, 10]))
    runs = sites_of(tmp_path, labels, lambda _, each: each < 2, classes=("cat", "dog", "fox"))
    headline, _ = said(runs, metric=metric)
    assert score in headline and "it never finds fox" in headline


@pytest.mark.parametrize("metric", [None, "accuracy", "macro_f1"])
def test_one_class_sites_do_not_pass_a_constant_answer(tmp_path, metric):
    labels = {site: (np.arange(200) < (site in "ab")) * 1 for site in "abcde"}
    runs = sites_of(tmp_path, labels, lambda _, each: each == 0)
    assert said(runs, metric=metric)[0].startswith("Nothing transfers")


def test_nor_do_they_rank_it_above_a_model_that_works(tmp_path):
    labels = {site: (np.arange(200) < 80 * (site in "ab")) * 1 for site in "abcde"}
    runs = sites_of(tmp_path, labels, lambda _, each: each == 0)
    runs += sites_of(tmp_path, labels, lambda *_: np.arange(200) % 4 > 0, "coral")
    assert summarize(runs).best == "coral"
    assert "75% balanced accuracy" in said(runs)[0]


def test_labels_that_follow_the_site_are_the_headline(tmp_path):
    labels = {site: np.full(30, int(site in "ab")) for site in "abcd"}
    headline, _ = said(sites_of(tmp_path, labels, lambda _, each: each >= 0))
    assert "the labels follow the site" in headline and "Expect" not in headline


@pytest.mark.parametrize(("copied", "is_headline"), [(200, True), (4, False)])
def test_a_leak_is_the_headline_unless_it_is_slight(tmp_path, copied, is_headline):
    headline, findings = said(fake_comparison(tmp_path, {"erm": 0.8}, copied=copied))
    assert ("50% of the held-out images have a copy" in headline) == is_headline
    assert f"{4 * copied} of the 1,600 held-out images have a copy" in findings
    assert (
        "On the other held-out images together, balanced accuracy is 60%" in findings
    ) == is_headline


def test_a_site_without_specificity_is_the_worst_and_the_tick_is_the_commonest_class(tmp_path):
    labels = dict.fromkeys(DOMAINS, (np.arange(400) < 284) * 1)

    def right(site, each):
        return each == 1 if site == "east" else np.arange(400) % 10 < 7

    runs = sites_of(tmp_path, labels, right)
    _, findings = said(runs)
    assert "The worst site is east: 50.0% balanced accuracy" in findings
    assert "At east it finds 0% of the 116 images of cat" in findings
    assert "The worst site is north: 70.0% accuracy" in said(runs, metric="accuracy")[1]
    assert 'class="mark" style="left:71.0%"' in comparison_page(summarize(runs))


def test_a_gain_at_every_site_is_one_on_these_sites_and_no_promise(tmp_path):
    angles, random = tuple(map(str, range(0, 90, 15))), np.random.default_rng(0)
    scores = {"erm": [0.91, 0.99, 0.99, 0.99, 0.99, 0.908], "dir-warp": [0.996] * 6}
    runs = [
        fake_run(
            tmp_path,
            method,
            angle,
            random.permutation(1000) < 1000 * score + seed - 2,
            seed=seed,
            domains=angles,
        )
        for method in scores
        for angle, score in zip(angles, scores[method], strict=True)
        for seed in range(5)
    ]
    _, findings = said(runs)
    assert "dir-warp is better than plain training (erm) on these sites, by 3.3 points" in findings
    assert "ahead on 6 of 6. These are too few sites to promise" in findings


@pytest.mark.parametrize(
    ("scores", "expected"),
    [(0.9, "should be better at a new site"), ([0.99, 0.99, 0.99, 0.65], "varies by site")],
)
def test_a_new_site_has_an_answer_of_its_own(tmp_path, scores, expected):
    assert expected in said(fake_comparison(tmp_path, {"erm": 0.7, "coral": scores}, seeds=3))[1]


@pytest.mark.parametrize(
    ("correct", "expected"),
    [(np.arange(4) < 3, "Too little evidence"), (np.arange(4000) < 2320, "Too little transfers")],
)
def test_few_images_and_a_small_skill_are_not_called_nothing(tmp_path, correct, expected):
    runs = [fake_run(tmp_path, "erm", "north", correct, seed=seed) for seed in range(3)]
    assert said(runs)[0].startswith(expected)


def test_a_subgroup_that_fails_is_named(tmp_path):
    runs = fake_comparison(tmp_path, {"erm": 0.9})
    columns = {"sex": (["F"] * 320 + ["M"] * 80) * 4}
    headline, _ = said(runs, fingerprint="0", columns=columns)
    assert "only 50% where sex is M" in headline


def test_the_positive_class_comes_first_and_a_common_one_is_doubted(tmp_path):
    labels = dict.fromkeys(DOMAINS, (np.arange(400) >= 40) * 1)
    classes = ("covid", "other")
    runs = sites_of(tmp_path, labels, lambda *_: np.arange(400) >= 10, classes=classes)
    plain, named = summarize(runs), summarize(runs, options=ReportOptions(positive="covid"))
    assert str(plain).startswith("The positive class is 'other'") and "swapped" in str(plain)
    assert str(named).startswith("The positive class is 'covid'") and "swapped" not in str(named)
    by_site = next(grid for grid in named.grids() if "Sensitivity" in grid.header)
    assert by_site.rows[0][by_site.header.index("Sensitivity")].startswith("75.0 [")
    assert "--positive covid" in named.next_command


def test_sure_mistakes_are_suspects_unless_the_site_confuses_the_classes(tmp_path):
    confidence = np.where(np.arange(400) == 1, 0.6, 0.95)
    runs = [
        fake_run(tmp_path, "erm", site, np.arange(400) >= wrong, confidence=confidence)
        for site, wrong in (("north", 3), ("south", 160))
    ]
    found = suspects_of(summarize(runs).leading.best)
    assert [(each.row, each.label, each.other) for each in found] == [
        (0, "cat", "dog"),
        (2, "cat", "dog"),
    ]


def test_a_fair_mean_does_not_hide_a_site_where_nothing_works(tmp_path):
    headline, _ = said(fake_comparison(tmp_path, {"erm": [0.85, 0.52]}, domains=DOMAINS[:2]))
    assert "85% balanced accuracy at one site and 52% at the other" in headline
    assert "at south it is little or no better than a constant answer" in headline
