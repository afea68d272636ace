// The last stage of the samplers: what becomes of a blended vector, while it is still in a register. An epilogue is a
// small value that is called with each vector. One that reduces, such as a dot product, never stores the samples.
#if defined(ORTOPS_CPU_EPILOGUE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOPS_CPU_EPILOGUE_INL_H_
#undef ORTOPS_CPU_EPILOGUE_INL_H_
#else
#define ORTOPS_CPU_EPILOGUE_INL_H_
#endif

#include "cpp_ops/cpu/sample/items.h"
#include "cpp_ops/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {

// Where a lane is a channel, an epilogue serves one point, and is called with the channels from `c` on.

template <class T>
struct StorePixel {
  T* to;
  int64_t room;  // the last vector may spill this far, into points that are stored later

  HWY_INLINE void operator()(int64_t c, Vec<RealFor<T>> value) const {
    Prefetch(to + c, 2 * kStreamLeadBytes);
    StoreNarrow(value, to + c, room - c);
  }
};

template <class Real>
struct AddWeighted {
  Vec<Real> weight;
  Real* HWY_RESTRICT sums;  // whole, aligned vectors

  HWY_INLINE void operator()(int64_t c, Vec<Real> value) const {
    hn::Store(hn::MulAdd(weight, value, hn::Load(Tag<Real>(), sums + c)), Tag<Real>(), sums + c);
  }
};

// Where a lane is a point, an epilogue stands at one point and channel of an item, and is called with up to a vector
// of `points` from there on. These values are not masked: see NaNWatch.
template <class T>
struct StorePlanes {
  static constexpr bool kCanStream = std::is_same_v<T, float> && sizeof(Vec<float>) == kCacheLine;

  static StorePlanes For(const SampleJob& job, const Item& item) {
    const Tile& tile = item.tile;
    const int64_t pitch = tile.stacked ? job.out.batch_stride : tile.pitch;
    const int64_t lead = tile.stacked     ? tile.rows * pitch
                         : tile.IsPatch() ? kOutputLeadRows * pitch
                                          : kOutputLeadPoints;
    T* first = static_cast<T*>(job.output) + job.out.At(tile.n, item.first_channel, tile.first);
    return {first, pitch, job.out.channel_stride, lead * int64_t{sizeof(T)}};
  }

  // Whether the tile skips the cache. Each vector must be a whole line, because a processor collects only a few partial
  // ones at a time. The task then ends with FlushStream.
  static HWY_INLINE bool Streams(const SampleJob& job, const Tile& tile) {
    return kCanStream && OutputBytes(job) >= kStreamingBytes && AddressOf(job.output) % kCacheLine == 0 &&
           (job.out.pixels | tile.first | tile.columns | tile.pitch) % kLanes == 0;
  }

  HWY_INLINE StorePlanes After(int64_t points) const { return {to + points, pitch, plane, lead_bytes}; }
  HWY_INLINE StorePlanes NextChannel() const { return After(plane); }
  HWY_INLINE intptr_t Upcoming() const { return AddressOf(to) + lead_bytes; }  // to prefetch
  HWY_INLINE void operator()(Vec<RealFor<T>> value, int64_t points) const { StoreNarrow(value, to, points); }
  HWY_INLINE void Stream([[maybe_unused]] Vec<RealFor<T>> value) const {
    if constexpr (kCanStream) hn::Stream(value, Tag<T>(), to);
  }

  T* to;
  int64_t pitch;  // points from a row of the tile to the next
  int64_t plane, lead_bytes;
};

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
