// Computes a box that only halves an image, as each level of a pyramid does. That needs no tables and no ring.
#pragma once

#include "cpp_ops/cpu/engine/geometry.h"
#include "cpp_ops/cpu/engine/row_kernels.h"

namespace ortops::cpu {

// Returns whether the box is one.
bool TryToHalve(const Stage& stage, const Geometry& geometry, const void* input, void* output,
                const RowKernels& kernels, ScratchPool& pool);

}  // namespace ortops::cpu
