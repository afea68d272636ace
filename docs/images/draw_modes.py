"""Draws modes.png: one small image, sampled well past its edges with every mode and padding."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

import ortops

MODES = ("nearest", "linear", "cubic")
PADDINGS = ("zeros", "border", "reflection")
REACH = 2.2


def main() -> None:
    image = np.array([[[[9, 9, 9, 6], [9, 2, 2, 2], [9, 9, 4, 2], [7, 2, 2, 5]]]], np.float32)
    grid = ortops.affine_grid(REACH * np.eye(2, 3, dtype=np.float32)[None], (1, 1, 176, 176))
    figure = Figure(figsize=(5.4, 5.4), layout="constrained")
    for row, mode in zip(figure.subplots(3, 3), MODES, strict=True):
        for axes, padding in zip(row, PADDINGS, strict=True):
            sampled = ortops.grid_sample(image, grid, mode, padding)[0, 0]
            axes.imshow(sampled, cmap="gray", vmin=0, vmax=11, extent=(-REACH, REACH, REACH, -REACH))
            axes.add_patch(Rectangle((-1, -1), 2, 2, fill=False, edgecolor="orangered"))
            axes.set(xticks=[], yticks=[])
            if mode == MODES[0]:
                axes.set_title(padding)
        row[0].set_ylabel(mode, fontsize="large")
    figure.savefig(Path(__file__).with_name("modes.png"), dpi=90)


if __name__ == "__main__":
    main()
