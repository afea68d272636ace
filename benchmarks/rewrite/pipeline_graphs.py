"""The graphs that stand before and after a vision network, in standard ONNX."""

from __future__ import annotations

import numpy as np
import onnx
import onnx.parser

FRAME = (1080, 1920)
MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
Graph = tuple[onnx.ModelProto, dict[str, np.ndarray]]

# A graph takes those that it names.
_CONSTANTS = {
    "mean": MEAN.reshape(3, 1, 1),
    "std": STD.reshape(3, 1, 1),
    "levels": np.float32(255),
    "per_level": np.float32(1 / 255),
    "zero": np.float32(0),
    "half": np.float32(0.5),
    "two": np.int64(2),
    "first": np.int64([0]),
    "one": np.int64([1]),
    "rows_and_columns": np.int64([0, 1]),
}
_PLANAR = "planes = Transpose<perm = [2, 0, 1]>(kept)  floats = Cast<to = 1>(planes)  unit = Mul(floats, per_level)"
_NORMALIZED = f"{_PLANAR}  centred = Sub(unit, mean)  scaled = Div(centred, std)  y = Unsqueeze(scaled, first)"
_PILLOW = "antialias = 1, cubic_coeff_a = -0.5, exclude_outside = 1"


def _graph(signature: str, body: str, feeds: dict[str, np.ndarray], opset: int = 18, **constants: object) -> Graph:
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : {opset}]> pipeline {signature} {{ {body} }}')
    used = {name for node in model.graph.node for name in node.input}
    named = {name: np.asarray(value) for name, value in (_CONSTANTS | constants).items() if name in used}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(array, name) for name, array in named.items())
    return model, feeds


def _bytes(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def _noise(*shape: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def _resized(source: str, result: str, size: str = "size", attributes: str = 'mode = "linear"') -> str:
    """As PyTorch exports `interpolate` to a size."""
    return f"""{result}_front = Shape<end = 2>({source})  {result}_sizes = Concat<axis = 0>({result}_front, {size})
        {result} = Resize<{attributes}>({source}, , , {result}_sizes)"""


def _fitted(reduction: str, attributes: str) -> str:
    """As onnxruntime-extensions' PrePostProcessor fits a photo to `side`. The result's size is `fit`."""
    return f"""size = Shape<end = 2>(image)  lengths = Cast<to = 1>(size)  ratios = Div(side, lengths)
        ratio = {reduction}(ratios)  exact = Mul(lengths, ratio)  whole = Round(exact)  wanted = Cast<to = 7>(whole)
        depth = Shape<start = 2>(image)  sizes = Concat<axis = 0>(one, wanted, depth)  batch = Unsqueeze(image, first)
        resized = Resize<{attributes}>(batch, , , sizes)  small = Squeeze(resized, first)
        fit = Shape<end = 2>(small)"""


def _from_photo(body: str, size: tuple[int, int], **constants: object) -> Graph:
    return _graph("(uint8[h, w, 3] image) => (float[1, 3, p, q] y)", body, {"image": _bytes(*size, 3)}, **constants)


def classifier(size: tuple[int, int] = FRAME, side: int = 256, cubic: bool = False) -> Graph:
    attributes = f'mode = "cubic", {_PILLOW}' if cubic else 'mode = "linear", antialias = 1'
    crop = """spare = Sub(fit, crop)  starts = Div(spare, two)  ends = Add(starts, crop)
        kept = Slice(small, starts, ends, rows_and_columns)"""
    body = f"{_fitted('ReduceMax', attributes)} {crop} {_NORMALIZED}"
    return _from_photo(body, size, side=np.float32(side), crop=224)


def classifier_by_policy() -> Graph:
    body = """small = Resize<mode = "linear", antialias = 1, axes = [0, 1], keep_aspect_ratio_policy = "not_smaller">(
        image, , , sizes)  kept = CenterCropPad<axes = [0, 1]>(small, crop)"""
    return _from_photo(f"{body} {_NORMALIZED}", FRAME, sizes=[256, 256], crop=[224, 224])


def letterbox(antialias: int) -> Graph:
    resize = _fitted("ReduceMin", f'mode = "linear", antialias = {antialias}')
    pad = """missing = Sub(box, fit)  before = Div(missing, two)  after = Sub(missing, before)
        pads = Concat<axis = 0>(before, first, after, first)  kept = Pad(small, pads, grey)"""
    body = f"{resize} {pad} {_PLANAR}  y = Unsqueeze(unit, first)"
    return _from_photo(body, FRAME, side=np.float32(640), box=640, grey=np.uint8(114))


def torchvision_float(mode: str) -> Graph:
    resize = _resized("floats", "small", attributes=f'mode = "{mode}", {_PILLOW}')
    body = f"""floats = Cast<to = 1>(image)  {resize}  kept = Slice(small, starts, ends, axes)
        unit = Div(kept, levels)  centred = Sub(unit, mean)  y = Div(centred, std)"""
    signature = "(uint8[1, 3, 1080, 1920] image) => (float[1, 3, p, q] y)"
    feeds = {"image": _bytes(1, 3, *FRAME)}
    return _graph(signature, body, feeds, size=[256, 455], starts=[16, 115], ends=[240, 339], axes=[2, 3])


def _from_frame(body: str, source: str = "frame", before: str = "", size: str = "h, w") -> Graph:
    floats = f"planes = Transpose<perm = [0, 3, 1, 2]>({source})  floats = Cast<to = 1>(planes)"
    body = f"{before} {floats}  unit = Div(floats, levels)  {body}"
    signature = f"(uint8[1, {size}, 3] frame) => (float[1, 3, p, q] y)"
    return _graph(signature, body, {"frame": _bytes(1, *FRAME, 3)}, size=[512, 512], rgb=[2, 1, 0])


def frame_scaled() -> Graph:
    return _from_frame(f"{_resized('unit', 'small')}  centred = Sub(small, mean)  y = Div(centred, std)")


def frame_normalized_first() -> Graph:
    body = f"centred = Sub(unit, mean)  scaled = Div(centred, std)  {_resized('scaled', 'y')}"
    return _from_frame(body, "swapped", "swapped = Gather<axis = 3>(frame, rgb)")


def area_shrink() -> Graph:
    return _from_frame("y = AveragePool<kernel_shape = [4, 4], strides = [4, 4]>(unit)", size="1080, 1920")


def _from_logits(result: str, body: str, shape: tuple[int, ...], size: tuple[int, int], **constants: object) -> Graph:
    signature = f"(float{list(shape)} logits) => ({result} y)"
    return _graph(signature, body, {"logits": _noise(*shape)}, size=size, **constants)


def sam_masks() -> Graph:
    body = f"""{_resized("logits", "square", "side")}  kept = Slice(square, first, rows, axis)
        {_resized("kept", "big")}  y = Greater(big, zero)"""
    signature = "(float[1, 3, 256, 256] logits, int64[2] size) => (bool[1, 3, p, q] y)"
    feeds = {"logits": _noise(1, 3, 256, 256), "size": np.int64(FRAME)}
    return _graph(signature, body, feeds, side=[1024, 1024], rows=[576], axis=[2])


def yolo_masks() -> Graph:
    edges = " ".join(
        f"{name}s = Gather<axis = 1>(boxes, {name}_index)  {name} = Reshape({name}s, each_box)"
        for name in ("left", "top", "right", "bottom")
    )
    body = f"""flat = Reshape(prototypes, by_prototype)  scores = MatMul(coefficients, flat)  shares = Sigmoid(scores)
        masks = Reshape(shares, by_mask)  {edges}
        a = GreaterOrEqual(xs, left)  b = Less(xs, right)  c = GreaterOrEqual(ys, top)  d = Less(ys, bottom)
        across = And(a, b)  down = And(c, d)  inside = And(across, down)  factor = Cast<to = 1>(inside)
        cut = Mul(masks, factor)  batch = Unsqueeze(cut, first)  {_resized("batch", "big")}
        above = Greater(big, half)  y = Cast<to = 2>(above)"""
    signature = """(float[32, 160, 160] prototypes, float[n, 32] coefficients, float[n, 4] boxes)
        => (uint8[1, n, p, q] y)"""
    corners = np.random.default_rng(0).uniform(0, 100, (20, 2)).astype(np.float32)
    feeds = {"prototypes": _noise(32, 160, 160), "coefficients": _noise(20, 32), "boxes": np.c_[corners, corners + 50]}
    xs = np.arange(160, dtype=np.float32).reshape(1, 1, -1)
    indices = {f"{name}_index": index for index, name in enumerate(("left", "top", "right", "bottom"))}
    shapes = {"each_box": [-1, 1, 1], "by_prototype": [32, -1], "by_mask": [-1, 160, 160], "size": [640, 640]}
    return _graph(signature, body, feeds, 18, xs=xs, ys=xs.reshape(1, -1, 1), **indices, **shapes)


def instance_masks() -> Graph:
    body = f"{_resized('logits', 'big')}  shares = Sigmoid(big)  y = Greater(shares, half)"
    return _from_logits("bool[1, 20, p, q]", body, (1, 20, 96, 96), (720, 1280))


def matte_to_frame() -> Graph:
    body = f"alpha = Sigmoid(logits)  {_resized('alpha', 'big')}  scaled = Mul(big, levels)  y = Cast<to = 2>(scaled)"
    return _from_logits("uint8[1, 1, p, q]", body, (1, 1, 512, 512), FRAME)


def foreground_probability() -> Graph:
    body = f"{_resized('logits', 'big')}  shares = Softmax<axis = 1>(big)  y = Gather<axis = 1>(shares, person)"
    return _from_logits("float[1, p, q]", body, (1, 2, 144, 256), FRAME, person=1)


def labels_nearest() -> Graph:
    attributes = 'mode = "nearest", coordinate_transformation_mode = "asymmetric", nearest_mode = "floor"'
    signature = "(uint8[1, 1, 512, 512] labels) => (uint8[1, 1, p, q] y)"
    return _graph(
        signature, _resized("labels", "y", attributes=attributes), {"labels": _bytes(1, 1, 512, 512)}, size=FRAME
    )


def quantized_scores() -> Graph:
    body = """real = DequantizeLinear(scores, step, point)  big = Resize<mode = "linear">(real, , scales)
        y = QuantizeLinear(big, step, point)"""
    signature, feeds = "(uint8[1, 21, 64, 64] scores) => (uint8[1, 21, p, q] y)", {"scores": _bytes(1, 21, 64, 64)}
    return _graph(signature, body, feeds, 19, step=np.float32(0.25), point=np.uint8(3), scales=np.float32([1, 1, 8, 8]))


def quantized_decoder() -> Graph:
    signature, feeds = "(uint8[n, 32, h, w] features) => (uint8[n, 32, p, q] y)", {"features": _bytes(1, 32, 128, 128)}
    return _graph(signature, 'y = Resize<mode = "linear">(features, , scales)', feeds, scales=np.float32([1, 1, 2, 2]))
