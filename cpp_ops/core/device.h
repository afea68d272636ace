// What kernels may ask of the host that runs them.
#pragma once

#include <cstddef>

#include "cpp_ops/core/jobs.h"

namespace ortops {

class Host {
 public:
  Host() = default;
  Host(const Host&) = delete;
  Host& operator=(const Host&) = delete;
  virtual ~Host() = default;

  // Uninitialised memory on the kernel's device, aligned to 64 bytes and valid for this run. Throws on failure.
  // Tasks may call it, but only one at a time.
  virtual void* Scratch(size_t bytes) = 0;
  // CPU: calls task(state, i) for each i below `count`, on any threads. A task may throw only what Scratch does.
  virtual void ParallelFor(size_t count, void (*task)(void*, size_t), void* state) = 0;
  // CUDA: the cudaStream_t that all work goes to.
  virtual void* Stream() = 0;
};

namespace cpu {
void Run(const Job& job, Host& host);
}

namespace cuda {
// Only in builds with ORTOPS_WITH_CUDA. Throws std::runtime_error if a launch fails.
void Run(const Job& job, Host& host);
}  // namespace cuda

}  // namespace ortops
