import numpy as np
import pytest
from toys import TOY, toy_arrays

import unseen
from unseen.api.reporting import read_findings


@pytest.fixture(scope="module")
def confounded():
    """Each class has 20 images at a site of its own, and 2 at the other."""
    images, labels, domains = map(np.array, toy_arrays(domains=2, classes=2, per_class=20))
    at_home = np.array([label[1] == site[1] for label, site in zip(labels, domains, strict=True)])
    kept = at_home | (np.arange(80) % 20 < 2)
    return unseen.load_data(images[kept], labels=labels[kept], domains=domains[kept])


@pytest.mark.parametrize(("method", "preset"), [("auto", "quick"), ("erm", "scratch")])
def test_the_report_measures_it_and_keeps_it_without_the_data(confounded, tmp_path, method, preset):
    given = {"preset": preset, "backbone": "small-cnn", "image_size": 16}
    settings = TOY if preset == "scratch" else {}
    unseen.compare(confounded, methods=method, seeds=1, out=tmp_path, settings=settings, **given)
    page = read_findings([tmp_path]).write(tmp_path).read_text()
    assert "The site explains" in page and "What to collect next" in page


def test_a_model_says_so_in_its_card(confounded, tmp_path, caplog):
    unseen.train(confounded, backbone="small-cnn", image_size=16, out=tmp_path)
    for text in (caplog.text, (tmp_path / "README.md").read_text()):
        assert "The site explains" in text and "c0 at d1 (8)" in text
