#include "cpp_ops/cpu/engine/workspace.h"

namespace ortops::cpu {

void* ScratchPool::Take(int64_t bytes) {
  const std::scoped_lock lock(mutex_);
  Block* best = nullptr;
  for (Block& block : blocks_) {
    if (!block.is_taken && block.bytes >= bytes && (best == nullptr || block.bytes < best->bytes)) best = &block;
  }
  if (best == nullptr) best = &blocks_.emplace_back(Block{host.Scratch(bytes), bytes, false});
  best->is_taken = true;
  return best->data;
}

void ScratchPool::GiveBack(const void* data) {
  const std::scoped_lock lock(mutex_);
  for (Block& block : blocks_) block.is_taken = block.is_taken && block.data != data;
}

void* Workspace::Allocate(int64_t bytes) {
  if (bytes >= kLeastScratchBytes) return borrowed_.emplace_back(pool_.Take(bytes));
  std::unique_ptr<void, Free> memory(operator new(bytes, std::align_val_t{kCacheLine}));
  return heap_.emplace_back(std::move(memory)).get();
}

}  // namespace ortops::cpu
