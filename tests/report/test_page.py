import csv
from html.parser import HTMLParser

import numpy as np
import pytest
from fake_runs import fake_comparison, fake_run
from PIL import Image

from unseen.report import page
from unseen.report.classes.mistakes import confusions_of, most_confident_mistakes
from unseen.report.comparison import summarize
from unseen.report.files import write_report
from unseen.report.options import ReportOptions
from unseen.report.referral import Referrals
from unseen.support.tables import Grid, render

MARKUP = '"><script>alert(1)</script>{{7*7}}'


class Parsed(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.addresses, self.text = set(), [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name.endswith(("src", "href"))]

    def handle_data(self, data):
        self.text += data


def test_names_stay_text_and_nothing_is_fetched(tmp_path):
    problems = [{"kind": "duplicate", "path": MARKUP, "message": MARKUP}]
    data = {"name": MARKUP, "problems": problems, "estimated_domains": True}
    names = {"domains": (MARKUP, "=1+1", "c"), "classes": (MARKUP, "b"), "notes": [MARKUP]}
    runs = fake_comparison(tmp_path, {"erm": 0.8, "coral": 0.7}, data=data, **names)
    write_report(summarize(runs, failures={MARKUP: MARKUP}), tmp_path)
    parsed = Parsed((tmp_path / "report.html").read_text())
    assert "script" not in parsed.tags and "svg" in parsed.tags
    assert MARKUP in parsed.text and "sites were estimated" in parsed.text
    assert all(address.startswith(("data:", "#")) for address in parsed.addresses)
    rows = csv.DictReader((tmp_path / "results.csv").read_text().splitlines())
    assert {row["holdout"] for row in rows} == {MARKUP, "'=1+1", "c"}


def test_pictures_are_shown_as_far_as_the_budget_goes(tmp_path, monkeypatch):
    runs = fake_comparison(tmp_path, {"erm": 0.8, "dir-warp": 0.8})
    noise = np.random.default_rng(0).integers(0, 255, (100, 100, 3), np.uint8)
    for name in ("translations", "warps"):
        Image.fromarray(noise).save(runs[-1].folder / f"{name}.png")
    (runs[-1].folder / "broken.png").write_text("no picture")
    monkeypatch.setattr(page, "_PICTURE_BUDGET", 60_000)
    text = Parsed(page.comparison_page(summarize(runs))).text
    assert "dir-warp: translations (west held out, seed 0)" in text
    assert "warps" not in text and "1 more picture" in text


def test_the_confusion_matrix_has_true_classes_as_rows(tmp_path):
    labels = np.array([0, 0, 0, 0, 1, 1])
    correct = np.array([True, False, False, False, True, True])
    run = fake_run(tmp_path, "erm", "north", correct, labels=labels)
    matrices = confusions_of(summarize([run]).leading).matrices
    assert matrices["At north"].to_numpy().tolist() == [[1, 3], [0, 2]]


def test_the_most_confident_mistakes_are_the_most_confident_of_all_sites(tmp_path):
    confidence = {"north": np.linspace(0.9, 0.99, 400), "south": np.linspace(0.5, 0.6, 400)}
    runs = [fake_run(tmp_path, "erm", site, 0.8, confidence=c) for site, c in confidence.items()]
    mistakes = most_confident_mistakes(summarize(runs).leading.best)
    assert [mistake.row for mistake in mistakes] == list(range(399, 375, -1))


def test_referral_is_reported_as_it_happened_at_each_site(tmp_path):
    # The last 80 of 400 images are wrong. North refers the last 60, and south refers everything.
    refer = {"north": np.arange(400) >= 340, "south": np.ones(400, bool)}
    runs = [fake_run(tmp_path, "erm", site, 0.8, refer=each) for site, each in refer.items()]
    north, south, both = Referrals.of(summarize(runs).leading).grid().rows
    assert north[:3] == ["north", "20.0", "15.0"] and north[-1].startswith(
        f"{100 * 20 / 340:.1f} ["
    )
    assert (south[2], south[-1], both[2]) == ("100.0", "n/a", "57.5")


def test_a_site_where_referral_missed_its_aim_is_named(tmp_path):
    refer = {"north": np.arange(400) >= 340, "south": np.arange(400) >= 380}
    runs = [fake_run(tmp_path, "erm", site, 0.8, refer=each) for site, each in refer.items()]
    assert Referrals.of(summarize(runs).leading).outcome() == (
        "It referred 10.0% of the images to a person. Errors were 11.1% among the rest, against "
        "20.0% on all images. It missed its aim of 10% at south (15.8%)."
    )


def test_the_page_names_no_folder_of_this_machine(tmp_path):
    root = "/mnt/it's a <secret>"
    problems = [
        {"kind": "tiny", "path": path, "message": f"{path} is tiny."}
        for path in (f"{root}/lists/north/1.png", f"{root}/lists/north/2.png")
    ]
    origin = {"source": f"{root}/lists/table.csv", "rename": {"a": "b"}}
    more = {"data": {"origin": origin, "problems": problems}, "overrides": {"weights": f"{root}/w"}}
    runs = fake_comparison(tmp_path / "secret" / "out" / "runs", {"poem": 0.8}, **more)
    options = ReportOptions(fingerprint="0", paths=[f"north/{row}.png" for row in range(1600)])
    failures = {str(tmp_path / "secret" / "out" / "runs" / "irm"): "NaN"}
    source = page.comparison_page(summarize(runs, options=options, failures=failures))
    assert "secret" not in source and "/mnt" not in source and str(tmp_path) not in source
    text = Parsed(source).text
    assert "--comparison out " in text
    assert "unseen train table.csv" in text and "north/2.png is tiny" in text


def test_hundreds_of_classes_give_a_list_and_a_small_page(tmp_path):
    classes = tuple(f"class {n}" for n in range(300))
    run = fake_run(tmp_path, "erm", "north", np.arange(20_000) % 7 > 0, classes=classes)
    source = page.comparison_page(summarize([run]))
    assert "commonest confusions" in source and len(source) < 150_000


@pytest.mark.parametrize(
    ("form", "name", "expected"),
    [
        ("latex", r"\input{x}_50%&", r"\textbackslash{}input\{x\}\_50\%\& & 1.0 $\pm$ 0.1 \\"),
        ("markdown", "a|<b>\n*c*", r"| a\|&lt;b> \*c\* | 1.0 ± 0.1 |"),
        ("csv", "=cmd,1", 'Title,"\'=cmd,1",1.0 ± 0.1'),
        ("text", "a\x1b[2J\nb", "a [2J b  1.0 ± 0.1"),
    ],
)
def test_every_format_keeps_names_as_text(form, name, expected):
    grid = Grid("Title", ["Method", "Mean"], [[name, "1.0 ± 0.1"]])
    assert expected in render([grid], form).splitlines()
