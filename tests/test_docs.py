"""The manual's commands run as written, and its links and tables match the product."""

import csv
import dataclasses
import json
import re
import shlex
from pathlib import Path
from unittest.mock import Mock

import onnxruntime
import openpyxl
import pytest
from PIL import Image
from tiny_models import save_tiny_vit
from toys import SIDE, toy_arrays

from unseen.cli import main
from unseen.deep.features import fast_vit
from unseen.learners.settings import Settings
from unseen.presets import quick

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


def run_commands(page):
    lines = [line for block in blocks(page, "sh") for line in block.splitlines()]
    commands = [shlex.split(line, comments=True) for line in lines if line.startswith("unseen ")]
    for command in commands:
        with pytest.raises(SystemExit) as stop:
            main(command[1:])
        assert not stop.value.code, command
    return commands


@pytest.fixture
def study(tmp_path, monkeypatch):
    """The files that the pages speak of, with a DINOv2 that needs no download."""
    backbone = str(save_tiny_vit(tmp_path / "dinov2"))
    small = {**quick.defaults(None, []), "backbone": backbone, "image_size": SIDE, "steps": 20}
    monkeypatch.setattr(
        quick, "PRESET", dataclasses.replace(quick.PRESET, defaults=lambda *_: small)
    )
    monkeypatch.chdir(tmp_path)
    book = openpyxl.Workbook()
    book.active.append(["Study export, March"])
    book.active.append(["Filename", "Diagnosis", "Hospital", "Patient ID"])
    for number, (image, label, site) in enumerate(zip(*toy_arrays(classes=2), strict=True), 1):
        label, name = {"c0": "benign", "c1": "malignant"}[label], f"{number:04}.png"
        if label == "malignant":
            image[:, ::2] = 0  # a texture, which even a random transformer sees
        for folder in (f"scans/{site}", f"images/{site}/{label}", "new-scans", f"new-site/{label}"):
            Path(folder).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(f"{folder}/{name}")
        spelled = label.title() if number % 5 == 0 else label
        book.active.append([f"scans\\{site}\\{name}", spelled, site, f"{(number - 1) // 2:03}"])
    book.active.append(["scans\\d1\\lost.png", "malignant", "d1", "113"])
    book.save("visits.xlsx")


def test_the_guide_leads_from_a_messy_spreadsheet_to_an_onnx_file(study, monkeypatch, capsys):
    monkeypatch.setenv("UNSEEN_CACHE", str(Path("cache").absolute()))
    vit_graph = Mock(wraps=fast_vit.vit_graph)
    monkeypatch.setattr(fast_vit, "vit_graph", vit_graph)
    run_commands("docs/guide.md")
    assert vit_graph.called and "float32" not in capsys.readouterr().err  # in 8 bits
    about = onnxruntime.InferenceSession("model.onnx").get_modelmeta().custom_metadata_map
    assert json.loads(about["classes"]) == ["benign", "malignant"]
    with Path("predictions.csv").open(encoding="utf-8-sig") as file:
        labels = [row["label"] for row in csv.DictReader(file)]
    assert labels == (["benign"] * 8 + ["malignant"] * 8) * 3


def test_the_readmes_commands_give_a_report_and_a_model(study, monkeypatch):
    # The guide's test compares the usual methods.
    monkeypatch.setattr(quick, "PRESET", dataclasses.replace(quick.PRESET, methods=("erm",)))
    assert len(run_commands("README.md")) >= 2
    assert Path("comparison/report.html").is_file()
    assert Path("model/model.safetensors").is_file()


def test_python_alone_goes_the_guides_whole_way(study):
    names = {}
    exec("\n".join(blocks("docs/python.md", "python")), names)
    assert names["answers"].label.tolist() == (["benign"] * 8 + ["malignant"] * 8) * 3
    assert names["scores"]["accuracy"] == 1 and names["by_site"].mean() > 0.8
    assert len(list(Path("heatmaps").glob("*.png"))) == 4
    assert len(onnxruntime.InferenceSession("python-model.onnx").get_outputs()) == 1


def test_every_setting_is_documented():
    reference = (ROOT / "docs/reference.md").read_text("utf-8")
    undocumented = [
        f.name for f in dataclasses.fields(Settings) if f"| `{f.name}` |" not in reference
    ]
    assert undocumented == ["preset"]  # a flag of its own


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_between_pages_lead_somewhere():
    for page in PAGES:
        links = re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8"))
        for file, anchor in links:
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            assert not anchor or anchor in anchors(target), (page.name, file, anchor)
