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

[[noreturn]] void RefuseForWhatIsLeft(const std::string& what, uint64_t bytes, MemoryLimit left) {
  throw OutOfMemory(TooLarge(what, bytes) + "above " + Describe({left.bytes, "what is left of "}) + left.source);
}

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
  const std::scoped_lock lock(mutex_);
  // Merely allocating costs an arena a thirty-second of the size, so what no reuse can make room for is refused here.
  const auto is_hopeless = [&] { return bytes > memory_.held && bytes - memory_.held > memory_.free.bytes; };
  if (IsStale() || bytes > memory_.total.bytes || is_hopeless()) Read();
  const MemoryLimit limit = Tighter(memory_.total, address_space);
  if (bytes > limit.bytes) throw OutOfMemory(TooLarge(what, bytes) + "above " + Describe(limit));
  if (is_hopeless()) RefuseForWhatIsLeft(what, bytes, memory_.free);
}

void MemoryGuard::RefuseFailed(const std::string& what, uint64_t bytes, const std::string& reason) {
  const std::scoped_lock lock(mutex_);
  const MemoryLimit limit = Tighter(memory_.total, AddressSpaceLimit());
  throw OutOfMemory(TooLarge(what, bytes) + "which ONNX Runtime could not allocate within " + Describe(limit) + ": " +
                    reason);
}

MemoryGuard::Claim::Claim(MemoryGuard& guard, const std::string& what, const void* data, uint64_t bytes)
    : guard_(guard), data_(data), bytes_(bytes) {
  const std::scoped_lock lock(guard.mutex_);
  const uint64_t needed = bytes <= guard.allowance_ && !guard.IsStale() ? bytes : UntouchedBytes(data, bytes);
  if (guard.IsStale() || needed > guard.allowance_) guard.Read();
  if (needed > guard.allowance_) {
    uint64_t promised = 0;
    for (const Claim* other : guard.claims_) promised += UntouchedBytes(other->data_, other->bytes_);
    if (promised > 0) guard.Read();  // what they wrote since the last reading would count nowhere
    const MemoryLimit free = guard.memory_.free;
    const uint64_t usable = free.bytes - free.bytes / kFreePerReserve;
    const uint64_t left = usable - std::min(usable, promised);
    if (needed > left) RefuseForWhatIsLeft(what, bytes, {left, free.source});
  }
  guard.allowance_ -= std::min(guard.allowance_, needed);
  guard.claims_.push_back(this);
}

MemoryGuard::Claim::~Claim() {
  const std::scoped_lock lock(guard_.mutex_);
  guard_.claims_.remove(this);
}

}  // namespace ortops
