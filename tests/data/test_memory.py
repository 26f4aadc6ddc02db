import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from unseen.data.load import load_data
from unseen.support.errors import UserError


@pytest.fixture
def columns(pictures):
    names, labels, domains = zip(*pictures.rows, strict=True)
    return np.stack([pictures.pixels(name) for name in names]), labels, domains


def test_arrays_tensors_and_lists(pictures, columns, root):
    images, labels, domains = columns
    for source in (
        images,
        torch.tensor(images).permute(0, 3, 1, 2) / 255,
        [Image.fromarray(image) for image in images],
        pd.Series([root / row[0] for row in pictures.rows], index=range(12, 0, -1)),
    ):
        data = load_data(source, labels=np.array(labels), domains=pd.Series(domains))
        assert pictures.are_in(pickle.loads(pickle.dumps(data)))
        assert data.origin is None
        assert load_data(data) is data


def test_torch_data_sets(pictures, columns, root):
    from torchvision.datasets import ImageFolder

    images = torch.tensor(columns[0]).permute(0, 3, 1, 2)
    data = load_data(torch.utils.data.TensorDataset(images, torch.arange(12) % 2, torch.ones(12)))
    assert (data.classes, data.domains) == (("0", "1"), ("1",))
    assert (np.asarray(data.images[5]) == columns[0][5]).all()
    subset = torch.utils.data.Subset(ImageFolder(root / "north"), [4, 0])
    assert load_data(subset).label.text([0, 1]).tolist() == ["dog", "cat"]


def test_records_and_frames_that_hold_images(pictures, columns):
    records = [
        dict(zip(("image", "label", "site"), r, strict=True)) for r in zip(*columns, strict=True)
    ]
    assert pictures.are_in(load_data(records))
    assert pictures.are_in(load_data(pd.DataFrame(records).set_index("site")))


def test_hugging_face_class_labels_become_names(pictures, columns):
    import datasets

    images, labels, domains = columns
    features = {"image": datasets.Image(), "label": datasets.ClassLabel(names=["dog", "cat"])}
    source = datasets.Dataset.from_dict(
        {"image": list(map(Image.fromarray, images)), "label": labels, "domain": domains},
        datasets.Features(features | {"domain": datasets.Value("string")}),
    )
    undecoded = source.cast_column("image", datasets.Image(decode=False))
    for form in (source, source.shuffle(seed=0), source.with_format("torch"), undecoded):
        assert pictures.are_in(load_data(form))
    with pytest.raises(UserError, match=r"'train'.*one of its values"):
        load_data(datasets.DatasetDict(train=source))


def test_skipped_rows_leave_images_beside_their_labels(pictures, columns):
    images, labels, domains = columns
    arguments = {"labels": [np.nan, "cat", *labels], "domains": ["north", "north", *domains]}
    assert pictures.are_in(load_data([images[0], None, *images], skip_bad=True, **arguments))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "no labels"),
        ({"labels": [0, 1]}, "12 images but 2 labels"),
        ({"labels": np.eye(12)}, "argmax"),
        ({"labels": range(12), "domains": "site"}, "one value for each"),
    ],
)
def test_mismatched_annotations_are_named(columns, arguments, message):
    with pytest.raises(UserError, match=message):
        load_data(columns[0], **arguments)
