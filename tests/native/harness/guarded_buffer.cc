#include "tests/native/harness/guarded_buffer.h"

#ifdef _WIN32
#include <windows.h>
#else
#include <sys/mman.h>
#include <unistd.h>
#endif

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
namespace {

// Reserved pages cannot be touched until they are opened.
#ifdef _WIN32
size_t PageSize() { return 4096; }
void* Reserve(size_t bytes) { return VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_NOACCESS); }
void Release(void* first, size_t /*bytes*/) { VirtualFree(first, 0, MEM_RELEASE); }
bool Open(void* first, size_t bytes, bool writable) {
  DWORD before = 0;
  return VirtualProtect(first, bytes, writable ? PAGE_READWRITE : PAGE_READONLY, &before) != 0;
}
#else
size_t PageSize() { return sysconf(_SC_PAGESIZE); }
void* Reserve(size_t bytes) {
  void* first = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return first == MAP_FAILED ? nullptr : first;
}
void Release(void* first, size_t bytes) { munmap(first, bytes); }
bool Open(void* first, size_t bytes, bool writable) {
  return mprotect(first, bytes, writable ? PROT_READ | PROT_WRITE : PROT_READ) == 0;
}
#endif

}  // namespace

GuardedBuffer::GuardedBuffer(size_t bytes, Guard guard, size_t alignment)
    : page_(PageSize()), usable_(DivideUp(bytes, page_) * page_) {
  void* mapping = Reserve(usable_ + 2 * page_);
  if (mapping == nullptr) throw std::bad_alloc();
  first_ = static_cast<uint8_t*>(mapping) + page_;
  if (usable_ > 0 && !Open(first_, usable_, true)) throw std::bad_alloc();
  // One poison is a huge number and the other NaN, so an element that is never written differs between two runs.
  std::memset(first_, guard == Guard::kAfter ? 0x7B : 0xFF, usable_);
  data_ = first_ + (guard == Guard::kAfter ? (usable_ - bytes) / alignment * alignment : 0);
  ASAN_POISON_MEMORY_REGION(first_, usable_);
  ASAN_UNPOISON_MEMORY_REGION(data_, bytes);
}

GuardedBuffer::~GuardedBuffer() {
  ASAN_UNPOISON_MEMORY_REGION(first_, usable_);
  Release(first_ - page_, usable_ + 2 * page_);
}

void GuardedBuffer::MakeReadOnly() {
  if (usable_ > 0 && !Open(first_, usable_, false)) throw std::bad_alloc();
}

}  // namespace ortops::testing
