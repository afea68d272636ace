// Memory that lives as long as a job or a task: on the stack while that lasts, and then on the heap or from the host.
#pragma once

#include <memory>
#include <mutex>
#include <new>
#include <vector>

#include "cpp_ops/core/device.h"
#include "cpp_ops/cpu/engine/tuning.h"

namespace ortops::cpu {

// The sanitizer sees the ends of an array only if each is an allocation.
#ifdef __SANITIZE_ADDRESS__
inline constexpr bool kChecksAddresses = true;
#elif defined(__has_feature)
inline constexpr bool kChecksAddresses = __has_feature(address_sanitizer);
#else
inline constexpr bool kChecksAddresses = false;
#endif

// The host keeps its scratch space until the run ends, so tasks pass theirs on.
class ScratchPool {
 public:
  explicit ScratchPool(Host& host) : host(host) {}
  void* Take(int64_t bytes);
  void GiveBack(const void* data);

  Host& host;

 private:
  struct Block {
    void* data;
    int64_t bytes;
    bool is_taken;
  };

  std::mutex mutex_;
  std::vector<Block> blocks_;
};

class Workspace {
 public:
  Workspace(std::byte* stack, int64_t bytes, ScratchPool& pool)
      : next_(stack), left_(kChecksAddresses ? 0 : bytes), pool_(pool) {}
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace() {
    for (const void* block : borrowed_) pool_.GiveBack(block);
  }

  // Uninitialised, and aligned to a cache line.
  template <class T>
  T* Take(int64_t count) {
    const int64_t bytes = count * int64_t{sizeof(T)};
    const int64_t lines = DivideUp(bytes, kCacheLine) * kCacheLine;
    if (lines > left_ || left_ == 0) return static_cast<T*>(Allocate(bytes));
    left_ -= lines;
    return reinterpret_cast<T*>((next_ += lines) - lines);
  }

 private:
  struct Free {
    void operator()(void* memory) const { operator delete(memory, std::align_val_t{kCacheLine}); }
  };

  void* Allocate(int64_t bytes);

  std::byte* next_;
  int64_t left_;
  ScratchPool& pool_;
  std::vector<std::unique_ptr<void, Free>> heap_;
  std::vector<void*> borrowed_;
};

template <int64_t kBytes>
class StackWorkspace : public Workspace {
 public:
  explicit StackWorkspace(ScratchPool& pool) : Workspace(stack_, kBytes, pool) {}

 private:
  alignas(kCacheLine) std::byte stack_[kBytes];
};

}  // namespace ortops::cpu
