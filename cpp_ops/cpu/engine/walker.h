// Computes a box: read, along x, into the ring, along the other axes, and on to the delivery.
#pragma once

#include "cpp_ops/cpu/engine/geometry.h"
#include "cpp_ops/cpu/engine/row_kernels.h"

namespace ortops::cpu {

void Interpolate(const Stage& stage, Box box, const void* input, void* output, const RowKernels& kernels,
                 ScratchPool& pool);

}  // namespace ortops::cpu
