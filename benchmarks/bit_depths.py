"""Whether images of more than 8 bits reach the model as the pictures that they were made from.

    python benchmarks/bit_depths.py DATA...

Each DATA is 8-bit data with several domains. Its images are stored again with more bits, a rule is
learned without one domain, and that domain is decoded. An image counts as right if it is on average
within 4 grey levels of the original.
"""

import sys

import numpy as np

import unseen
from unseen.data.images.decode import resize
from unseen.data.images.intensity import IntensityRule
from unseen.data.intensity import decoded_with, rule_for

IMAGES, SIDE, TOLERANCE = 300, 48, 4
BITS = {
    "12 bits everywhere": (12, 12),
    "sources of 12 bits, site of 16": (12, 16),
    "sources of 16 bits, site of 12": (16, 12),
}


def shares_right(data, pictures, source_bits, site_bits):
    """With the learned rule, and with the rule of models that store none."""
    right, sites = [], data.domain.codes
    for site in np.unique(sites):
        bits = np.where(sites == site, site_bits, source_bits)
        stored = np.rint(pictures * ((2**bits - 1) / 255)[:, None, None, None]).astype(np.uint16)
        deep = unseen.load_data(list(stored), labels=data.label.codes, domains=sites)
        rules = rule_for(deep, np.flatnonzero(sites != site)), IntensityRule.per_image()
        scaled = [decoded_with(deep, rule).images for rule in rules]
        for row in np.flatnonzero(sites == site):
            errors = [abs(np.asarray(each[row], float) - pictures[row]).mean() for each in scaled]
            right.append(np.less(errors, TOLERANCE))
    return np.mean(right, axis=0)


def main(sources):
    print("data", *BITS, sep=" | ")
    for source in sources:
        data = unseen.load_data(source)
        data = data.subset(np.sort(np.argsort(data.digests)[:IMAGES]))
        pictures = np.stack([resize(data.images[row], SIDE) for row in range(len(data))])
        pictures = pictures.transpose(0, 2, 3, 1)
        shares = [shares_right(data, pictures, *bits) for bits in BITS.values()]
        print(source, *(f"{learned:.0%} ({alone:.0%})" for learned, alone in shares), sep=" | ")


if __name__ == "__main__":
    main(sys.argv[1:])
