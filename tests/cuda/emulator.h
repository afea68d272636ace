// Stands in for cuda_ops/runtime.cu and the GPU: it runs every thread of every launch on the host.
#pragma once

#include "cuda_ops/launch.h"

namespace ortops::testing {

struct Emulation {
  bool reversed = false;  // the order of threads
  bool launches_fail = false;
};

Emulation& CurrentEmulation();

}  // namespace ortops::testing
