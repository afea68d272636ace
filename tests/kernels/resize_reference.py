"""Resize2D and RoiAlign as the contract spells them out, in float64, and ONNX Runtime's own nodes."""

import numpy as np
import onnx
import onnxruntime

TRANSFORMATIONS = ("half_pixel", "align_corners", "pytorch_half_pixel", "asymmetric", "half_pixel_symmetric")


def run_standard(op_type, *inputs, **attributes):
    """Runs one standard node on the CPU provider, without our library. None omits an input."""
    feeds = {f"input{index}": array for index, array in enumerate(inputs) if array is not None}
    names = ["" if array is None else f"input{index}" for index, array in enumerate(inputs)]
    helper = onnx.helper
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), None)
        for name, array in feeds.items()
    ]
    node = helper.make_node(op_type, names, ["Y"], **attributes)
    graph = helper.make_graph([node], "standard", declared, [onnx.ValueInfoProto(name="Y")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    return session.run(None, feeds)[0]


def as_target(values):
    """Whole numbers are sizes, and floats are scales."""
    return np.array(values, np.float32 if isinstance(values[0], float) else np.int64)


def standard_resize(image, target, mode="linear", **attributes):
    is_sizes = target.dtype == np.int64
    whole = np.array([*(image.shape[:2] if is_sizes else (1, 1)), *target], target.dtype)
    return run_standard("Resize", image, None, *[None] * is_sizes, whole, mode=mode, **attributes)


def _sources(length, output, scale, transformation):
    """The input position of each output index, in float32."""
    index, length, output = np.arange(output, dtype=np.float32), np.float32(length), np.float32(output)
    if scale == 1:
        return index
    if transformation == "asymmetric":
        return index / scale
    if transformation == "align_corners":
        return index * (length - 1) / max(output - 1, 1)
    if transformation == "half_pixel_symmetric":
        offset = length / 2 * (1 - output / (scale * length))
        return (offset + (index.astype(np.float64) + 0.5) / scale - 0.5).astype(np.float32)
    return index * 0 if transformation == "pytorch_half_pixel" and output == 1 else (index + 0.5) / scale - 0.5


def _taps(source, length, mode, a, exclude_outside):
    """Returns the indices and the weights, each [outputs, taps]."""
    source = source.astype(np.float64)[:, None]
    source = np.clip(source, 0, length - 1) if mode == "linear" else source
    indices = np.floor(source) + ((0, 1) if mode == "linear" else (-1, 0, 1, 2))
    t = np.abs(indices - source)
    weights = 1 - t
    if mode == "cubic":
        weights = np.where(t <= 1, (a + 2) * t**3 - (a + 3) * t**2 + 1, a * (t - 1) * (t - 2) ** 2)
        if exclude_outside:
            weights = weights * ((indices >= 0) & (indices < length))
            weights /= weights.sum(1, keepdims=True)
    return np.clip(indices, 0, length - 1).astype(np.int64), weights


def resize(
    image, target, mode="linear", coordinate_transformation_mode="half_pixel", cubic_coeff_a=-0.75, exclude_outside=0
):
    """Resizes an image or a volume. A tap of weight 0 still passes on a NaN."""
    lengths, result = np.float32(image.shape[2:]), image.astype(np.float64)
    outputs = target if target.dtype == np.int64 else (lengths * target).astype(np.int64)
    scales = np.float32(target) / lengths if target.dtype == np.int64 else target
    if tuple(outputs) == image.shape[2:]:
        return result
    for axis, (length, output, scale) in enumerate(zip(image.shape[2:], outputs, scales, strict=True), start=2):
        source = _sources(length, output, scale, coordinate_transformation_mode)
        indices, weights = _taps(source, length, mode, float(np.float32(cubic_coeff_a)), exclude_outside)
        with np.errstate(invalid="ignore"):
            result = np.moveaxis((np.moveaxis(result, axis, -1)[..., indices] * weights).sum(-1), -1, axis)
    return result


def _bin_weights(start, end, bins, length, sampling_ratio, least_extent):
    """Returns how much each pixel of an axis counts in each bin, as [bins, length]."""
    step = max(end - start, least_extent) / bins
    count = sampling_ratio or int(np.ceil(step))
    if count < 1:
        return np.zeros((bins, length))
    samples = start + step * (np.arange(bins)[:, None, None] + (np.arange(count)[:, None] + 0.5) / count)
    hats = np.maximum(0, 1 - np.abs(np.clip(samples, 0, length - 1) - np.arange(length)))
    return np.where((samples >= -1) & (samples <= length), hats, 0).mean(1)


def roi_align(
    image,
    rois,
    batch_indices,
    coordinate_transformation_mode="half_pixel",
    output_height=1,
    output_width=1,
    sampling_ratio=0,
    spatial_scale=1.0,
):
    shift, least_extent = (0.5, -np.inf) if coordinate_transformation_mode == "half_pixel" else (0, 1)
    corners = rois.astype(np.float64) * float(np.float32(spatial_scale)) - shift
    results = []
    for (x1, y1, x2, y2), index in zip(corners, batch_indices, strict=True):
        rows = _bin_weights(y1, y2, output_height, image.shape[2], sampling_ratio, least_extent)
        columns = _bin_weights(x1, x2, output_width, image.shape[3], sampling_ratio, least_extent)
        results.append(rows @ image[index].astype(np.float64) @ columns.T)
    return np.array(results)
