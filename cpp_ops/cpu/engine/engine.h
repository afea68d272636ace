// The one engine behind Resize, ResizeTrilinear, Resize2D and ResizeNearest on the CPU.
#pragma once

#include "cpp_ops/core/chain/stage.h"
#include "cpp_ops/core/device.h"
#include "cpp_ops/cpu/engine/row_kernels.h"

namespace ortops::cpu {

void RunChain(const Chain& chain, const RowKernels& kernels, Host& host);

// The stage may point into the job.
Chain ChainOf(const ResizeJob& job);
Chain ChainOf(const ResizeCubicJob& job);
Chain ChainOf(const ResizeNearestJob& job);

}  // namespace ortops::cpu
