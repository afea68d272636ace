#include "cpp_ops/core/memory_guard.h"

#ifndef _WIN32
#include <pthread.h>
#endif

#include <algorithm>

namespace ortops {
namespace {

// A reading costs as much as writing a few megabytes does.
constexpr std::chrono::milliseconds kReadingLife{250};
constexpr uint64_t kFreePerAllowance = 4;
// Some of what is free stays so: page tables, the other threads and the caller need memory too.
constexpr uint64_t kFreePerReserve = 16;

std::string TooLarge(const std::string& what, uint64_t bytes) {
  return what + " is too large: it takes " + ToText(bytes) + " bytes, ";
}

std::string Describe(MemoryLimit limit) { return "the limit of " + ToText(limit.bytes) + " set by " + limit.source; }

}  // namespace

MemoryGuard& MemoryGuard::OfProcess() {
  // Never destroyed: a host's threads may still run sessions while it exits.
  static MemoryGuard* guard = [] {
#ifndef _WIN32
    // The threads that hold its lock or its claims do not exist in a forked child.
    pthread_atfork(nullptr, nullptr, [] { guard = new MemoryGuard(""); });
#endif
    return new MemoryGuard("");
  }();
  return *guard;
}

bool MemoryGuard::IsStale() const { return Clock::now() >= next_reading_; }

void MemoryGuard::Read() {
  memory_ = ReadSystemMemory(root_);
  next_reading_ = Clock::now() + kReadingLife;
  allowance_ = memory_.free.bytes / kFreePerAllowance;
  for (const Claim* claim : claims_) allowance_ -= std::min(allowance_, claim->bytes_);
}

void MemoryGuard::RequireCapacity(const std::string& what, uint64_t bytes) {
  const MemoryLimit address_space = AddressSpaceLimit();
  const std::lock_guard lock(mutex_);
  if (IsStale() || bytes > memory_.total.bytes) Read();
  const MemoryLimit limit = Tighter(memory_.total, address_space);
  if (bytes > limit.bytes) throw OutOfMemory(TooLarge(what, bytes) + "above " + Describe(limit));
}

void MemoryGuard::RefuseFailed(const std::string& what, uint64_t bytes, const std::string& reason) {
  const std::lock_guard lock(mutex_);
  const MemoryLimit limit = Tighter(memory_.total, AddressSpaceLimit());
  throw OutOfMemory(TooLarge(what, bytes) + "which ONNX Runtime could not allocate within " + Describe(limit) + ": " +
                    reason);
}

MemoryGuard::Claim::Claim(MemoryGuard& guard, const std::string& what, const void* data, uint64_t bytes)
    : guard_(guard), data_(data), bytes_(bytes) {
  const std::lock_guard lock(guard.mutex_);
  if (guard.IsStale() || bytes > guard.allowance_) guard.Read();
  if (bytes > guard.allowance_) {
    uint64_t promised = 0;
    for (const Claim* other : guard.claims_) promised += UntouchedBytes(other->data_, other->bytes_);
    if (promised > 0) guard.Read();  // what they wrote since the last reading would count nowhere
    const MemoryLimit free = guard.memory_.free;
    const uint64_t usable = free.bytes - free.bytes / kFreePerReserve;
    const uint64_t left = usable - std::min(usable, promised);
    if (bytes > left && UntouchedBytes(data, bytes) > left) {
      throw OutOfMemory(TooLarge(what, bytes) + "above " + Describe({left, "what is left of "}) + free.source);
    }
  }
  guard.allowance_ -= std::min(guard.allowance_, bytes);
  guard.claims_.push_back(this);
}

MemoryGuard::Claim::~Claim() {
  const std::lock_guard lock(guard_.mutex_);
  guard_.claims_.remove(this);
}

}  // namespace ortops
