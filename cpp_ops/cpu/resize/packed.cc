// Resizes many tiny volumes linearly. Their rows are too short for vectors, so a lane is a volume: a vector of them is
// packed, mixed along z, y and x, and turned back into planes.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/resize/packed.cc"
#include <hwy/foreach_target.h>

#include "cpp_ops/cpu/kernels-inl.h"
#include "cpp_ops/cpu/resize/stretch-inl.h"
#include "cpp_ops/cpu/resize/volume_rows.h"
#include "cpp_ops/cpu/simd/planes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {
namespace {

using Taps = LinearTaps<float, int64_t>;

// Mixes two of the runs of `pixels` that follow each other from `from` on.
HWY_INLINE void MixRuns(const float* from, int64_t pixels, const Taps& taps, float* HWY_RESTRICT to) {
  const Tag<float> d;
  const float* low = from + taps.low * pixels * kLanes;
  const float* high = from + taps.high * pixels * kLanes;
  for (int64_t i = 0; i < pixels * kLanes; i += kLanes) {
    const Vec<float> first = hn::Load(d, low + i);
    hn::Store(low == high ? first : Mix(first, hn::Load(d, high + i), hn::Set(d, taps.high_weight)), d, to + i);
  }
}

// `taps` are those along x, and then those along y.
template <class T>
HWY_NOINLINE void ResizeVolumes(const ResizeJob& job, const Taps* taps, int64_t first, int64_t volumes) {
  const int64_t width = job.in.size[0];
  const int64_t area = width * job.in.size[1];
  HWY_ALIGN float input[3 * kMostTinyPixels * kLanes];  // with a slice and a row behind it
  HWY_ALIGN float output[kTinyRunPixels * kLanes];
  float* slice = input + job.in.pixels * kLanes;
  float* row = slice + area * kLanes;
  PlanesToPixels<kLanes>(static_cast<const T*>(job.image) + first * job.in.pixels, volumes, job.in.pixels,
                         job.in.pixels, input);
  T* to = static_cast<T*>(job.output) + first * job.out.pixels;
  int64_t held = 0;
  for (int64_t z = 0; z < job.out.size[2]; ++z) {
    MixRuns(input, area, FindLinearTaps<float>(job.axes[2], z), slice);
    for (int64_t y = 0; y < job.out.size[1]; ++y) {
      MixRuns(slice, width, taps[job.out.size[0] + y], row);
      for (int64_t x = 0; x < job.out.size[0]; ++x) {
        MixRuns(row, 1, taps[x], output + held * kLanes);
        if (++held < kTinyRunPixels) continue;
        PixelsToPlanes<kLanes>(output, held, volumes, job.out.pixels, to);
        to += held, held = 0;
      }
    }
  }
  PixelsToPlanes<kLanes>(output, held, volumes, job.out.pixels, to);
}

}  // namespace

void RunPacked(const ResizeJob& job, Host& host) {
  const int64_t width = job.out.size[0];
  const Table<Taps> taps(host, width + job.out.size[1]);
  for (int64_t x = 0; x < width; ++x) taps[x] = FindLinearTaps<float>(job.axes[0], x);
  for (int64_t y = 0; y < job.out.size[1]; ++y) taps[width + y] = FindLinearTaps<float>(job.axes[1], y);
  const int64_t volumes = CountVolumes(job);
  VisitInterpolated(job.type, [&](auto zero) {
    if constexpr (sizeof(zero) <= 4) {
      ParallelEach(host, DivideUp(volumes, kLanes), kTaskElements / kLanes / job.out.pixels, [&](int64_t i) HWY_ATTR {
        ResizeVolumes<decltype(zero)>(job, taps.Data(), i * kLanes, std::min(kLanes, volumes - i * kLanes));
      });
    }
  });
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
