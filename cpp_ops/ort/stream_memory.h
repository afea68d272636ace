// Device memory that a run may give back while the GPU still uses it, since only later work on the same stream gets it.
#pragma once

#include <list>
#include <mutex>

#include "cpp_ops/ort/api.h"

namespace ortops::ort {

// One for each kernel. From version 1.28 on, the arena ties memory to a stream. Before, the only call for that ends the
// process if the arena is full, so the kernel keeps ordinary blocks for its streams instead.
class StreamMemory {
 public:
  StreamMemory() = default;
  StreamMemory(const StreamMemory&) = delete;
  StreamMemory& operator=(const StreamMemory&) = delete;
  ~StreamMemory();

  // Throws, or returns null, if the arena is full.
  void* Take(OrtKernelContext* context, const OrtMemoryInfo* device, void* stream, size_t bytes);
  void GiveBack(void* data) noexcept;

 private:
  struct Block {
    Owned<OrtAllocator> allocator;
    void* data = nullptr;
    size_t bytes = 0;
    void* stream = nullptr;
    bool is_kept = false;
    bool taken = true;
  };

  std::mutex mutex_;
  std::list<Block> blocks_;
};

}  // namespace ortops::ort
