"""Whether heatmaps find a planted mark. `docs/explaining.md` has the results.

python benchmarks/heatmaps.py [MODEL]... [--decoy] [--sheet FILE.png]
"""

import argparse
import time

import numpy as np
from PIL import Image

import unseen

TRAINED, EXPLAINED = 80, 20
MODELS = {
    "default": {},
    "dinov2": {"backbone": "facebook/dinov2-small"},
    "resnet": {"backbone": "resnet18"},
    "small-cnn": {
        "method": "erm",
        "preset": "scratch",
        "image_size": 56,
        "steps": 100,
        "settings": {"augment": "none", "batch_size": 16},
    },
}


def marked(count: int, side: int, seed: int, decoy: bool) -> tuple[np.ndarray, ...]:
    """Grey clouds with a square in any corner, red or blue by the label; and where it is.

    The decoy, in the opposite corner, is black or white at random.
    """
    random, size, gap = np.random.default_rng(seed), side // 7, side // 56
    labels, marks, images = np.arange(count) % 2, np.zeros((count, side, side), bool), []
    for label, mark in zip(labels, marks, strict=True):
        clouds = Image.fromarray(random.integers(70, 170, (6, 6), np.uint8)).resize((side, side))
        grey = np.asarray(clouds) + random.normal(0, 12, (side, side))
        image = grey.clip(0, 255).astype(np.uint8)[..., None].repeat(3, axis=2)
        top, left = random.choice([gap, side - size - gap], 2)
        mark[top : top + size, left : left + size] = True
        image[mark] = [(255, 0, 0), (0, 0, 255)][label]
        if decoy:
            image[mark[::-1, ::-1]] = random.choice([0, 255])
        images.append(image)
    return np.stack(images), labels, marks


def measure(name: str, decoy: bool) -> list[Image.Image]:
    side = MODELS[name].get("image_size", 224)
    model = unseen.Classifier(**MODELS[name]).fit(*marked(TRAINED, side, 10, decoy)[:2]).model_
    images, labels, marks = marked(EXPLAINED, side, 12, decoy)
    started = time.process_time()
    found = unseen.explain(model, images)
    seconds = (time.process_time() - started) / EXPLAINED
    heat, each = np.stack([one.heatmap for one in found]), np.arange(EXPLAINED)
    codes = np.array([model.classes.index(one.label) for one in found])
    peaks = heat.reshape(EXPLAINED, -1).argmax(1)

    def peaks_on(places: np.ndarray) -> int:
        return places.reshape(EXPLAINED, -1)[each, peaks].sum()

    def confidence(covered: np.ndarray) -> float:
        grey = np.where(covered[..., None], np.uint8(120), images)
        return model.probabilities(grey)[each, codes].mean()

    hottest = heat >= np.quantile(heat, 0.9, axis=(1, 2), keepdims=True)
    shifts = np.random.default_rng(0).integers(side, size=(EXPLAINED, 2))
    anywhere = np.stack([np.roll(*pair, (0, 1)) for pair in zip(hottest, shifts, strict=True)])
    print(
        f"{name}: of {EXPLAINED}, {np.sum(codes == labels)} right, peak on the mark in "
        f"{peaks_on(marks)} and in the opposite corner in {peaks_on(marks[:, ::-1, ::-1])}. "
        f"Confidence {np.mean([one.confidence for one in found]):.2f}; hottest tenth covered "
        f"{confidence(hottest):.2f}; the same shape anywhere {confidence(anywhere):.2f}. "
        f"{seconds:.2f} core-s an image.",
        flush=True,
    )
    return [one.picture for one in found[:8]]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS))
    parser.add_argument("--decoy", action="store_true")
    parser.add_argument("--sheet")
    arguments = parser.parse_args()
    rows = [np.hstack(measure(name, arguments.decoy)) for name in arguments.models]
    if arguments.sheet:
        Image.fromarray(np.vstack(rows)).save(arguments.sheet)
