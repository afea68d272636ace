// Writes the rows of an output, past the cache if it is large.
#if defined(ORTOPS_CPU_ROW_WRITER_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOPS_CPU_ROW_WRITER_INL_H_
#undef ORTOPS_CPU_ROW_WRITER_INL_H_
#else
#define ORTOPS_CPU_ROW_WRITER_INL_H_
#endif

#include <cstring>

#include "cpp_ops/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {

// When it skips the cache, a buffer lets rows of any length and alignment leave as whole cache lines.
template <class T, int64_t kMaxRow>
class RowWriter {
 public:
  using Real = RealFor<T>;

  RowWriter(void* tensor, int64_t elements)
      : tensor_(static_cast<T*>(tensor)), large_(elements * static_cast<int64_t>(sizeof(T)) >= kStreamingBytes) {}
  RowWriter(const RowWriter&) = delete;
  RowWriter& operator=(const RowWriter&) = delete;
  ~RowWriter() {
    Drain();
    if (Streams()) hwy::FlushStream();
  }

  // Writes `rows` rows of `count` elements, at most kMaxRow, that start `pitch` apart from element `first` on.
  // each(row, write) calls write(make) once, and then make(i) gives the row's vectors in order.
  template <class Each>
  HWY_INLINE void WriteRows(int64_t first, int64_t rows, int64_t count, int64_t pitch, const Each& each) {
    int64_t row = 0;
    T* to = tensor_ + first;
    // A row's last vector may spill into rows that are written later.
    const int64_t spill = -count & (kStep - 1);
    const int64_t spilling = Streams() || (spill > 0 && count != pitch) ? 0 : rows - DivideUp(spill, count);
    for (; row < spilling; ++row, to += pitch) {
      each(row, [&](const auto& make) ORTOPS_INLINE_LAMBDA {
        int64_t i = 0;
        do {
          Prefetch(to + i, kStreamLeadBytes);
          StoreNarrow(make(i), to + i);
        } while ((i += kStep) < count);
      });
    }
    for (; row < rows; ++row) {
      each(row, [&](const auto& make) ORTOPS_INLINE_LAMBDA { WriteRow(first + row * pitch, count, make); });
    }
  }

 private:
  static constexpr int64_t kStep = kLanesOf<Real>;
  static constexpr int64_t kLine = kCacheLine / sizeof(T);
  static constexpr int64_t kBatch = kStreamedLines * kLine;

  // Bytes take longer to compute than to store.
  bool Streams() const { return sizeof(T) > 1 && large_; }

  template <class Make>
  HWY_INLINE void WriteRow(int64_t first, int64_t count, const Make& make) {
    T* HWY_RESTRICT direct = tensor_ + first;
    if (!Streams()) {
      int64_t i = 0;
      for (; i + kStep <= count; i += kStep) StoreNarrow(make(i), direct + i);
      if (i < count) StoreNarrow(make(i), direct + i, count - i);
      return;
    }
    if constexpr (constexpr int64_t kBytes = kStep * sizeof(T); kBytes >= 16) {  // none smaller can skip the cache
      if (count % kStep == 0 && pending_ == 0 && AddressOf(direct) % kBytes == 0) {
        auto* to = reinterpret_cast<Stored<T>*>(direct);
        for (int64_t i = 0; i < count; i += kStep)
          hn::Stream(NarrowLanes<T, Real>(make(i)), StoredTag<T, Real>(), to + i);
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

  HWY_NOINLINE void FlushLines() {
    const Tag<Stored<T>> d;
    T* to = tensor_ + position_;
    const auto head = static_cast<int64_t>(-reinterpret_cast<uintptr_t>(to) % kCacheLine / sizeof(T));
    if (head > 0) std::memcpy(to, buffer_, head * sizeof(T));
    const int64_t done = head + (pending_ - head) / kLine * kLine;
    const bool stream = reinterpret_cast<uintptr_t>(to + head) % kCacheLine == 0;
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
  bool large_;
};

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
