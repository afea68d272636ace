// Computes a box whose elements are only copied: nearest, crops, and changes of layout. It works on bytes.
#pragma once

#include "cpp_ops/cpu/engine/geometry.h"
#include "cpp_ops/cpu/engine/row_kernels.h"

namespace ortops::cpu {

void Pick(const Stage& stage, Box box, const void* input, void* output, const RowKernels& kernels, ScratchPool& pool);

}  // namespace ortops::cpu
