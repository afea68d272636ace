// Each checks an operator's inputs, allocates its outputs and describes the work. Types are already checked.
#pragma once

#include "cpp_ops/core/attributes.h"
#include "cpp_ops/core/jobs.h"
#include "cpp_ops/core/tensor.h"

namespace ortops {

Job PrepareGridSample(const Attributes& attributes, const Inputs& inputs, Outputs& outputs);
Job PrepareGridSampleGrad(const Attributes& attributes, const Inputs& inputs, Outputs& outputs);
Job PrepareMatrixWarp(const Attributes& attributes, const Inputs& inputs, Outputs& outputs);
Job PrepareFieldWarp(const Attributes& attributes, const Inputs& inputs, Outputs& outputs);
Job PrepareWindowSample(const Attributes& attributes, const Inputs& inputs, Outputs& outputs);
Job PrepareDeformableAttention(const Attributes& attributes, const Inputs& inputs, Outputs& outputs);
Job PrepareAffineGrid(const Attributes& attributes, const Inputs& inputs, Outputs& outputs);
Job PrepareAffineGridGrad(const Attributes& attributes, const Inputs& inputs, Outputs& outputs);
Job PrepareResizeChain(const Attributes& attributes, const Inputs& inputs, Outputs& outputs);
Job PrepareResizeTrilinear(const Attributes& attributes, const Inputs& inputs, Outputs& outputs);
Job PrepareResizeTrilinearGrad(const Attributes& attributes, const Inputs& inputs, Outputs& outputs);
Job PrepareResizeNearest(const Attributes& attributes, const Inputs& inputs, Outputs& outputs);
Job PrepareResize2D(const Attributes& attributes, const Inputs& inputs, Outputs& outputs);
Job PrepareResizeArgMax(const Attributes& attributes, const Inputs& inputs, Outputs& outputs);
Job PrepareResizeSoftmaxSum(const Attributes& attributes, const Inputs& inputs, Outputs& outputs);
Job PrepareRoiAlign(const Attributes& attributes, const Inputs& inputs, Outputs& outputs);
Job PrepareDeformConv(const Attributes& attributes, const Inputs& inputs, Outputs& outputs);
Job PrepareLocalCorrelation(const Attributes& attributes, const Inputs& inputs, Outputs& outputs);

}  // namespace ortops
