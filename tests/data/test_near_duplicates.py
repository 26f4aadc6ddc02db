import io

import numpy as np
import pytest
from PIL import Image
from toys import toy_data

import unseen
from unseen.data.near_duplicates import near_duplicates


def recompressed(image):
    file = io.BytesIO()
    image.save(file, "jpeg", quality=40)
    return Image.open(file)


def scenes(count):
    blotches = np.random.default_rng(0).integers(0, 255, (count, 14, 14, 3), np.uint8)
    return [Image.fromarray(each).resize((96, 96)) for each in blotches]


def test_resized_recompressed_and_shifted_copies_are_found_and_nothing_else():
    images = scenes(40)
    images += [images[0].resize((50, 60)), recompressed(images[1]), images[2].crop((2, 2, 98, 98))]
    data = unseen.load_data(images, labels=["a", "b"] * 21 + ["a"])
    pairs = near_duplicates(data, np.arange(len(data)))
    assert {(a, b) for a, b in pairs.tolist() if a < b} == {(0, 40), (1, 41), (2, 42)}


@pytest.mark.parametrize("shape", [(1, 2, 1), (2, 2, 2), (3, 3, 2), (3, 3, 8), (4, 2, 30)])
def test_images_that_are_all_alike_are_no_copies(shape):
    data = toy_data(*shape)
    assert not len(near_duplicates(data, np.arange(len(data))))


def test_a_run_counts_the_validation_images_that_it_all_but_trained_on(tmp_path):
    images = scenes(40)
    data = unseen.load_data([*images, *map(recompressed, images)], labels=["a", "b"] * 40)
    frozen = {"backbone": "small-cnn", "image_size": 16}
    copies = unseen.train(data, method="lda", out=tmp_path, **frozen).outcome.validation.copies
    assert copies >= 8
