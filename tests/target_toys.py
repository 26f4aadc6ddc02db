"""Tiny images that show several labels, a grade and a number at once."""

import numpy as np
import pandas as pd
from PIL import Image

SIDE = 16
LABELS = ("left", "middle", "right")
GRADES = ("none", "mild", "severe", "worst")
FROZEN = {"backbone": "small-cnn", "image_size": SIDE, "device": "cpu"}
READING = {
    "labels": {"target": "labels", "label_column": "findings"},
    "grade": {"grades": GRADES, "label_column": "severity"},
    "number": {"target": "number", "label_column": "size"},
}


def toy_table(folder, sites=("a", "b", "c"), count=40, seed=0, glare=0):
    """Three lamps at the top are the labels, and a bar's brightness is the number and the grade.

    Each patient has two images. `glare` brightens the bar beyond what its number says.
    """
    random, rows = np.random.default_rng(seed), []
    folder.mkdir(parents=True, exist_ok=True)
    for number, site in enumerate(sites):
        for index in range(count):
            image, lit, level = (
                random.uniform(0, 40, (SIDE, SIDE, 3)),
                random.random(3) < 0.4,
                random.random(),
            )
            for lamp in np.flatnonzero(lit):
                image[:6, 5 * lamp : 5 * lamp + 5, lamp] += 200
            image[9:] += 150 * (level + random.normal(0, 0.04)) + glare + 10
            path = folder / f"{site}{index}.png"
            Image.fromarray((image * (1 - 0.03 * number)).clip(0, 255).astype(np.uint8)).save(path)
            rows.append(
                {
                    "path": path.name,
                    "site": site,
                    "case": f"{site}{index // 2}",
                    "findings": "|".join(np.array(LABELS)[lit]),
                    "severity": GRADES[int(4 * level)],
                    "size": round(20 + 60 * level, 2),
                }
            )
    pd.DataFrame(rows).to_csv(folder / "table.csv", index=False)
    return folder / "table.csv"


def true_values(table, target):
    """As the models number them."""
    table = pd.read_csv(table, keep_default_na=False) if not hasattr(table, "iloc") else table
    if target == "labels":
        return np.array([[name in cell for name in LABELS] for cell in table["findings"]])
    return (
        table["severity"].map(GRADES.index).to_numpy()
        if target == "grade"
        else table["size"].to_numpy()
    )
