// What the operating system says of the memory that this process may use.
#pragma once

#include <cstdint>
#include <string>

namespace ortops {

struct MemoryLimit {
  uint64_t bytes = UINT64_MAX;
  const char* source = "";  // ends the sentence "the limit is set by"
};

inline MemoryLimit Tighter(MemoryLimit a, MemoryLimit b) { return b.bytes < a.bytes ? b : a; }

// The limits count swap.
struct SystemMemory {
  MemoryLimit total;
  MemoryLimit free;            // what can be touched before Linux kills a process for it
  uint64_t held = UINT64_MAX;  // by this process, at most
};

// The machine's, within the limits of the process's cgroup and those above it. `root` goes before /proc and /sys.
SystemMemory ReadSystemMemory(const std::string& root);

// Past this, an allocation fails.
MemoryLimit AddressSpaceLimit();

// The bytes of a buffer that take no memory yet.
uint64_t UntouchedBytes(const void* data, uint64_t bytes);

}  // namespace ortops
