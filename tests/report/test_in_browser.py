"""report.html as a reader meets it."""

import pytest
from browser import A4, DESKTOP, PHONE, chromium, cut_off, visit  # noqa: F401
from fake_runs import fake_comparison

from unseen.report.comparison import summarize
from unseen.report.page import comparison_page
from unseen.support.pages import fill_page

SITES = tuple(f"University_Hospital_Number_{n}" for n in range(8))


def page_in(folder, accuracies, **more):
    comparison = summarize(fake_comparison(folder, accuracies, **more))
    (folder / "report.html").write_text(comparison_page(comparison), encoding="utf-8")
    return folder / "report.html"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    scores = {"erm": 0.7, "coral": [0.8, 0.83, 0.86, 0.89, 0.91, 0.93, 0.95, 0.97]}
    classes = tuple(f"a long name for class {n}" for n in range(20))
    return page_in(tmp_path_factory.mktemp("report"), scores, domains=SITES, classes=classes)


@pytest.mark.parametrize("size", [DESKTOP, PHONE, A4])
def test_nothing_is_cut_off(report, visit, size):
    assert not cut_off(visit(report, size))


def test_the_first_screen_has_the_verdict_the_sites_and_the_next_step(report, visit):
    page = visit(report)
    for selector in (".verdict", "header svg", "text=The worst site is", "header pre"):
        box = page.locator(selector).bounding_box()
        assert box["y"] + box["height"] <= DESKTOP[1]
    for link in page.locator("nav a").all():
        assert page.inner_text(link.get_attribute("href")) == link.inner_text()


def test_the_chart_has_the_tables_figures_and_a_site_has_one_colour(report, visit):
    page = visit(report)
    drawn = page.locator("header svg text").all_text_contents()
    assert "Balanced accuracy (%)" in drawn
    for row in page.locator("table").first.locator("tbody tr").all():
        assert row.locator("td").nth(1).inner_text() in drawn
    keys = page.locator(".legend li", has_text=SITES[0]).locator("i").all()
    (colour,) = {key.get_attribute("style").removeprefix("background:") for key in keys}
    assert len(keys) > 1 and colour in page.inner_html("header svg")


def test_each_grade_has_its_own_colour_and_label(tmp_path, visit):
    looks, page = {}, visit("about:blank")
    for accuracy in (0.9, 0.7, 0.6, 0.5):
        verdict = summarize(fake_comparison(tmp_path, {"erm": accuracy})).verdict
        content = {"title": "", "facts": {}, "sections": {}, "verdict": verdict}
        page.set_content(fill_page("unseen.model", "card.html", **content))  # the same banner
        title = page.locator(".verdict h2")
        looks[title.evaluate("e => getComputedStyle(e).color")] = title.inner_text().split("\n")[-1]
    assert list(looks.values()) == [
        *("Works at new sites like these", "Works with exceptions"),
        *("Not shown to work", "Does not work"),
    ]
