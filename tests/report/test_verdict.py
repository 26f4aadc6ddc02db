"""Figures that would mislead, and what the verdict must say of them."""

import re

import numpy as np
import pytest
from fake_runs import DOMAINS, fake_comparison, fake_run

from unseen.report.classes.suspects import suspects_of
from unseen.report.comparison import summarize
from unseen.report.contest import contest_of
from unseen.report.options import ReportOptions
from unseen.report.page import comparison_page
from unseen.stats.metrics import METRICS


def said(runs, **options):
    """The headline, and the details and the contest as one text."""
    comparison = summarize(runs, options=ReportOptions(**options))
    verdict = comparison.verdict
    return verdict.headline, " ".join([*verdict.details, *contest_of(comparison.leading)])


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


@pytest.mark.parametrize("accuracy", [0.5, 0.62, 0.7, 0.9])
def test_the_verdict_does_not_depend_on_the_metric(tmp_path, accuracy):
    labels = dict.fromkeys(DOMAINS, (np.arange(100) >= 90) * 1)
    runs = sites_of(tmp_path, labels, lambda *_: np.arange(100) % 10 < 10 * accuracy)
    verdicts = [summarize(runs, options=ReportOptions(metric=name)).verdict for name in METRICS]
    assert all(verdict == summarize(runs).verdict for verdict in verdicts)


def test_nor_can_a_metric_recommend_a_method_with_another_verdict(tmp_path):
    labels = dict.fromkeys(DOMAINS, (np.arange(400) >= 360) * 1)
    runs = sites_of(tmp_path, labels, lambda *_: np.arange(400) < 376)
    runs += sites_of(tmp_path, labels, lambda *_: np.arange(400) % 8 > 0, "coral")
    by_accuracy = summarize(runs, options=ReportOptions(metric="accuracy"))
    assert by_accuracy.best == "coral" and by_accuracy.verdict.grade == "works"


@pytest.mark.parametrize(("accuracy", "is_weak"), [(0.5, True), (0.6, True), (0.9, False)])
def test_a_weak_verdict_ends_in_what_to_try_and_no_train_command(tmp_path, accuracy, is_weak):
    comparison = summarize(fake_comparison(tmp_path, {"erm": accuracy}))
    for text in (str(comparison), comparison._repr_html_(), comparison_page(comparison)):
        text = re.sub("<.*?>", "", text)
        assert ("What to try" in text, "unseen train" in text) == (is_weak, not is_weak)


def test_one_class_sites_do_not_rank_a_constant_answer_above_a_model_that_works(tmp_path):
    labels = {site: (np.arange(200) < 80 * (site in "ab")) * 1 for site in "abcde"}
    runs = sites_of(tmp_path, labels, lambda _, each: each == 0)
    runs += sites_of(tmp_path, labels, lambda *_: np.arange(200) % 4 > 0, "coral")
    assert summarize(runs).best == "coral"
    assert "balanced accuracy was 75.0%" in said(runs)[0]


def test_labels_that_follow_the_site_are_an_exception(tmp_path):
    labels = {site: (np.arange(200) < (180 if site in "ab" else 20)) * 1 for site in "abcd"}
    headline, details = said(sites_of(tmp_path, labels, lambda _, each: each >= 0))
    assert "labels largely follow the site" in headline and "site gives 90.0%" in details


@pytest.mark.parametrize(("copied", "is_headline"), [(200, True), (4, False)])
def test_a_leak_is_the_headline_unless_it_is_slight(tmp_path, copied, is_headline):
    headline, findings = said(fake_comparison(tmp_path, {"erm": 0.8}, copied=copied))
    leak = f"{4 * copied} of the 1,600 test images have a copy"
    assert leak in (headline if is_headline else findings)
    assert headline.startswith("Not shown to work") == is_headline
    assert ("On the other test images, balanced accuracy is 60.0%" in findings) == is_headline


def test_a_site_without_specificity_is_the_worst_whatever_the_metric(tmp_path):
    labels = dict.fromkeys(DOMAINS, (np.arange(400) < 284) * 1)

    def right(site, each):
        return each == 1 if site == "east" else np.arange(400) % 10 < 9

    headline, findings = said(sites_of(tmp_path, labels, right), metric="accuracy")
    assert "The worst site is east: 50.0% balanced accuracy" in findings
    assert "at east it finds only 0.0% of cat" in headline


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


def test_a_subgroup_that_fails_is_named(tmp_path):
    runs = fake_comparison(tmp_path, {"erm": 0.9})
    columns = {"sex": (["F"] * 320 + ["M"] * 80) * 4}
    headline, _ = said(runs, fingerprint="0", columns=columns)
    assert "only 50.0% where sex is M" in headline


def test_a_subgroup_of_one_patient_is_not_named(tmp_path):
    runs = [fake_run(tmp_path, "erm", "north", 0.9, groups=np.arange(400) // 40)]
    columns = {"patient": [f"secret{row // 40}" for row in range(400)]}
    assert "secret" not in " ".join(said(runs, fingerprint="0", columns=columns))


def test_sensitivity_is_given_only_for_a_positive_class(tmp_path):
    labels = dict.fromkeys(DOMAINS, (np.arange(400) >= 40) * 1)
    runs = sites_of(tmp_path, labels, lambda *_: np.arange(400) >= 10, classes=("covid", "other"))
    plain, named = summarize(runs), summarize(runs, options=ReportOptions(positive="covid"))
    assert not re.search("sensitivity|specificity", str(plain) + comparison_page(plain), re.I)
    for comparison, heading in ((plain, "Recall of covid"), (named, "Sensitivity")):
        by_site = next(grid for grid in comparison.grids() if heading in grid.header)
        assert by_site.rows[0][by_site.header.index(heading)].startswith("75.0 [")
    assert "--positive covid" in named.next_command and "--positive" not in plain.next_command


def test_sure_mistakes_are_suspects_unless_the_site_confuses_the_classes(tmp_path):
    confidence = np.append([0.99, 0.6, 0.99], np.linspace(0.9, 0.999, 397)[::-1])
    runs = [
        fake_run(tmp_path, "erm", site, np.arange(400) >= wrong, confidence=confidence)
        for site, wrong in (("north", 3), ("south", 160))
    ]
    found = suspects_of(summarize(runs).leading.best, {})
    assert [(each.row, each.label, each.other) for each in found] == [
        (0, "cat", "dog"),
        (2, "cat", "dog"),
    ]
