// Resizes a channels-last volume linearly, where the bands' buffers hold too few of its pixels. Each vector of channels
// is mixed straight from its taps.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/resize/wide_pixels.cc"
#include <hwy/foreach_target.h>

#include "cpp_ops/cpu/kernels-inl.h"
#include "cpp_ops/cpu/resize/stretch-inl.h"
#include "cpp_ops/cpu/resize/volume_rows.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {
namespace {

// The taps count elements.
template <int kAxis, class T, class Real>
HWY_INLINE Vec<Real> MixAxes(const T* from, const LinearTaps<Real, int64_t> (&taps)[3], int64_t count) {
  if constexpr (kAxis < 0) {
    return LoadWide(from, count);
  } else {
    const auto& own = taps[kAxis];
    const Vec<Real> low = MixAxes<kAxis - 1>(from + own.low, taps, count);
    if (own.low == own.high) return low;
    return Mix(low, MixAxes<kAxis - 1>(from + own.high, taps, count), hn::Set(Tag<Real>(), own.high_weight));
  }
}

template <class T>
HWY_NOINLINE void ResizeRow(const ResizeJob& job, int64_t n, int64_t z, int64_t y) {
  using Real = RealFor<T>;
  const int64_t channels = job.channels;
  const auto find = [&](int axis, int64_t index, int64_t stride) {
    const auto taps = FindLinearTaps<Real>(job.axes[axis], index);
    return LinearTaps<Real, int64_t>{taps.low * stride, taps.high * stride, taps.high_weight};
  };
  LinearTaps<Real, int64_t> taps[] = {{}, find(1, y, RowStart(job.in, 0, 0, 1)), find(2, z, RowStart(job.in, 0, 1, 0))};
  const T* image = static_cast<const T*>(job.image) + job.in.At(n, 0);
  T* to = static_cast<T*>(job.output) + RowStart(job.out, n, z, y);
  for (int64_t x = 0; x < job.out.size[0]; ++x, to += channels) {
    taps[0] = find(0, x, channels);
    for (int64_t c = 0; c < channels; c += kLanesOf<Real>) {
      StoreNarrow(MixAxes<2>(image + c, taps, channels - c), to + c, channels - c);
    }
  }
}

}  // namespace

void RunWidePixels(const ResizeJob& job, Host& host) {
  VisitInterpolated(job.type, [&](auto zero) {
    ParallelRows(host, job, job.out, [&](int64_t n, int64_t z, int64_t first_y, int64_t end_y) {
      for (int64_t y = first_y; y < end_y; ++y) ResizeRow<decltype(zero)>(job, n, z, y);
    });
  });
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
