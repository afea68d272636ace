// Fills what surrounds the computed part of a stage's output: padding, and what tf_crop_and_resize extrapolates.
#pragma once

#include "cpp_ops/cpu/engine/row_kernels.h"

namespace ortops::cpu {

// Returns the element at which the computed part starts.
int64_t FillBorders(const Stage& stage, void* output, const RowKernels& kernels, ScratchPool& pool);

}  // namespace ortops::cpu
