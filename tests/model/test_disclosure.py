"""A model's folder goes to other organisations, so it may say nothing of any one patient."""

import hashlib
import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from safetensors.numpy import load_file
from tiny_models import save_tiny_vit
from toys import FROZEN, SIDE, TOY, toy_arrays, toy_data, toy_folder

import unseen
from unseen.cli import main
from unseen.deep.tensor_files import load_tensors, save_tensors

MARKER = "ZQXJ"


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """The marker is in every folder, file name and patient id, and in the backbone's path."""
    home = tmp_path_factory.mktemp(MARKER)
    images, labels, sites = toy_arrays(classes=2, per_class=16)
    images[40] = images[41] = images[3]  # copies, of which a warning names the files
    patients = [f"{MARKER}-patient-{row // 2}" for row in range(len(images))]
    files = [f"{MARKER}-scans/{patient}-{row}.png" for row, patient in enumerate(patients)]
    (home / f"{MARKER}-scans").mkdir()
    for image, file in zip(images, files, strict=True):
        Image.fromarray(image).save(home / file)
    table = pd.DataFrame({"path": files, "label": labels, "site": sites, "patient_id": patients})
    table.loc[len(table)] = [f"{MARKER}-scans/{MARKER}-lost.png", "c0", "d0", f"{MARKER}-lost"]
    table.to_csv(home / f"{MARKER}.csv", index=False)
    save_tiny_vit(home / f"{MARKER}-backbone")
    return home


def assert_no_marker(place):
    files = [place] if place.is_file() else [path for path in place.rglob("*") if path.is_file()]
    assert files
    hashed = hashlib.sha256(f"{MARKER}-patient-1".encode())
    needles = [MARKER.encode(name) for name in ("utf-8", "utf-16-le", "utf-32-le")]
    needles += [MARKER.lower().encode(), hashed.digest()[:6], hashed.hexdigest()[:12].encode()]
    for path in files:
        content = path.name.encode() + path.read_bytes()
        if path.suffix == ".npz":
            with zipfile.ZipFile(path) as archive:
                content += b"".join(map(archive.read, archive.namelist()))
        assert not [needle for needle in needles if needle in content], path.name
        assert path.suffix not in (".png", ".jpg")


KINDS = {
    "default": {},
    "sites are patients": {"domain_column": "patient_id"},
    "held out": {"holdout": "d0", "method": "dir-linear", "steps": 4},
    "network": {"preset": "scratch", "method": "poem", "factor_columns": ["patient_id"]},
}


@pytest.mark.parametrize("kind", KINDS)
def test_no_trained_adapted_or_exported_model_holds_a_path_a_name_or_an_id(home, kind):
    table, out = home / f"{MARKER}.csv", home / kind
    arguments = {"backbone": str(home / f"{MARKER}-backbone"), "image_size": SIDE}
    arguments = {"settings": TOY} if kind == "network" else arguments
    unseen.train(table, out=out / "model", skip_bad=True, **arguments | KINDS[kind])
    unseen.adapt(out / "model", table, out=out / "adapted", skip_bad=True, keep=["site=d0"])
    for name in ("model", "adapted"):
        assert_no_marker(out / name)
    assert_no_marker(unseen.export(out / "adapted", out / "adapted.onnx"))


def test_no_stored_vector_is_one_images_features(home, tmp_path):
    table, backbone = home / f"{MARKER}.csv", str(home / f"{MARKER}-backbone")
    unseen.train(table, out=tmp_path, skip_bad=True, backbone=backbone, image_size=SIDE)
    model = unseen.load_model(tmp_path)
    features, compared = unseen.embed(model, table, skip_bad=True).features, 0
    for array in load_file(tmp_path / "model.safetensors").values():
        for columns in (slice(None), *model.encoder.parts.values()):
            own = features[:, columns]
            if array.ndim == 2 and array.shape[1] == own.shape[1]:
                gaps = unit(array)[:, None] - unit(own)
                assert np.linalg.norm(gaps, axis=2).min() > 1e-3
                compared += 1
    assert compared


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-12)


def test_an_old_models_backbone_is_not_named_by_its_path(tmp_path):
    old = shutil.copytree(Path(__file__).parents[1] / "formats/adapting/trained", tmp_path / "old")
    weights, header = load_tensors(old / "model.safetensors")
    stored = json.loads(header["model"])
    stored["task"]["settings"]["backbone"] = f"/home/{MARKER}/backbone"
    save_tensors(old / "model.safetensors", weights, {"model": json.dumps(stored)})
    unseen.adapt(old, toy_data(domains=1), out=tmp_path / "adapted")
    assert_no_marker(tmp_path / "adapted")


@pytest.mark.parametrize("name", [MARKER, f"wrapped/{MARKER}", "patients"])
def test_no_folder_gives_its_name_to_a_model_unless_it_is_a_site(home, tmp_path, name):
    images, labels, _ = toy_arrays(domains=1, classes=2, per_class=24)
    for row, (image, label) in enumerate(zip(images, labels, strict=True)):
        folder = tmp_path / name / (f"{MARKER}{row % 12}" if name == "patients" else "") / label
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"{row}.png")
    unseen.train(tmp_path / Path(name).parts[0], out=tmp_path / "model", image_size=SIDE, **FROZEN)
    assert_no_marker(tmp_path / "model")


def test_a_report_and_pictures_stay_out_of_the_model_and_out_of_the_data(tmp_path):
    data = toy_folder(tmp_path / MARKER)
    arguments = {"preset": "scratch", "method": "dir-color", "holdout": "d0", "settings": TOY}
    run = unseen.train(data, out=data / "d1/model", **arguments)
    with pytest.raises(SystemExit):
        main(["report", str(run.folder)])
    assert_no_marker(run.folder)
    assert (data / "d1/model.report/report.html").exists()
    assert unseen.load_data(data).fingerprint == run.record.data.fingerprint
