#include "tests/native/harness/guarded_buffer.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <new>

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size)
#define ASAN_UNPOISON_MEMORY_REGION(address, size)
#endif

#include "cpp_ops/core/portable.h"

namespace ortops::testing {

GuardedBuffer::GuardedBuffer(size_t bytes, Guard guard, size_t alignment)
    : page_(sysconf(_SC_PAGESIZE)), usable_(DivideUp(bytes, page_) * page_) {
  void* mapping = mmap(nullptr, usable_ + 2 * page_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) throw std::bad_alloc();
  first_ = static_cast<uint8_t*>(mapping) + page_;
  if (usable_ > 0 && mprotect(first_, usable_, PROT_READ | PROT_WRITE) != 0) throw std::bad_alloc();
  // One poison is a huge number and the other NaN, so an element that is never written differs between two runs.
  std::memset(first_, guard == Guard::kAfter ? 0x7B : 0xFF, usable_);
  data_ = first_ + (guard == Guard::kAfter ? (usable_ - bytes) / alignment * alignment : 0);
  ASAN_POISON_MEMORY_REGION(first_, usable_);
  ASAN_UNPOISON_MEMORY_REGION(data_, bytes);
}

GuardedBuffer::~GuardedBuffer() {
  ASAN_UNPOISON_MEMORY_REGION(first_, usable_);
  munmap(first_ - page_, usable_ + 2 * page_);
}

void GuardedBuffer::MakeReadOnly() {
  if (usable_ > 0 && mprotect(first_, usable_, PROT_READ) != 0) throw std::bad_alloc();
}

}  // namespace ortops::testing
