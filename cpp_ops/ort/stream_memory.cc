#include "cpp_ops/ort/stream_memory.h"

#include <cstddef>

namespace ortops::ort {
namespace {

// The headers are older than these two functions. ONNX Runtime only appends to its tables, so their places are fixed.
constexpr int kVersionWithSyncStream = 28;
constexpr size_t kGetSyncStreamInApi = 423;
constexpr size_t kAllocOnStreamInAllocator = 6;
using GetSyncStream = OrtStatus*(ORT_API_CALL*)(const OrtKernelContext* context, void** stream);
using AllocOnStream = void*(ORT_API_CALL*)(OrtAllocator * allocator, size_t bytes, void* stream);

template <class Function>
Function FunctionAt(const void* table, size_t place) {
  return static_cast<const Function*>(table)[place];
}

}  // namespace

void* AllocateOnStream(OrtKernelContext* context, OrtAllocator* allocator, const OrtMemoryInfo* device, size_t bytes) {
  if (RuntimeIsAtLeast(kVersionWithSyncStream)) {
    void* stream = nullptr;
    Check(FunctionAt<GetSyncStream>(&Api(), kGetSyncStreamInApi)(context, &stream));
    const auto allocate = FunctionAt<AllocOnStream>(allocator, kAllocOnStreamInAllocator);
    if (allocate != nullptr) return allocate(allocator, bytes, stream);
  }
  // GetScratchBuffer ends the process if memory is short, so a plain allocation goes first. That one cannot take what
  // the stream has freed, and so makes the arena grow.
  void* block = nullptr;
  Check(Api().AllocatorAlloc(allocator, bytes, &block));
  if (block == nullptr) return nullptr;
  Check(Api().AllocatorFree(allocator, block));
  Check(Api().KernelContext_GetScratchBuffer(context, device, bytes, &block));
  return block;
}

}  // namespace ortops::ort
