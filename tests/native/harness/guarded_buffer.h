// Memory beside a page that faults, which also catches the gathers and masked loads that sanitizers miss.
#pragma once

#include <cstddef>
#include <cstdint>

namespace ortops::testing {

enum class Guard : uint8_t { kAfter, kBefore };

class GuardedBuffer {
 public:
  // The buffer touches the guard page, as nearly as `alignment` allows, and starts out filled with poison.
  GuardedBuffer(size_t bytes, Guard guard, size_t alignment = 1);
  GuardedBuffer(const GuardedBuffer&) = delete;
  GuardedBuffer& operator=(const GuardedBuffer&) = delete;
  ~GuardedBuffer();

  uint8_t* Data() const { return data_; }
  void MakeReadOnly();

 private:
  size_t page_, usable_;
  uint8_t* first_;  // of the usable pages
  uint8_t* data_;
};

}  // namespace ortops::testing
