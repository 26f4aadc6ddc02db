"""Stand-ins for a data set and for published weights."""

import shutil
from pathlib import Path

import numpy as np
from PIL import Image

_DOMAINS, _CLASSES, _SIDE = 4, 7, 227


def generate_images(root: Path, count: int) -> Path:
    """JPEG files of PACS's size and layout: a pattern for each class, under noise."""
    random = np.random.default_rng(0)
    patterns = random.uniform(0, 160, (_CLASSES, 12, 12, 3))
    for number in range(count):
        domain, label = number % _DOMAINS, number // _DOMAINS % _CLASSES
        coarse = (patterns[label] + random.uniform(0, 95, (12, 12, 3))).astype(np.uint8)
        folder = root / f"domain{domain}" / f"class{label}"
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(coarse).resize((_SIDE, _SIDE)).save(folder / f"{number}.jpg", quality=90)
    return root


def image_files(root: Path) -> list[Path]:
    return sorted(p for p in root.glob("*/*/*") if p.suffix.lower() in (".jpg", ".jpeg", ".png"))


def copy_sample(root: Path, target: Path, count: int) -> Path:
    """`count` images, spread evenly over the folder."""
    files = image_files(root)
    for position in np.unique(np.linspace(0, len(files) - 1, count).astype(int)):
        copy = target / files[position].relative_to(root)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(files[position], copy)
    return target


def random_dinov2(folder: Path) -> Path:
    """A model folder with the shape of DINOv2-small."""
    from transformers import Dinov2Config, Dinov2Model

    Dinov2Model(Dinov2Config(hidden_size=384, num_attention_heads=6)).save_pretrained(folder)
    return folder


def random_siglip(folder: Path) -> Path:
    """A model folder with the shape of SigLIP 2 base's image half."""
    from transformers import SiglipVisionConfig, SiglipVisionModel

    SiglipVisionModel(SiglipVisionConfig()).save_pretrained(folder)
    return folder
