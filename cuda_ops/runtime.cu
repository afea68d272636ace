// The only calls into the CUDA runtime. None allocates or waits, so a graph can capture them.
#include <cuda_runtime_api.h>

#include <stdexcept>
#include <string>

#include "cuda_ops/launch.h"

namespace ortops::cuda {
namespace {

void Check(cudaError_t error, const char* action) {
  if (error == cudaSuccess) return;
  throw std::runtime_error(std::string(action) + " failed with " + cudaGetErrorName(error) + ": " +
                           cudaGetErrorString(error));
}

cudaStream_t StreamOf(Host& host) { return static_cast<cudaStream_t>(host.Stream()); }

}  // namespace

void Submit(const LaunchRequest& request, Host& host) {
  void* arguments[] = {const_cast<void*>(request.argument)};
  const dim3 grid(request.blocks, request.groups);
  Check(cudaLaunchKernel(request.entry, grid, dim3(kBlockThreads), arguments, 0, StreamOf(host)),
        "launching a CUDA kernel");
}

void Clear(void* data, size_t bytes, Host& host) {
  Check(cudaMemsetAsync(data, 0, bytes, StreamOf(host)), "clearing CUDA memory");
}

}  // namespace ortops::cuda
