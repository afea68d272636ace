"""Builds the example models, from standard ONNX operators only: `python models/build_examples.py [FOLDER]`."""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
import onnx

_HEADER = '<ir_version: 10, opset_import: ["": 20], producer_name: "ortops examples">'


def _model(description: str, text: str, **weights: np.ndarray) -> onnx.ModelProto:
    model = onnx.parser.parse_model(_HEADER + text)
    model.doc_string = description
    for name, array in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(array.astype(np.float32), name))
    onnx.checker.check_model(model, full_check=True)
    return model


def _weights(seed: int, *shape: int) -> np.ndarray:
    """Untrained weights that keep a signal's magnitude. NumPy never changes what RandomState gives for a seed."""
    return np.random.RandomState(seed).uniform(-1, 1, shape) * np.sqrt(3 / np.prod(shape[1:]))


def spatial_transformer() -> onnx.ModelProto:
    return _model(
        "A small network predicts an affine transform, which is applied to the image. Batch and size are dynamic.",
        """
        spatial_transformer (float[batch, 3, height, width] image) => (float[batch, 3, height, width] aligned)
        <int64[3] matrix_shape = {-1, 2, 3}>
        {
            features = Conv <strides = [8, 8]> (image, filters)
            active = Relu (features)
            pooled = GlobalAveragePool (active)
            flat = Flatten (pooled)
            parameters = Gemm <transB = 1> (flat, regressor, initial_pose)
            theta = Reshape (parameters, matrix_shape)
            size = Shape (image)
            [make_grid] grid = AffineGrid (theta, size)
            [align] aligned = GridSample <mode = "linear"> (image, grid)
        }
        """,
        filters=_weights(0, 8, 3, 3, 3),
        regressor=0.1 * _weights(1, 6, 8),
        initial_pose=np.array([0.9, -0.15, 0, 0.15, 0.9, 0]),
    )


def registration_step() -> onnx.ModelProto:
    size = (96, 112, 128)
    return _model(
        "Warps a volume by an affine transform, then by a displacement field given in voxels on a coarse lattice.",
        """
        registration_step (float[1, 1, 96, 112, 128] moving, float[1, 3, 4] theta, float[1, 3, 12, 14, 16] control)
            => (float[1, 1, 96, 112, 128] warped)
        <int64[5] volume_size = {1, 1, 96, 112, 128}, int64[5] field_size = {1, 3, 96, 112, 128}>
        {
            [affine_grid] affine = AffineGrid <align_corners = 1> (theta, volume_size)
            [affine_warp] aligned = GridSample <align_corners = 1, padding_mode = "border"> (moving, affine)
            normalized = Mul (control, per_voxel)
            [upsample_field] planar = Resize <mode = "linear", coordinate_transformation_mode = "align_corners">
                (normalized, , , field_size)
            displacement = Transpose <perm = [0, 2, 3, 4, 1]> (planar)
            [identity_grid] base = AffineGrid <align_corners = 1> (identity, volume_size)
            grid = Add (base, displacement)
            [deformable_warp] warped = GridSample <align_corners = 1, padding_mode = "border"> (aligned, grid)
        }
        """,
        per_voxel=2 / (np.array(size[::-1]).reshape(3, 1, 1, 1) - 1),
        identity=np.eye(3, 4)[None],
    )


def volume_upsampler() -> onnx.ModelProto:
    return _model(
        "A segmentation head: class scores at half resolution, upsampled to full. The volume's size is dynamic.",
        """
        volume_upsampler (float[batch, 16, depth, height, width] features)
            => (float[batch, 8, full_depth, full_height, full_width] scores)
        <float[5] scales = {1, 1, 2, 2, 2}>
        {
            coarse = Conv (features, classifier)
            [upsample] scores = Resize <mode = "linear"> (coarse, , scales)
        }
        """,
        classifier=_weights(2, 8, 16, 1, 1, 1),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=Path(__file__).parent)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for build in (spatial_transformer, registration_step, volume_upsampler):
        onnx.save(build(), folder / f"{build.__name__}.onnx")


if __name__ == "__main__":
    main()
