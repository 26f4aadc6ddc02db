"""DIR with a translator of your own, for when you know how the domains differ.

python examples/own_translator.py runs/own-translator [STEPS]
"""

import sys

import torch
import torch.nn.functional as F

import unseen
from unseen.methods.translators import Dir


@unseen.register
class DirTurn(Dir):
    """DIR for domains that are named after their angle in degrees."""

    name = "dir-turn"

    def new_translator(self, setup):
        angles = torch.tensor([float(name) for name in setup.task.domains]).deg2rad()

        def turn(images, source, destination):
            by = angles.to(images.device)[destination] - angles.to(images.device)[source]
            rows = torch.stack([by.cos(), -by.sin(), 0 * by, by.sin(), by.cos(), 0 * by], dim=1)
            grid = F.affine_grid(rows.view(-1, 2, 3), images.shape, align_corners=False)
            return F.grid_sample(images, grid, align_corners=False)

        return turn


def main(out="runs/own-translator", steps=2000):
    run = unseen.train("rotated-mnist", method="dir-turn", holdout="0", steps=int(steps), out=out)
    accuracy = run.result["domains"]["0"]["accuracy"]
    print(f"{accuracy:.1%} at 0°; see {run.pictures / 'translations.png'}")


if __name__ == "__main__":
    main(*sys.argv[1:])
