// Steps in the form that their kernel runs.
#pragma once

#include "cpp_ops/cpu/engine/row_kernels.h"

namespace ortops::cpu {

// Where the channels lie in a pixel of `period` elements. Without places, they fill it in their order.
struct Interleaving {
  int64_t period = 1;
  const int64_t* places = nullptr;
};

// The results are stored as `type`.
Program Bind(const Step* first, const Step* end, DataType type, Interleaving pixel, int64_t lanes,
             Workspace& workspace);

}  // namespace ortops::cpu
