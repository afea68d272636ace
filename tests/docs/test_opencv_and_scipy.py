"""The tables of docs/numpy.md that map OpenCV's and SciPy's calls to ours, run as they stand."""

import re
from pathlib import Path

import cv2
import numpy as np
import pytest
from scipy import ndimage

import ortops

PAGE = (Path(__file__).parents[2] / "docs" / "numpy.md").read_text(encoding="utf-8")
CALLS = re.findall(r"^\| `((?:cv2|ndimage)\..*)` \| `(.*)` \|$", PAGE, re.MULTILINE)
PADDINGS = re.findall(r"^\| `(borderMode=.*)` \| `(.*)` \| `(.*)` \|$", PAGE, re.MULTILINE)
LONGEST_AXIS = 31


def names(dtype, channels):
    random = np.random.default_rng(0)
    peak = 1 if dtype == np.float32 else np.iinfo(dtype).max
    xs, ys = random.uniform(-4, 26, (2, 29, LONGEST_AXIS)).astype(np.float32)
    return {
        **{"cv2": cv2, "ndimage": ndimage, "np": np, "ortops": ortops, "hwc": {"channels_last": True}},
        **{"h": 29, "w": LONGEST_AXIS, "xs": xs, "ys": ys, "peak": peak},
        "image": (random.random((18, 24, *channels)) * peak).astype(dtype),
        "volume": (random.random((7, 9, 11)) * peak).astype(dtype),
        "M": cv2.getRotationMatrix2D((10, 7), 25, 1.2),
        "P": np.array([[1.1, 0.2, 3], [-0.1, 0.9, 2], [0.004, -0.003, 1]]),
        "A": np.eye(3) + random.uniform(-0.3, 0.3, (3, 3)),
        "offset": np.array([-1.5, 0.25, 2]),
    }


def assert_agree(theirs, ours, given):
    expected, result = eval(theirs, given), eval(ours, given)
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    tolerance = 8 * np.finfo(np.float32).eps * LONGEST_AXIS if given["peak"] == 1 else 1
    np.testing.assert_allclose(result.astype(float), expected.astype(float), rtol=0, atol=tolerance)


def test_the_tables_are_found():
    functions = {"cv2.warpAffine", "cv2.warpPerspective", "cv2.remap", "cv2.resize", "ndimage.affine_transform"}
    assert {theirs.partition("(")[0] for theirs, _ in CALLS} == functions
    assert len(PADDINGS) == 4


@pytest.mark.parametrize(("theirs", "ours"), CALLS, ids=[theirs for theirs, _ in CALLS])
@pytest.mark.parametrize(("dtype", "channels"), [(np.float32, (3,)), (np.uint8, (3,)), (np.uint16, ())])
def test_calls(theirs, ours, dtype, channels):
    assert_agree(theirs, ours, names(dtype, channels))


@pytest.mark.parametrize(("theirs", "ours"), CALLS, ids=[theirs for theirs, _ in CALLS])
def test_int16_gives_their_float_result_rounded(theirs, ours):
    as_float = theirs.replace("(image,", "(image.astype(np.float32),")
    assert_agree(f"np.rint({as_float}).clip(-peak - 1, peak).astype(np.int16)", ours, names(np.int16, ()))


@pytest.mark.parametrize(("opencv", "scipy", "padding"), PADDINGS, ids=[each[0] for each in PADDINGS])
def test_paddings(opencv, scipy, padding):
    for theirs, ours in CALLS:
        if "resize" not in theirs and "borderValue" not in theirs:
            padded = (
                theirs.replace('mode="grid-constant"', scipy) if "ndimage" in theirs else f"{theirs[:-1]}, {opencv})"
            )
            assert_agree(padded, f"{ours[:-1]}, {padding})", names(np.float32, (3,)))


@pytest.mark.parametrize(("length", "w"), [(1920, 512), (720, 416), (224, 640)])
def test_a_nearest_resize_differs_only_on_the_borders_between_pixels(length, w):
    given = {**names(np.float32, ()), "image": np.arange(length, dtype=np.float32)[None], "h": 1, "w": w}
    theirs, ours = (eval(each, given)[0] for each in next(pair for pair in CALLS if "INTER_NEAREST" in pair[0]))
    assert (np.abs(ours - theirs) <= (np.arange(w) * length % w == 0)).all()
