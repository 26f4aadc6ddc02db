"""The manual's commands run as written, and its links and tables match the product."""

import csv
import dataclasses
import json
import re
import shlex
from collections import Counter
from pathlib import Path

import onnxruntime
import openpyxl
import pytest
import requests
from PIL import Image
from tiny_models import save_tiny_vit
from toys import SIDE, toy_arrays

import unseen
from unseen.cli import main
from unseen.learners.settings import Settings
from unseen.presets import quick
from unseen.service.server import Service

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
NOT_ACCEPTED = 3


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


def commands_in(page):
    script = "".join(blocks(page, "(?:sh|console)")).replace("\\\n", "")
    lines = re.findall(r"^(?:\$ )?unseen (.*)", script, re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


def status_of(command):
    with pytest.raises(SystemExit) as stop:
        main(command)
    return stop.value.code or 0


def class_of(path):
    return Path(path).stem.split("-")[0]


def rows_in(table):
    with Path(table).open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def label_by_name(table):
    rows = [f"{row['path']},{class_of(row['path'])}" for row in rows_in(table)]
    Path(table).write_text("\n".join(["path,label", *rows]), "utf-8")


def toy_pictures(classes, sites, per_class, seed=0):
    """Each picture, with its class, its site and a file name that gives the class."""
    arrays = toy_arrays(len(sites), len(classes), per_class, seed=seed)
    for number, (image, label, site) in enumerate(zip(*arrays, strict=True)):
        label, site = int(label[1:]), int(site[1:])
        if label:
            image[:, :: label + 1] = 0  # a texture, which even a random transformer sees
        name = f"{classes[label]}-{number}.png"
        yield Image.fromarray(image), classes[label], sites[site], name


def save(picture, *parts):
    Path(*parts).parent.mkdir(parents=True, exist_ok=True)
    picture.save(Path(*parts))


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    return str(save_tiny_vit(tmp_path_factory.mktemp("dinov2")))


@pytest.fixture
def offline(backbone, tmp_path, monkeypatch):
    """An empty folder, and a default preset that needs no download."""
    small = {**quick.defaults(None, []), "backbone": backbone, "image_size": SIDE, "steps": 5}
    preset = dataclasses.replace(quick.PRESET, defaults=lambda *_: small)
    monkeypatch.setattr(quick, "PRESET", preset)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def survey(offline):
    """The files that the README, the guide and the page on Python speak of."""
    classes, book = ["farmland", "forest"], openpyxl.Workbook()
    book.active.append(["Survey export, March"])
    book.active.append(["Filename", "Land use", "Source"])
    for row, (picture, label, site, name) in enumerate(toy_pictures(classes, ["a", "b"], 10)):
        save(picture, "photos", site, name)
        save(picture, "images", site, label, name)
        book.active.append([f"photos\\{site}\\{name}", label if row % 5 else label.title(), site])
    book.active.append(["photos\\a\\lost.png", "forest", "a"])
    book.save("survey.xlsx")
    for seed, (folder, count) in enumerate({"new-site": 60, "next-month": 10}.items(), 1):
        for picture, *_, name in toy_pictures(classes, [folder], count, seed):
            save(picture, folder, name)


def test_the_guide_leads_from_a_messy_spreadsheet_to_an_accepted_served_model(
    survey, monkeypatch, caplog
):
    served, tests = [], []

    def ask_once(service):
        image = Path("new-site/forest-60.png").read_bytes()
        served.append(requests.post(f"{service.url}/predict", image, timeout=60).json()["label"])

    monkeypatch.setattr(Service, "wait", ask_once)
    for command in commands_in("docs/guide.md"):
        caplog.clear()
        status = status_of(command + ["--port=0"] * (command[0] == "serve"))
        if "--require" in command:
            tests.append(status)
        else:
            assert status == 0, command
        if command[0] == "sample":
            label_by_name(f"{command[-1]}/labels.csv")
        if command[0] in ("predict", "serve"):
            assert "Before it was adapted" in caplog.text
    assert tests in ([0, 0], [NOT_ACCEPTED, 0]) and served == ["forest"]
    predictions = rows_in("predictions.csv")
    assert Counter(row["label"] == class_of(row["path"]) for row in predictions) == {True: 120}
    about = onnxruntime.InferenceSession("site-model.onnx").get_modelmeta().custom_metadata_map
    assert json.loads(about["classes"]) == ["farmland", "forest"]
    assert b"MatMulInteger" in Path("site-model.onnx").read_bytes()  # the backbone is in 8 bits


def test_the_readmes_commands_give_a_report_a_model_and_predictions(survey):
    for command in commands_in("README.md"):
        assert status_of(command) == 0, command
    assert Path("comparison/report.html").is_file()
    assert {row["method"] for row in rows_in("comparison/results.csv")} == {"erm", "auto"}
    assert len(rows_in("predictions.csv")) == 120


def test_python_alone_goes_the_guides_way(survey):
    names = {}
    for block in blocks("docs/python.md", "python"):
        exec(block, names)
        if "unseen.sample" in block:
            label_by_name("first/labels.csv")
    answers = names["answers"]
    assert answers.label.tolist() == [class_of(path) for path in answers.path]
    assert names["scores"]["decision"] == "pass" and names["by_site"].mean() > 0.8
    assert unseen.load_model(names["adapted"]).predict("new-site/forest-60.png") == ["forest"]
    assert len(list(Path("heatmaps").glob("*.png"))) == 4
    assert onnxruntime.InferenceSession("model.onnx").get_outputs()[0].name == "logits"


def test_every_setting_is_documented():
    reference = (ROOT / "docs/reference.md").read_text("utf-8")
    undocumented = [
        f.name for f in dataclasses.fields(Settings) if f"| `{f.name}` |" not in reference
    ]
    assert undocumented == ["preset"]  # a flag of its own


def test_the_api_reference_has_every_public_name():
    listed = re.findall(r"^::: unseen\.(\w+)$", (ROOT / "docs/api.md").read_text("utf-8"), re.M)
    assert sorted(listed) == sorted(unseen.__all__)


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere_on_github():
    """`make site` checks them for the site."""
    broken = []
    for page in PAGES:
        links = re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8"))
        for file, anchor in links:
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert not broken
