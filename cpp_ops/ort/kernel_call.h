// One run of one node: its tensors, scratch memory, threads and stream.
#pragma once

#include <vector>

#include "cpp_ops/core/device.h"
#include "cpp_ops/core/tensor.h"
#include "cpp_ops/ort/api.h"

namespace ortops::ort {

class KernelCall final : public Outputs, public Host {
 public:
  // `wanted` says which of the node's outputs have a name.
  KernelCall(OrtKernelContext* context, const std::vector<bool>& wanted, uint64_t max_output_bytes)
      : Outputs(max_output_bytes), context_(context), wanted_(wanted) {}
  KernelCall(const KernelCall&) = delete;
  KernelCall& operator=(const KernelCall&) = delete;
  ~KernelCall() override;

  Inputs ReadInputs() const;

  void* Scratch(size_t bytes) override;
  void ParallelFor(size_t count, void (*task)(void*, size_t), void* state) override;
  void* Stream() override;

 private:
  bool IsWanted(size_t index) const override { return index < wanted_.size() && wanted_[index]; }
  void* Allocate(size_t index, DataType type, const Shape& shape) override;

  OrtKernelContext* context_;
  const std::vector<bool>& wanted_;
  const OrtValue* output_ = nullptr;  // tells which device scratch memory belongs on
  Owned<OrtAllocator> allocator_;
  std::vector<void*> scratch_;
};

}  // namespace ortops::ort
