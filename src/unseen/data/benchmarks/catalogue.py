"""The field's benchmarks: their names, their contents, and where they lie on this machine."""

import os
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from unseen.data.readers.listing import Listing
from unseen.support.cache import cache_folder
from unseen.support.errors import UserError, unknown_name

EMBEDDED = "rotated-mnist"
FULL_MNIST = "rotated-mnist-domainbed"
COLORED_MNIST = "colored-mnist"
SPAWRIOUS = tuple(
    f"spawrious-{kind}-{level}" for kind in ("o2o", "m2m") for level in ("easy", "medium", "hard")
)

_DRIVE = "https://drive.google.com/uc?id="
_DOMAINNET = "http://csr.bu.edu/ftp/visda/2019/multi-source/"
_DOMAINBED = "https://raw.githubusercontent.com/facebookresearch/DomainBed/b93c22a/domainbed/"
_LILA = "https://storage.googleapis.com/public-datasets-lila/caltechcameratraps/"
_MNIST = "https://ossci-datasets.s3.amazonaws.com/mnist/"

DUPLICATES_FILE = "domain_net_duplicates.txt"
MNIST_FILES = (
    "train-images-idx3-ubyte",
    "train-labels-idx1-ubyte",
    "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte",
)


@dataclass(frozen=True)
class Benchmark:
    name: str
    folder: str
    """Its folder in a DomainBed data folder."""
    images: dict[str, int]
    """The published count for each domain, or 0 where it is not known here."""
    classes: tuple[str, ...] | int
    """Their names or, where there are many, their number."""
    links: dict[str, str]
    """The address of each file to download, by the name it is saved under."""
    other_totals: tuple[int, ...] = ()
    """The sizes of other releases that are accepted as whole."""
    by_name_only: bool = False
    """Whether its folder alone does not say what it is, or is not laid out by domain and class."""

    def is_whole(self, counts: dict[str, int]) -> bool:
        is_other = counts.keys() == self.images.keys() and sum(counts.values()) in self.other_totals
        return not self.differences(counts) or is_other

    def differences(self, counts: dict[str, int]) -> str:
        return "; ".join(
            f"{domain} has {counts.get(domain, 0):,} images, not {self.images.get(domain, 0):,}"
            if self.images.get(domain) != 0
            else f"{domain} is missing"
            for domain in sorted({*counts, *self.images})
            if counts.get(domain) != self.images.get(domain)
            and not (self.images.get(domain) == 0 and domain in counts)
        )


def _at(base: str, *files: str) -> dict[str, str]:
    return {file: base + file for file in files}


def _uncounted(name: str, folder: str, domains: Iterable[str]) -> Benchmark:
    return Benchmark(name, folder, dict.fromkeys(domains, 0), 0, {}, by_name_only=True)


# Domains are numbered where their names would not sort in DomainBed's order.
COLOR_FLIPS = {"0_+90%": 0.1, "1_+80%": 0.2, "2_-90%": 0.9}
_CARS = ("aclass", "escape", "hilux", "i3", "lexus", "tesla", "tiguan", "tucson", "x5", "zoe")
_ALL = (
    Benchmark(
        "pacs",
        "PACS",
        {"art_painting": 2048, "cartoon": 2344, "photo": 1670, "sketch": 3929},
        ("dog", "elephant", "giraffe", "guitar", "horse", "house", "person"),
        {"PACS.zip": _DRIVE + "1JFr8f805nMUelQWWmfnJR3y4_SYoN5Pd"},
    ),
    Benchmark(
        "vlcs",
        "VLCS",
        {"Caltech101": 1415, "LabelMe": 2656, "SUN09": 3282, "VOC2007": 3376},
        ("bird", "car", "chair", "dog", "person"),
        {"VLCS.tar.gz": _DRIVE + "1skwblH1_okBwxWxmRsp9_qi15hyPpxg8"},
    ),
    Benchmark(
        "office-home",
        "office_home",
        {"Art": 2427, "Clipart": 4365, "Product": 4439, "Real World": 4357},
        65,
        {"office_home.zip": _DRIVE + "1uY0pj7oFsjMxRwaD3Sxy0jgel0fsYXLC"},
    ),
    Benchmark(
        "terra-incognita",
        "terra_incognita",
        {"location_100": 4879, "location_38": 9767, "location_43": 4020, "location_46": 6122},
        (
            *("bird", "bobcat", "cat", "coyote", "dog"),
            *("empty", "opossum", "rabbit", "raccoon", "squirrel"),
        ),
        _at(_LILA, "eccv_18_all_images_sm.tar.gz", "eccv_18_annotations.tar.gz"),
        other_totals=(24330,),
    ),
    Benchmark(
        "domainnet",
        "domain_net",
        {"clipart": 48129, "infograph": 51605, "painting": 72266}
        | {"quickdraw": 172500, "real": 172947, "sketch": 69128},
        345,
        _at(_DOMAINBED + "misc/", DUPLICATES_FILE)
        | _at(_DOMAINNET + "groundtruth/", "clipart.zip", "painting.zip")
        | _at(_DOMAINNET, "infograph.zip", "quickdraw.zip", "real.zip", "sketch.zip"),
    ),
    Benchmark(
        FULL_MNIST,
        "MNIST",
        {"0": 11667, "15": 11667, "30": 11667, "45": 11667, "60": 11666, "75": 11666},
        tuple("0123456789"),
        _at(_MNIST, *(f"{file}.gz" for file in MNIST_FILES)),
    ),
    _uncounted(COLORED_MNIST, "MNIST", COLOR_FLIPS),
    _uncounted("sviro", "sviro", _CARS),
    _uncounted("camelyon17", "camelyon17_v1.0", (f"hospital_{number}" for number in range(5))),
    _uncounted("fmow", "fmow_v1.1", (f"region_{number}" for number in range(6))),
    *(_uncounted(n, "spawrious224", ("0_Test", "1_SC_group_1", "2_SC_group_2")) for n in SPAWRIOUS),
)
BENCHMARKS = {benchmark.name: benchmark for benchmark in _ALL}
NAMES = (*BENCHMARKS, EMBEDDED)
_NICKNAMES = {"wildscamelyon": "camelyon17", "wildsfmow": "fmow", "cmnist": COLORED_MNIST}
_NICKNAMES |= {"terra": "terra-incognita", "terrainc": "terra-incognita", "rmnist": EMBEDDED}


def canonical_name(name: str) -> str | None:
    """The benchmark that `name` spells, in any letter case and with any separators."""
    known = {_squeezed(known): known for known in NAMES} | _NICKNAMES
    return known.get(_squeezed(name))


def has_small_images(benchmark: str | None) -> bool:
    return benchmark is not None and "mnist" in benchmark


def benchmark_named(name: str) -> Benchmark:
    canonical = canonical_name(name)
    if canonical == EMBEDDED:
        raise UserError(
            f"{EMBEDDED} is installed with unseen, and has no folder. "
            f"DomainBed's form, with all 70,000 digits, is {FULL_MNIST}."
        )
    if canonical is None:
        raise unknown_name("benchmark", name, NAMES)
    return BENCHMARKS[canonical]


def benchmark_folder(name: str, data_dir: str | os.PathLike[str] | None = None) -> Path:
    """The benchmark's folder: in `data_dir` if given, else under `UNSEEN_DATA` or the cache."""
    benchmark = benchmark_named(name)
    given = data_dir or os.environ.get("UNSEEN_DATA")
    roots = [Path(given).expanduser().absolute()] if given else []
    if not data_dir:
        roots.append(cache_folder("benchmarks"))
    spellings = {_squeezed(benchmark.folder), _squeezed(benchmark.name)}
    for root in filter(Path.is_dir, roots):
        for folder in (root / benchmark.folder, *sorted(root.iterdir()), root):
            if _squeezed(folder.name) in spellings and folder.is_dir():
                return folder
        if benchmark.name in SPAWRIOUS and (root / "0").is_dir():  # as DomainBed is given it
            return root
    fetch = f"Run `unseen download {benchmark.name}`, or set" if _source(benchmark).links else "Set"
    raise UserError(
        f"There is no folder {benchmark.folder} in {' or '.join(map(str, roots))}. "
        f"{fetch} UNSEEN_DATA to a DomainBed data folder."
    )


def downloaded_as(name: str) -> Benchmark:
    """The benchmark whose files this one is made of."""
    benchmark = _source(benchmark_named(name))
    if not benchmark.links:
        raise UserError(
            f"unseen does not download {benchmark.name}. Fetch it with DomainBed's download.py, "
            f"and set UNSEEN_DATA to the folder that then holds {benchmark.folder}."
        )
    return benchmark


def _source(benchmark: Benchmark) -> Benchmark:
    return BENCHMARKS[FULL_MNIST] if benchmark.name == COLORED_MNIST else benchmark


def recognise(found: Listing) -> Benchmark | None:
    """The benchmark that has these domains and classes."""
    domains, classes = set(map(_squeezed, set(found.domains))), set(found.labels)
    for benchmark in BENCHMARKS.values():
        if isinstance(benchmark.classes, int):
            same_classes = len(classes) == benchmark.classes
        else:
            same_classes = classes == set(benchmark.classes)
        is_folder = benchmark.name != FULL_MNIST and not benchmark.by_name_only
        if is_folder and same_classes and domains == set(map(_squeezed, benchmark.images)):
            return benchmark
    return None


def domain_counts(found: Listing, benchmark: Benchmark) -> dict[str, int]:
    """Images per domain, under the benchmark's spellings of the domains."""
    spelled = {_squeezed(domain): domain for domain in benchmark.images}
    return {spelled.get(_squeezed(d), d): count for d, count in Counter(found.domains).items()}


def _squeezed(name: str) -> str:
    return re.sub(r"[-_ ]", "", name.lower())
