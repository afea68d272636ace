"""Looks for cliffs: times awkward shapes and settings beside the peers."""

from functools import partial

from benchmarks.cpu.comparison import compare
from benchmarks.support import grids
from benchmarks.support.report import make_parser
from benchmarks.support.workloads import AffineGrid, AffineSample, Resize, Sample, Workload


def _channels() -> dict[str, Workload]:
    cases: dict[str, Workload] = {}
    for count in (1, 2, 3, 4, 7, 8, 16, 33, 64, 256):
        cases[f"channels-2d-{count}"] = Sample((1, count, 96, 128), grids.smooth)
    for count in (1, 4, 16, 256):
        cases[f"channels-2d-random-{count}"] = Sample((1, count, 96, 128), grids.random)
        cases[f"channels-3d-{count}"] = Sample((1, count, 12, 24, 32), grids.smooth)
    return cases


def _narrow() -> dict[str, Workload]:
    cases: dict[str, Workload] = {}
    for width in (1, 2, 3, 7, 17, 255):
        cases[f"width-2d-{width}"] = Sample((1, 3, 65536 // width, width), grids.smooth, padding="border")
    for width in (1, 3, 17):
        cases[f"width-3d-{width}"] = Sample((1, 2, 64, 1024 // width, width), grids.smooth, padding="border")
        cases[f"width-resize-{width}"] = Resize((1, 4, 32, 256 // width, width), (64, 512 // width, 2 * width + 1))
        cases[f"width-affine-grid-{width}"] = AffineGrid((4, 1, 32768 // width, width))
    cases["one-row"] = Sample((4, 8, 1, 8192), grids.smooth, padding="border")
    cases["one-row-random"] = Sample((4, 8, 1, 8192), grids.random)
    cases["one-slice"] = Sample((1, 3, 1, 256, 256), grids.smooth, padding="border")
    return cases


def _densities() -> dict[str, Workload]:
    return {
        "few-points-2d": Sample((1, 16, 1024, 1024), grids.random, (1, 256)),
        "few-points-2d-wide": Sample((1, 256, 256, 256), grids.random, (1, 64)),
        "few-points-3d": Sample((1, 4, 128, 128, 128), grids.random, (1, 1, 512)),
        "tiny-table-2d": Sample((1, 3, 4, 4), grids.random, (512, 512), padding="border", corners=True),
        "tiny-table-1d": Sample((1, 1, 1, 256), grids.random, (512, 512), padding="border", corners=True),
        "tiny-table-3d": Sample((1, 3, 17, 17, 17), grids.random, (1, 512, 512), padding="border", corners=True),
        "many-tiny-images": Sample((2048, 4, 7, 7), grids.random, (3, 3)),
    }


def _rotations() -> dict[str, Workload]:
    cases: dict[str, Workload] = {}
    for degrees in (0, 5, 15, 45, 75, 90):
        cases[f"rotate-2d-{degrees}"] = Sample((1, 3, 512, 512), partial(grids.rotate, degrees=degrees))
    for degrees in (45, 90):
        cases[f"rotate-3d-{degrees}"] = Sample((1, 1, 32, 128, 128), partial(grids.rotate, degrees=degrees))
        cases[f"rotate-affine-{degrees}"] = AffineSample((1, 3, 512, 512), degrees)
    return cases


def _reflections() -> dict[str, Workload]:
    cases: dict[str, Workload] = {}
    for mode in ("linear", "nearest", "cubic"):
        cases[f"reflection-2d-{mode}"] = Sample((1, 3, 256, 384), grids.rotate, mode=mode, padding="reflection")
    for mode in ("linear", "nearest"):
        cases[f"reflection-3d-{mode}"] = Sample((1, 2, 32, 48, 64), grids.rotate, mode=mode, padding="reflection")
    return cases


def _resizes() -> dict[str, Workload]:
    sizes = {
        "same": (32, 64, 64),
        "grow-depth": (80, 64, 64),
        "grow-height": (32, 150, 64),
        "grow-width": (32, 64, 150),
        "shrink-depth": (13, 64, 64),
        "shrink-width": (32, 64, 25),
        "shrink-all": (8, 16, 16),
        "shrink-depth-grow": (12, 100, 141),
        "grow-shrink-width": (70, 100, 23),
    }
    return {f"resize-{name}": Resize((1, 4, 32, 64, 64), size) for name, size in sizes.items()}


CASES = _channels() | _narrow() | _densities() | _rotations() | _reflections() | _resizes()

if __name__ == "__main__":
    compare(CASES, make_parser(__doc__, seconds=0.6).parse_args())
