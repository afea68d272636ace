// Writes an output front to back through a small buffer.
#if defined(ORTOPS_CPU_ROW_WRITER_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOPS_CPU_ROW_WRITER_INL_H_
#undef ORTOPS_CPU_ROW_WRITER_INL_H_
#else
#define ORTOPS_CPU_ROW_WRITER_INL_H_
#endif

#include <cstring>

#include "cpp_ops/cpu/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {

// Outputs this large do not stay in the last-level cache, so they skip it: that saves reading each
// line before it is overwritten.
inline constexpr int64_t kStreamingBytes = int64_t{32} << 20;

// The buffer lets kernels store whole vectors past a row's end, and lets rows of any length and alignment leave
// as whole cache lines.
template <class T, int64_t kMaxRow>
class RowWriter {
 public:
  using Real = RealFor<T>;

  RowWriter(void* tensor, int64_t elements)
      : tensor_(static_cast<T*>(tensor)), streaming_(elements * static_cast<int64_t>(sizeof(T)) >= kStreamingBytes) {}
  RowWriter(const RowWriter&) = delete;
  RowWriter& operator=(const RowWriter&) = delete;
  ~RowWriter() {
    Drain();
    if (streaming_) hwy::FlushStream();
  }

  // Writes `count` elements, at most kMaxRow, from element `first` on; make(i) gives the vector at i.
  template <class Make>
  HWY_INLINE void Write(int64_t first, int64_t count, const Make& make) {
    constexpr int64_t kStep = kLanesOf<Real>;
    T* HWY_RESTRICT direct = tensor_ + first;
    if (count % kStep == 0 && pending_ == 0 && !streaming_) {
      for (int64_t i = 0; i < count; i += kStep) StoreNarrow(make(i), direct + i);
      return;
    }
    if constexpr (std::is_same_v<T, Real>) {
      if (count % kStep == 0 && pending_ == 0 && reinterpret_cast<uintptr_t>(direct) % sizeof(Vec<T>) == 0) {
        for (int64_t i = 0; i < count; i += kStep) hn::Stream(make(i), Tag<T>(), direct + i);
        return;
      }
    }
    if (first != position_ + pending_) {
      Drain();
      position_ = first;
    }
    T* HWY_RESTRICT to = buffer_ + pending_;
    for (int64_t i = 0; i < count; i += kLanesOf<Real>) StoreNarrow(make(i), to + i);
    pending_ += count;
    if (pending_ >= kBatch) FlushLines();
  }

 private:
  static constexpr int64_t kLine = kCacheLine / sizeof(T);
  static constexpr int64_t kBatch = 16 * kLine;

  HWY_NOINLINE void FlushLines() {
    const Tag<Stored<T>> d;
    T* to = tensor_ + position_;
    const auto head = static_cast<int64_t>(-reinterpret_cast<uintptr_t>(to) % kCacheLine / sizeof(T));
    if (head > 0) std::memcpy(to, buffer_, head * sizeof(T));
    const int64_t done = head + (pending_ - head) / kLine * kLine;
    const bool stream = streaming_ && reinterpret_cast<uintptr_t>(to + head) % kCacheLine == 0;
    for (int64_t i = head; i < done; i += kLanesOf<Stored<T>>) {
      const auto value = hn::LoadU(d, reinterpret_cast<const Stored<T>*>(buffer_ + i));
      auto* line = reinterpret_cast<Stored<T>*>(to + i);
      stream ? hn::Stream(value, d, line) : hn::StoreU(value, d, line);
    }
    std::memcpy(buffer_, buffer_ + done, kCacheLine);
    position_ += done;
    pending_ -= done;
  }

  void Drain() {
    std::memcpy(tensor_ + position_, buffer_, pending_ * sizeof(T));
    pending_ = 0;
  }

  alignas(kCacheLine) T buffer_[kBatch + kMaxRow + kLine + kLanes];
  T* tensor_;
  int64_t position_ = 0, pending_ = 0;
  bool streaming_;
};

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
