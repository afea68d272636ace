#include <cuda_runtime_api.h>

#include <stdexcept>
#include <type_traits>

#include "tests/cuda/device.h"

namespace ortops::testing::device {
namespace {

void Check(cudaError_t error) {
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

cudaStream_t Queue() { return static_cast<cudaStream_t>(Stream()); }

void Finish(cudaError_t queued) {
  Check(queued);
  Check(cudaStreamSynchronize(Queue()));
}

}  // namespace

const char* WhyMissing() {
  int count = 0;
  const cudaError_t error = cudaGetDeviceCount(&count);
  if (error == cudaErrorNoDevice || error == cudaErrorInsufficientDriver || error == cudaErrorStubLibrary)
    return cudaGetErrorString(error);
  Check(error);
  return nullptr;
}

// A blocking stream: during a capture, any use of the default stream is then an error.
void* Stream() {
  static const cudaStream_t stream = [] {
    cudaStream_t made = nullptr;
    Check(cudaStreamCreate(&made));
    return made;
  }();
  return stream;
}

std::shared_ptr<void> Allocate(size_t bytes) {
  void* data = nullptr;
  Check(cudaMalloc(&data, bytes));
  return {data, cudaFree};
}

void Upload(void* to, const void* from, size_t bytes) {
  if (bytes > 0) Finish(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, Queue()));
}

void Download(void* to, const void* from, size_t bytes) {
  if (bytes > 0) Finish(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, Queue()));
}

void Poison(void* data, size_t bytes) {
  if (bytes > 0) Finish(cudaMemsetAsync(data, 0x7B, bytes, Queue()));
}

// In the global mode, as in ONNX Runtime, allocating or waiting during the capture makes it fail.
std::function<void()> Capture(const std::function<void()>& queue) {
  cudaGraph_t graph = nullptr;
  Check(cudaStreamBeginCapture(Queue(), cudaStreamCaptureModeGlobal));
  try {
    queue();
  } catch (...) {
    if (cudaStreamEndCapture(Queue(), &graph) == cudaSuccess) cudaGraphDestroy(graph);
    throw;
  }
  Check(cudaStreamEndCapture(Queue(), &graph));
  cudaGraphExec_t runnable = nullptr;
  Check(cudaGraphInstantiateWithFlags(&runnable, graph, 0));
  Check(cudaGraphDestroy(graph));
  const std::shared_ptr<std::remove_pointer_t<cudaGraphExec_t>> owned(runnable, cudaGraphExecDestroy);
  return [owned] { Finish(cudaGraphLaunch(owned.get(), Queue())); };
}

}  // namespace ortops::testing::device
