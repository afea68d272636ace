"""Makes nodes and runnable models of the operators. Bad arguments are refused at once."""

from ortops._schema.operators import DOMAIN
from ortops.builders._graphs import make_ir_node, make_model, make_node, opset_import
from ortops.builders._nodes import builder as _builder

affine_grid = _builder("AffineGrid")
affine_grid_grad = _builder("AffineGridGrad")
deform_conv = _builder("DeformConv")
deformable_attention = _builder("DeformableAttention")
field_warp = _builder("FieldWarp")
grid_sample = _builder("GridSample")
grid_sample_grad = _builder("GridSampleGrad")
local_correlation = _builder("LocalCorrelation")
matrix_warp = _builder("MatrixWarp")
resize = _builder("Resize")
resize_2d = _builder("Resize2D")
resize_arg_max = _builder("ResizeArgMax")
resize_nearest = _builder("ResizeNearest")
resize_softmax_sum = _builder("ResizeSoftmaxSum")
resize_trilinear = _builder("ResizeTrilinear")
resize_trilinear_grad = _builder("ResizeTrilinearGrad")
roi_align = _builder("RoiAlign")
window_sample = _builder("WindowSample")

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
    "resize",
    "resize_2d",
    "resize_arg_max",
    "resize_nearest",
    "resize_softmax_sum",
    "resize_trilinear",
    "resize_trilinear_grad",
    "roi_align",
    "window_sample",
]
