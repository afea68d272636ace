// Drives a registered CUDA operator through its OrtCustomOp entry points, in the place of ONNX Runtime.
#pragma once

#include <onnxruntime_c_api.h>

#include <array>
#include <memory>
#include <vector>

#include "tests/native/harness/case.h"

namespace ortops::testing {

inline constexpr const char* kCudaProvider = "CUDAExecutionProvider";

// What the library hands to onnxruntime-extensions, for every provider.
const std::vector<const OrtCustomOp*>& RegisteredOps();
// Throws unless exactly one CUDA operator has the node's name and types.
const OrtCustomOp& FindCudaOp(const Node& node);

// Like a session it keeps its outputs, so only the first run allocates.
struct RuntimeNode {
  RuntimeNode(Node description, void* queue);
  // Throws std::runtime_error with the message of the operator's status.
  void Compute();

  Node node;
  void* stream;
  Inputs inputs;
  std::array<Tensor, 2> outputs;  // allocated on the device, unless `data` is set beforehand
  size_t misalignment = 0;        // of allocated outputs, in elements
  bool out_of_memory = false;     // for scratch

  const OrtCustomOp& op;
  std::vector<std::shared_ptr<void>> output_memory, scratch_memory;
  size_t blocks_freed = 0;
  std::shared_ptr<void> kernel;
};

}  // namespace ortops::testing
