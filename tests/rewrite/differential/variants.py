"""Other inputs and options for a drawn model, of the kinds that a server meets."""

import numpy as np
import onnx
import onnxruntime

from ortops._graph.protos import nodes_in


def _dynamic_axes(model):
    for each in model.graph.input:
        for axis, dim in enumerate(each.type.tensor_type.shape.dim):
            if not dim.HasField("dim_value"):
                yield each.name, axis, dim.dim_param


def _cut(feeds, axes, length):
    feeds = dict(feeds)
    for name, axis, _ in axes:
        feeds[name] = np.ascontiguousarray(feeds[name].take(range(length), axis))
    return feeds


def other_shapes(model, feeds, choices):
    """An axis is empty wherever it has its name. Or one input, not the image, has 1 in spite of the name."""
    # ONNX Runtime's RoiAlign reads past an image without pixels.
    pools = any(node.op_type == "RoiAlign" for node in model.graph.node)
    if axes := [each for each in _dynamic_axes(model) if not pools or each[1] < 2]:
        chosen = choices.choice(axes)
        yield "empty", _cut(feeds, [each for each in axes if each == chosen or (each[2] and each[2] == chosen[2])], 0)
    if axes := [each for each in axes if each[0] != model.graph.input[0].name and each[1]]:
        yield "broadcast", _cut(feeds, [choices.choice(axes)], 1)


def with_nan(model, feeds, choices):
    """In coordinates, weights or features. Whether a pixel's NaN is a tap is up to rounding."""
    names = [
        each.name for each in model.graph.input[1:] if feeds[each.name].dtype.kind == "f" and feeds[each.name].size
    ]
    if names:
        array = feeds[name := choices.choice(names)].copy()
        array.flat[choices.randrange(array.size)] = np.nan
        yield feeds | {name: array}


def with_masked_scores(model, feeds, choices):
    """Some channels hold the least float in places, as transformer heads switch classes off."""
    scores = feeds[name := model.graph.input[0].name]
    # A pool would overflow before the head does, and any other output would show its rounding.
    is_plain = len(model.graph.output) == 1 and not any("Pool" in node.op_type for node in model.graph.node)
    if is_plain and model.graph.node[-1].op_type == "ArgMax" and scores.dtype == np.float32:
        is_masked = np.random.default_rng(choices.randrange(99)).random(scores.shape) < 0.3
        is_masked[:, :1] = is_masked[..., :1] = is_masked[:, :, :1] = False
        yield feeds | {name: np.where(is_masked, np.finfo("f").min, scores)}


def configured(model, feeds, choices):
    """Returns a maker of options that replace a constant, or fix the free dimensions that are as their names say."""
    floats = [each for each in model.graph.initializer if each.data_type == onnx.TensorProto.FLOAT]
    scales = {name for node in nodes_in(model.graph) if node.op_type in ("Resize", "Range") for name in node.input}
    floats = [each for each in floats if each.name not in scales and abs(onnx.numpy_helper.to_array(each)).max() < 9]
    replaced = choices.choice(floats) if floats and choices.random() < 0.6 else None
    value = replaced and onnxruntime.OrtValue.ortvalue_from_numpy(
        np.asarray(onnx.numpy_helper.to_array(replaced) * 0.9)
    )
    lengths = {}
    for name, axis, label in _dynamic_axes(model):
        lengths.setdefault(label, set()).add(feeds[name].shape[axis])
    fixed = {label: min(each) for label, each in lengths.items() if label and len(each) == 1 and choices.random() < 0.5}

    def make():
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        for label, length in fixed.items():
            options.add_free_dimension_override_by_name(label, length)
        if replaced:
            options.add_initializer(replaced.name, value)
            # ONNX Runtime would fold constants from the stored value.
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        return options

    return make
