"""Images of a site that the toy models have not seen."""

import numpy as np
from PIL import Image
from toys import SIDE, toy_arrays


def new_site(per_class, seed=1, classes=3, side=SIDE, glare=1.0):
    """Glare where the first class has its bar, which makes every image look like that class."""
    images, labels, _ = toy_arrays(1, classes, per_class, side, seed)
    images = (images * (1 - 0.55 * glare)).astype(np.uint8)
    images[:, : side // classes] += int(130 * glare)
    return images, labels


def saved(folder, images):
    """The absolute path of each."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = [str(folder / f"{number:03}.png") for number in range(len(images))]
    for path, image in zip(paths, images, strict=True):
        Image.fromarray(image).save(path)
    return paths
