"""Makes nodes and runnable models of the operators. Bad arguments are refused at once."""

from ortops._schema.operators import DOMAIN
from ortops.builders._graphs import make_ir_node, make_model, make_node, opset_import
from ortops.builders._nodes import (
    affine_grid,
    affine_grid_grad,
    deform_conv,
    deformable_attention,
    field_warp,
    grid_sample,
    grid_sample_grad,
    local_correlation,
    matrix_warp,
    resize_2d,
    resize_arg_max,
    resize_nearest,
    resize_softmax_sum,
    resize_trilinear,
    resize_trilinear_grad,
    roi_align,
    window_sample,
)

__all__ = [
    "DOMAIN",
    "affine_grid",
    "affine_grid_grad",
    "deform_conv",
    "deformable_attention",
    "field_warp",
    "grid_sample",
    "grid_sample_grad",
    "local_correlation",
    "make_ir_node",
    "make_model",
    "make_node",
    "matrix_warp",
    "opset_import",
    "resize_2d",
    "resize_arg_max",
    "resize_nearest",
    "resize_softmax_sum",
    "resize_trilinear",
    "resize_trilinear_grad",
    "roi_align",
    "window_sample",
]
