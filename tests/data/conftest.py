import csv
import io
import itertools
import json
import zlib

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from unseen.cli import main


class Pictures:
    """Writes small images whose pixels follow from a name, so that copies can be told."""

    rows = tuple(
        (f"{domain}/{label}/{number}.png", label, domain)
        for domain, label, number in itertools.product(("north", "süd"), ("cat", "dog"), range(3))
    )

    def pixels(self, name):
        draws = np.random.default_rng(zlib.crc32(name.encode()))
        return draws.integers(0, 256, (6, 8, 3), np.uint8)

    def write(self, path, name=None):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(self.pixels(name or str(path))).save(path, "PNG")
        return path

    def tree(self, root, layout="{domain}/{label}/{file}"):
        for number, (name, label, domain) in enumerate(self.rows):
            split = ("train", "val", "test")[number % 3]
            fields = {"domain": domain, "label": label, "file": f"{number:02}.png", "split": split}
            self.write(root / layout.format(name=name, **fields), name)
        return root

    def fill(self, root, *patterns):
        """Write `a,b/c/1,2.png` as a shell would expand it, and give the files."""
        files = []
        for pattern in patterns:
            stem, dot, suffix = pattern.rpartition(".")
            for parts in itertools.product(*(part.split(",") for part in stem.split("/"))):
                files.append(self.write(root / f"{'/'.join(parts)}{dot}{suffix}"))
        return files

    def table(self, path, rows, encoding="utf-8", **dialect):
        text = io.StringIO()
        csv.writer(text, **dialect).writerows(rows)
        path.write_bytes(text.getvalue().encode(encoding))
        return path

    def frame(self, count, **columns):
        """A table that holds its images."""
        return pd.DataFrame({"image": [self.pixels(str(n)) for n in range(count)], **columns})

    def contents(self, data):
        """Each image's pixels, label and domain, whatever their order."""
        rows = np.arange(len(data))
        pixels = [data.images[row].tobytes() for row in rows]
        return sorted(zip(pixels, data.label.text(rows), data.domain.text(rows), strict=True))

    def are_in(self, data):
        clean = [(self.pixels(name).tobytes(), label, domain) for name, label, domain in self.rows]
        return self.contents(data) == sorted(clean)


@pytest.fixture(scope="session")
def pictures():
    return Pictures()


@pytest.fixture
def root(tmp_path, pictures):
    """A clean folder whose files are named as in `pictures.rows`."""
    return pictures.tree(tmp_path / "data", "{name}")


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("UNSEEN_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("UNSEEN_DATA", raising=False)
    return tmp_path / "cache"


@pytest.fixture
def command(capsys):
    """Run a command that must succeed, and give what it printed, parsed if it is JSON."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        assert not stop.value.code
        printed = capsys.readouterr().out
        return json.loads(printed) if "--json" in arguments else printed

    return run
