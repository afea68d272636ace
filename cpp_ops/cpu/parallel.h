// Splitting work into tasks for the host's threads.
#pragma once

#include <algorithm>
#include <cstdint>

#include "cpp_ops/core/device.h"
#include "cpp_ops/cpu/tuning.h"

namespace ortops::cpu {

// Calls body(begin, end) on ranges of `grain` items. The ranges never depend on the number of threads.
template <class Body>
void ParallelRanges(Host& host, int64_t count, int64_t grain, const Body& body) {
  grain = std::max<int64_t>(grain, 1);
  if (count <= grain) return body(int64_t{0}, count);
  auto task = [&](size_t index) {
    const int64_t begin = static_cast<int64_t>(index) * grain;
    body(begin, std::min(count, begin + grain));
  };
  const auto call = [](void* state, size_t index) { (*static_cast<decltype(task)*>(state))(index); };
  host.ParallelFor(static_cast<size_t>(DivideUp(count, grain)), call, &task);
}

// Calls body(index), for work that keeps nothing from one item to the next.
template <class Body>
void ParallelEach(Host& host, int64_t count, int64_t grain, const Body& body) {
  ParallelRanges(host, count, grain, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) body(index);
  });
}

template <class T>
T* ScratchArray(Host& host, int64_t count) {
  return static_cast<T*>(host.Scratch(static_cast<size_t>(count) * sizeof(T)));
}

// A table that lives on the stack when it is small.
template <class T>
class Table {
 public:
  Table(Host& host, int64_t count) : data_(count <= kInline ? inline_ : ScratchArray<T>(host, count)) {}
  Table(const Table&) = delete;
  Table& operator=(const Table&) = delete;
  ~Table() = default;

  T* Data() const { return data_; }
  T& operator[](int64_t index) const { return data_[index]; }

 private:
  static constexpr int64_t kInline = kStackTableBytes / sizeof(T);
  T inline_[kInline];
  T* data_;
};

}  // namespace ortops::cpu
