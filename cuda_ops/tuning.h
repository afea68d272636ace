// The choices that only a GPU can settle. benchmarks/cuda/kernels.py times other values beside these.
#pragma once

#include <cstdint>

// Linear and cubic samplers: the loads that a thread should have in flight, which sets how many points it takes, and
// the blocks that should fit on a multiprocessor, which sets its registers.
#ifndef ORTOPS_SAMPLER_LOADS
#define ORTOPS_SAMPLER_LOADS 8
#endif
#ifndef ORTOPS_SAMPLER_BLOCKS
#define ORTOPS_SAMPLER_BLOCKS 4
#endif

namespace ortops::cuda {

struct Tuning {
  int64_t max_blocks = INT32_MAX;    // CUDA's limit on gridDim.x
  int64_t narrow_count = 1U << 30U;  // up to here indices are int32, with room for the sum of two
  int64_t busy_threads = 1U << 18U;  // about what the largest GPUs run at once
  int64_t team_threads = 1U << 17U;  // a launch with fewer splits each sum over a team, which changes its rounding
  int64_t longest_walk = 32;         // steps
  bool fuse_gradients = true;        // one kernel for both outputs of GridSampleGrad
};

// Only tests and the benchmark change it.
inline Tuning& CurrentTuning() {
  static Tuning tuning;
  return tuning;
}

}  // namespace ortops::cuda
