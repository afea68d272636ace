// Refuses host memory that the process could not hold. Linux grants such an allocation, and kills the process that
// writes to it.
#pragma once

#include <chrono>
#include <list>
#include <mutex>
#include <string>

#include "cpp_ops/core/error.h"
#include "cpp_ops/core/system_memory.h"

namespace ortops {

class OutOfMemory : public InvalidArgument {
 public:
  using InvalidArgument::InvalidArgument;
};

// Its checks throw OutOfMemory, with a message that starts with `what`.
class MemoryGuard {
 public:
  // Callers skip the guard for less, so that small runs share no lock.
  static constexpr uint64_t kLeastBytes = uint64_t{1} << 20U;

  explicit MemoryGuard(std::string root) : root_(std::move(root)) {}
  static MemoryGuard& OfProcess();

  // Before allocating.
  void RequireCapacity(const std::string& what, uint64_t bytes);
  // For an allocation that failed all the same.
  [[noreturn]] void RefuseFailed(const std::string& what, uint64_t bytes, const std::string& reason);

  // Between allocating and writing. While it lives, other claims count what its buffer has yet to take. What an arena
  // has touched before takes nothing. `data` is null for a buffer that is still to be allocated.
  class Claim {
   public:
    Claim(MemoryGuard& guard, const std::string& what, const void* data, uint64_t bytes);
    Claim(const Claim&) = delete;
    Claim& operator=(const Claim&) = delete;
    ~Claim();

   private:
    friend class MemoryGuard;
    MemoryGuard& guard_;
    const void* data_;
    uint64_t bytes_;
  };

 private:
  using Clock = std::chrono::steady_clock;

  bool IsStale() const;
  void Read();

  std::string root_;
  std::mutex mutex_;
  std::list<const Claim*> claims_;
  SystemMemory memory_;
  Clock::time_point next_reading_ = Clock::time_point::min();
  uint64_t allowance_ = 0;  // that may be claimed without a new reading
};

}  // namespace ortops
