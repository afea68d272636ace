"""The order of the rules, for `optimize` and for `restore`."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

import onnx
import onnx.inliner
import onnx_ir as ir
from onnx import helper

from ortops._graph import protos
from ortops._graph.facts import is_ours, kind, lacks_kernel
from ortops._inference.skeleton import graphs_in
from ortops._schema.operators import DOMAIN, OPERATORS
from ortops._schema.signature import Device
from ortops.rewrite import normalize, ort_bugs, standard
from ortops.rewrite.driver import Driver
from ortops.rewrite.glance.blocked import PlainFlow
from ortops.rewrite.glance.excerpt import excerpt
from ortops.rewrite.glance.links import Links
from ortops.rewrite.report import Entry, Report
from ortops.rewrite.rules import (
    affine_grid,
    aten,
    deform_conv,
    frames,
    gathers,
    grid_sample,
    half_precision,
    heads,
    layout,
    placement,
    plugin_layers,
    plugin_sampler,
    repeats,
    resize,
    resize_chains,
    roi_align,
    samplers,
    scales,
    shape_reads,
)
from ortops.rewrite.rules.blocked_layout import BETWEEN_LAYERS
from ortops.rewrite.standard import opset, optional_inputs, portable

# Nothing is known of what follows these, so they go first.
_OTHER_SPELLINGS = (
    plugin_sampler.replace,
    aten.replace,
    plugin_layers.replace_convolution,
    plugin_layers.replace_roi_align,
)
_PREPARATIONS = (gathers.fuse, heads.skip_second_resize, heads.prepare)
_REPLACEMENTS = (grid_sample.replace, affine_grid.replace, resize.replace, roi_align.replace, deform_conv.replace)
_FUSIONS = (
    heads.fuse,
    repeats.skip_repeats,
    repeats.skip_copies,
    layout.fold,
    frames.fold_round_trips,
    samplers.fuse,
    frames.fold,
    frames.read_field_as_uint8,
    resize_chains.fuse,  # It takes what the others have left.
    resize_chains.fuse_conversions,
)
_WORKAROUNDS = (ort_bugs.mend_backward_slices, ort_bugs.fence_misjudged_lengths, ort_bugs.fold_shapes_beside_ifs)

_RESAMPLING = frozenset().union(*(rule.kinds for rule in (*_OTHER_SPELLINGS, *_REPLACEMENTS)))
_TAKEN_UP = {name.rpartition("::")[2] for name in _RESAMPLING}.union(OPERATORS)


@dataclasses.dataclass
class Rewritten:
    """Unless it `is_changed`, the model has only been normalised, and the original is the better one to keep."""

    report: Report
    is_changed: bool
    replaced: set[str] = dataclasses.field(default_factory=set)  # the values that other nodes compute than before
    has_fixed_outputs: bool = False  # Their shapes are proved, and not only declared.


def _matters(node: ir.Node) -> bool:
    return is_ours(node) or kind(node) in _RESAMPLING or ort_bugs.may_be_misjudged(node)


def report_if_left(proto: onnx.ModelProto, device: Device) -> Report | None:
    """A quick look, which spares most models with nothing to rewrite from being read in full. Others get None."""
    graph, nodes = proto.graph, protos.nodes_in(proto.graph, *proto.functions)
    operators = [node.op_type for node in nodes]
    present = set(operators)
    if not present.isdisjoint(gathers.GATHERS) and gathers.may_be_in(nodes, graph):
        return None
    found = present & _TAKEN_UP
    if "AveragePool" in present and resize_chains.may_pool_an_input(nodes, graph):
        found.add("AveragePool")
    if not found:
        return Report()
    if device != "cpu" or graph.sparse_initializer:
        return None
    if not found.isdisjoint(node.op_type for node in protos.nodes_in(*proto.functions)):
        return _report_if_left_inlined(proto)
    is_nested = not found.isdisjoint(operators[len(graph.node) :])
    links = Links(proto, list(graphs_in(graph)) if is_nested else ())
    if is_nested and not links.has_unique_names:
        return None
    open_nodes = [number for number, operator in enumerate(operators) if operator in found]
    if all(map(PlainFlow(links).lies_between_layers, open_nodes)):
        labels = [(operators[number], nodes[number].name or links.outputs[number][0]) for number in open_nodes]
        return Report([Entry("left", *label, BETWEEN_LAYERS) for label in labels])
    if is_nested or (part := excerpt(links, open_nodes)) is None:
        return None
    report = optimize_in_place(protos.from_proto(part)).report
    return None if report.has_changes else report


def _report_if_left_inlined(proto: onnx.ModelProto) -> Report | None:
    # Our kernels override their functions, and ONNX's inliner loses the defaults of attributes.
    if any(each.domain == DOMAIN or each.attribute_proto for each in proto.functions):
        return None
    try:
        inlined = onnx.inliner.inline_local_functions(proto)
    except (RuntimeError, onnx.checker.ValidationError):
        return None
    return None if inlined.functions else report_if_left(inlined, "cpu")


def flatten(model: ir.Model) -> None:
    """The first step of a rewrite. From here on, a value that stays keeps its name."""
    for function in list(filter(portable.is_embedded, model.functions.values())):
        del model.functions[function.identifier()]
    normalize.inline(model, _matters)


def _begin(model: ir.Model, device: Device, *, must_be_standard: bool) -> Driver:
    flatten(model)
    driver = Driver(model, device)
    for rule in (scales.take_back, *_OTHER_SPELLINGS):
        driver.run(rule, in_fallbacks=True, device="cpu")  # What a GPU cannot run gets its standard form later.
    for entry in driver.report.having("left") if must_be_standard else ():
        raise ValueError(f"{entry.op_type} '{entry.node}' has no standard form: {entry.detail}")
    return driver


def _raise_opset(driver: Driver, new: int) -> None:
    def is_redefined(node: ir.Node) -> bool:
        return opset.is_redefined(node, old, new)

    if new > (old := driver.shapes.opset):
        driver.inline(is_redefined)
        driver.run(opset.converting(driver.nodes(is_redefined, in_fallbacks=True), new), in_fallbacks=True)
        driver.set_opset(new, helper.find_min_ir_version_for([helper.make_opsetid("", new)]))


def _reach_opset_of(driver: Driver, wanted: Callable[[ir.Node], bool]) -> None:
    nodes = driver.nodes(wanted, in_fallbacks=True)
    _raise_opset(driver, max((standard.needed_opset(node, driver.shapes) for node in nodes), default=0))


def _expand(driver: Driver, wanted: Callable[[ir.Node], bool]) -> None:
    if driver.nodes(wanted, in_fallbacks=True):
        _reach_opset_of(driver, wanted)
        driver.run(standard.expanding(wanted), in_fallbacks=True)


def _embed(driver: Driver) -> list[ir.Function]:
    """Returns the standard forms as local functions, which a loaded kernel of the same name overrides."""
    _reach_opset_of(driver, is_ours)
    _expand(driver, set(filter(is_ours, portable.out_of_reach(driver.shapes))).__contains__)
    driver.run(optional_inputs.make_uniform, in_fallbacks=True)
    operators = portable.variants_of(driver.nodes(is_ours, in_fallbacks=True), driver.shapes)
    if any(len(variants) > 1 for variants in operators):
        _raise_opset(driver, portable.BRANCHING_OPSET)
    functions = [portable.function_of(variants, driver.shapes) for variants in operators]
    driver.run(portable.numbering(operators), in_fallbacks=True)
    driver.set_opset(driver.shapes.opset, portable.FUNCTIONS_IR_VERSION)
    return functions


def optimize_in_place(
    model: ir.Model, *, fuse: bool = True, portable: bool = False, device: Device = "cpu"
) -> Rewritten:
    driver = _begin(model, device, must_be_standard=portable)
    if device == "cuda" and driver.nodes(ort_bugs.has_no_stock_kernel):
        driver.run(deform_conv.replace, device="cpu")  # for the sake of its standard form
    _expand(driver, lambda node: lacks_kernel(node, device))
    driver.run(half_precision.widen)
    while fuse and driver.run(heads.settle_squeeze):  # Each hides the rank from the next.
        pass
    for rule in (*_PREPARATIONS, *_REPLACEMENTS, *_FUSIONS) if fuse else (*_REPLACEMENTS, resize_chains.replace):
        if driver.run(rule) and fuse and rule not in (*_REPLACEMENTS, heads.prepare):
            driver.run(shape_reads.release)
    if not driver.report.has_changes and not driver.nodes(is_ours):
        driver.finish()
        return Rewritten(driver.report, is_changed=False)
    driver.close_guards()
    for rule in _WORKAROUNDS:
        driver.run(rule, in_fallbacks=True)
    driver.run(placement.keep_on_device, in_fallbacks=True)
    functions = _embed(driver) if portable else []
    driver.run(scales.note, in_fallbacks=True)
    driver.finish(functions)
    replaced = {value.name or "" for value in driver.replaced if value.graph is not None}
    has_fixed_outputs = all(None not in (driver.shapes.numbers(value) or [None]) for value in model.graph.outputs)
    return Rewritten(driver.report, True, replaced, has_fixed_outputs)


def restore_in_place(model: ir.Model) -> Rewritten:
    driver = _begin(model, "cpu", must_be_standard=True)
    _expand(driver, is_ours)
    if driver.report.has_changes:
        driver.close_guards()
        for rule in _WORKAROUNDS:
            driver.run(rule, in_fallbacks=True)
    driver.finish()
    return Rewritten(driver.report, driver.report.has_changes)
