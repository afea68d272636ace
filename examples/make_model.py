"""Writes the model that the example servers run: it warps `image` by `theta`, to a `size` that the client chooses.

usage: make_model.py OUTPUT.onnx
"""

import sys

import numpy as np
import onnx

from ortops import builders

if __name__ == "__main__":
    model = builders.make_model(
        builders.matrix_warp("image", "theta", "size", "warped"),
        {"image": (np.float32, ["N", "C", "H", "W"]), "theta": (np.float32, ["N", 2, 3]), "size": (np.int64, [2])},
    )
    onnx.save(model, sys.argv[1])
