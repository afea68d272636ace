"""Registers two volumes by gradient descent inside one ONNX graph, without PyTorch.

Each run of the graph takes one affine and one deformable step: forward, loss, gradients and update.
`python models/registration.py [picture.png]` recovers a known transform and draws before and after.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx.helper import make_node

import ortops
from ortops import builders

SIZE = (16, 40, 40)
CONTROL_POINTS = (3, 5, 5)
MOMENTUM = 0.85
STATE = ("theta", "theta_velocity", "control", "control_velocity")
TRUE_THETA = np.array([[[1.04, -0.13, 0.02, 0.06], [0.13, 0.96, 0, -0.05], [-0.02, 0.03, 1, 0.04]]], np.float32)


def _descend(parameter: str, gradient: str, rate: str) -> list[onnx.NodeProto]:
    """Gradient descent with momentum."""
    velocity = f"{parameter}_velocity"
    return [
        make_node("Mul", [gradient, rate], [f"{parameter}_step"]),
        make_node("Mul", [velocity, "momentum"], [f"{velocity}_kept"]),
        make_node("Sub", [f"{velocity}_kept", f"{parameter}_step"], [f"new_{velocity}"]),
        make_node("Add", [parameter, f"new_{velocity}"], [f"new_{parameter}"]),
    ]


def _warp_and_differentiate(stage: str, theta: str) -> list[onnx.NodeProto]:
    """Makes `<stage>_dgrid`, the gradient of half the summed squared difference. Grids are planar."""
    affine, planar, grid, warped, residual, dgrid = (
        f"{stage}_{name}" for name in ("affine", "planar", "grid", "warped", "residual", "dgrid")
    )
    return [
        builders.affine_grid(theta, "shape", affine),
        make_node("Transpose", [affine], [planar], perm=[0, 4, 1, 2, 3]),
        make_node("Add", [planar, "displacement"], [grid]),
        builders.grid_sample("moving", grid, warped, planar_grid=True),
        make_node("Sub", [warped, "fixed"], [residual]),
        builders.grid_sample_grad(residual, "moving", grid, dX=None, dgrid=dgrid, planar_grid=True),
    ]


def build_step() -> onnx.ModelProto:
    """The transform is an affine matrix plus a displacement that is interpolated between control points."""
    nodes = [
        make_node("Shape", ["fixed"], ["shape"]),
        make_node("Shape", ["fixed"], ["size"], start=2),
        make_node("Shape", ["control"], ["control_size"], start=2),
        builders.resize_trilinear("control", "size", "displacement", coordinate_transformation_mode="align_corners"),
        *_warp_and_differentiate("first", "theta"),
        make_node("Transpose", ["first_dgrid"], ["affine_dgrid"], perm=[0, 2, 3, 4, 1]),
        builders.affine_grid_grad("affine_dgrid", "dtheta"),
        *_descend("theta", "dtheta", "affine_rate"),
        *_warp_and_differentiate("second", "new_theta"),
        builders.resize_trilinear_grad(
            "second_dgrid", "control_size", "size", "dcontrol", coordinate_transformation_mode="align_corners"
        ),
        *_descend("control", "dcontrol", "deformable_rate"),
        make_node("Mul", ["second_residual", "second_residual"], ["squares"]),
        make_node("ReduceMean", ["squares"], ["loss"], keepdims=0),
        make_node("Identity", ["second_warped"], ["warped"]),
        make_node("Identity", ["second_grid"], ["grid"]),
    ]
    volume, theta, control = ["N", "C", "D", "H", "W"], ["N", 3, 4], ["N", 3, "d", "h", "w"]
    shapes: dict[str, list] = {"moving": volume, "fixed": volume, "affine_rate": [], "deformable_rate": []}
    shapes.update(zip(STATE, (theta, theta, control, control), strict=True))
    return builders.make_model(
        nodes,
        inputs={name: (np.float32, shape) for name, shape in shapes.items()},
        constants={"momentum": np.float32(MOMENTUM)},
        outputs=[*(f"new_{name}" for name in STATE), "loss", "warped", "grid"],
        name="registration",
    )


def register(moving: np.ndarray, fixed: np.ndarray, affine_steps: int = 100, joint_steps: int = 250) -> dict:
    """Returns the last step's outputs by name."""
    session = onnxruntime.InferenceSession(
        build_step().SerializeToString(), ortops.session_options(), providers=["CPUExecutionProvider"]
    )
    names = [output.name for output in session.get_outputs()]
    theta, control = np.eye(3, 4, dtype=np.float32)[None], np.zeros((1, 3, *CONTROL_POINTS), np.float32)
    state = dict(zip(STATE, (theta, 0 * theta, control, 0 * control), strict=True))
    for step in range(affine_steps + joint_steps):
        # The gradients are sums over voxels, and the rates suit values between 0 and 1.
        rates = {"affine_rate": 1.5, "deformable_rate": 4.0 if step >= affine_steps else 0.0}
        feeds = {name: np.array(rate / fixed.size, np.float32) for name, rate in rates.items()}
        outputs = dict(zip(names, session.run(None, {"moving": moving, "fixed": fixed, **state, **feeds}), strict=True))
        state = {name: outputs[f"new_{name}"] for name in STATE}
    return outputs


def make_problem(bend: float = 0.06) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns a patterned ball, the same ball under TRUE_THETA and a bend, and that transform as a planar grid."""
    x, y, z = np.moveaxis(ortops.affine_grid(np.eye(3, 4)[None], (1, 1, *SIZE))[0], -1, 0)
    ball = 1 / (1 + np.exp(18 * (np.sqrt(x**2 + y**2 + z**2) - 0.72)))
    moving = (ball * (0.6 + 0.4 * np.sin(7 * x) * np.sin(7 * y) * np.cos(3 * z))).astype(np.float32)[None, None]
    grid = ortops.affine_grid(TRUE_THETA, moving.shape)
    grid += bend * np.stack([np.cos(3 * y), np.cos(3 * x), 0 * z], -1)
    return moving, ortops.grid_sample(moving, grid), np.moveaxis(grid, -1, 1)


def error_in_voxels(grid: np.ndarray, true_grid: np.ndarray, fixed: np.ndarray) -> float:
    """The mean distance between two transforms, inside the object."""
    distances = np.linalg.norm((grid - true_grid)[0] * np.reshape(SIZE[::-1], (3, 1, 1, 1)) / 2, axis=0)
    return float(distances[fixed[0, 0] > 0.15].mean())


def draw(moving: np.ndarray, fixed: np.ndarray, warped: np.ndarray, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 2.1), layout="constrained")
    volumes = {"moving": moving, "fixed": fixed, "registered": warped}
    differences = {"difference before": moving - fixed, "difference after": warped - fixed}
    for axes, (title, volume) in zip(figure.subplots(1, 5), (volumes | differences).items(), strict=True):
        colours, low, high = ("gray", 0, 1) if title in volumes else ("RdBu", -0.5, 0.5)
        axes.imshow(volume[0, 0, SIZE[0] // 2], cmap=colours, vmin=low, vmax=high, interpolation="nearest")
        axes.set(title=title, xticks=[], yticks=[])
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", nargs="?", type=Path, default=Path("registration.png"))
    picture = parser.parse_args().picture
    moving, fixed, true_grid = make_problem()
    before, after = register(moving, fixed, 1, 0), register(moving, fixed)
    for title, result in (("first step", before), ("last step", after)):
        error = error_in_voxels(result["grid"], true_grid, fixed)
        print(f"{title}: mean squared difference {result['loss']:.2e}, mean error {error:.2f} voxels")
    draw(moving, fixed, after["warped"], picture)
    print(f"wrote {picture}")


if __name__ == "__main__":
    main()
