"""Writes the model that the example servers run: it warps `image` by `theta`, to a `size` that the client chooses.

usage: make_model.py OUTPUT.onnx [--standard]

With --standard it is in standard operators, as an exporter writes it, for `ortops optimize` to prepare.
"""

import sys

import numpy as np
import onnx

from ortops import builders

STANDARD = """
<ir_version: 9, opset_import: ["" : 20]>
warp (float[N, C, H, W] image, float[N, 2, 3] theta, int64[2] size) => (float[N, C, ?, ?] warped) {
    leading = Shape <end = 2> (image)
    shape = Concat <axis = 0> (leading, size)
    grid = AffineGrid (theta, shape)
    warped = GridSample (image, grid)
}"""

if __name__ == "__main__":
    model = builders.make_model(
        builders.matrix_warp("image", "theta", "size", "warped"),
        {"image": (np.float32, ["N", "C", "H", "W"]), "theta": (np.float32, ["N", 2, 3]), "size": (np.int64, [2])},
    )
    onnx.save(onnx.parser.parse_model(STANDARD) if "--standard" in sys.argv[2:] else model, sys.argv[1])
