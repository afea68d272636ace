// One run of one node: its tensors, scratch memory, threads and stream.
#pragma once

#include <list>
#include <optional>
#include <string>
#include <vector>

#include "cpp_ops/core/device.h"
#include "cpp_ops/core/memory_guard.h"
#include "cpp_ops/core/tensor.h"
#include "cpp_ops/ort/api.h"
#include "cpp_ops/ort/stream_memory.h"

namespace ortops::ort {

class KernelCall final : public Outputs, public Host {
 public:
  // `wanted` says which of the node's outputs have a name. A `max_output_bytes` of 0 lifts the system's limits too.
  // `device_memory` is null on the CPU.
  KernelCall(OrtKernelContext* context, const std::vector<bool>& wanted, std::optional<uint64_t> max_output_bytes,
             StreamMemory* device_memory)
      : Outputs(max_output_bytes.value_or(0)),
        context_(context),
        wanted_(wanted),
        is_guarded_(max_output_bytes != 0U),
        device_memory_(device_memory) {}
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
  void RequireCapacity(const std::string& what, uint64_t bytes) const override;
  // Calls allocate() between the checks of host memory. describe() names the buffer.
  template <class Describe, class AllocateBuffer>
  void* AllocateGuarded(const Describe& describe, uint64_t bytes, const AllocateBuffer& allocate);

  OrtKernelContext* context_;
  const std::vector<bool>& wanted_;
  bool is_guarded_;
  StreamMemory* device_memory_;
  const OrtValue* output_ = nullptr;  // tells which device scratch memory belongs on
  Owned<OrtAllocator> allocator_;
  std::vector<void*> scratch_;
  std::list<MemoryGuard::Claim> claims_;
};

}  // namespace ortops::ort
