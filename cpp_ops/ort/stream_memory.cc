#include "cpp_ops/ort/stream_memory.h"

#include <algorithm>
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

StreamMemory::~StreamMemory() {
  for (const Block& block : blocks_) Succeeded(Api().AllocatorFree(block.allocator.get(), block.data));
}

void* StreamMemory::Take(OrtKernelContext* context, const OrtMemoryInfo* device, void* stream, size_t bytes) {
  const std::scoped_lock lock(mutex_);
  size_t outgrown = 0;
  for (Block& block : blocks_) {
    if (block.taken || block.stream != stream) continue;
    if (block.bytes >= bytes) return block.taken = true, block.data;
    outgrown = std::max(outgrown, block.bytes);
  }
  std::list<Block> made(1);
  Block& block = made.front();
  OrtAllocator* allocator = nullptr;
  Check(Api().KernelContext_GetAllocator(context, device, &allocator));
  block.allocator.reset(allocator);
  const auto allocate = RuntimeIsAtLeast(kVersionWithSyncStream)
                            ? FunctionAt<AllocOnStream>(allocator, kAllocOnStreamInAllocator)
                            : nullptr;
  if (allocate != nullptr) {
    void* sync_stream = nullptr;
    Check(FunctionAt<GetSyncStream>(&Api(), kGetSyncStreamInApi)(context, &sync_stream));
    block.data = allocate(allocator, bytes, sync_stream);
  } else {
    // The GPU may still use a block that is outgrown, so it stays. Growing by half bounds their sum.
    block.bytes = std::max(bytes, outgrown + outgrown / 2);
    block.stream = stream;
    block.is_kept = true;
    Check(Api().AllocatorAlloc(allocator, block.bytes, &block.data));
  }
  if (block.data != nullptr) blocks_.splice(blocks_.end(), made);
  return block.data;
}

void StreamMemory::GiveBack(void* data) noexcept {
  const std::scoped_lock lock(mutex_);
  const auto block = std::find_if(blocks_.begin(), blocks_.end(), [&](const Block& each) { return each.data == data; });
  if (block == blocks_.end()) return;
  block->taken = false;
  if (block->is_kept) return;
  Succeeded(Api().AllocatorFree(block->allocator.get(), data));
  blocks_.erase(block);
}

}  // namespace ortops::ort
