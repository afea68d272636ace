// Nearest sampling of single-channel 2-D images in a single pass. With one tap a plan costs as much as applying it, and
// without one the arithmetic hides behind the gather.
#if defined(ORTOPS_CPU_DIRECT_NEAREST_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOPS_CPU_DIRECT_NEAREST_INL_H_
#undef ORTOPS_CPU_DIRECT_NEAREST_INL_H_
#else
#define ORTOPS_CPU_DIRECT_NEAREST_INL_H_
#endif

#include "cpp_ops/cpu/axis-inl.h"
#include "cpp_ops/cpu/gather-inl.h"
#include "cpp_ops/cpu/parallel.h"
#include "cpp_ops/cpu/source-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {

inline bool SuitsDirectNearest(const SampleJob& job) {
  const Source& source = job.source;
  return job.rank == 2 && job.channels == 1 && job.sampling.padding != Padding::kReflection &&
         job.out.pixels >= 16 * kLanes && source.kind == SourceKind::kGrid && source.type == DataType::kFloat32 &&
         source.component_offset[1] == 1;
}

// Rounds half to even, because a float near 1.5 × 2^23 holds whole numbers only. NaN, and whatever lies 2^22 or
// more from 0, comes out past the end of any axis.
template <bool kClip>
HWY_INLINE Vec<uint32_t> NearestIndex(const AxisRules<float, 1>& axis, Vec<float> x) {
  const Tag<uint32_t> words;
  if constexpr (kClip) x = axis.Clip(axis.Locate<false>(x)).x;
  const Vec<float> shift = hn::Set(Tag<float>(), 0x1.8p23F);
  return hn::Sub(hn::BitCast(words, hn::Add(x, shift)), hn::BitCast(words, shift));
}

// Samples the points from `begin` up to `end` of image n. There are at least kLanes of them.
template <class T, bool kClip>
HWY_NOINLINE void SampleNearestRun(const SampleJob& job, int64_t n, int64_t begin, int64_t end) {
  const Tag<float> d;
  const Tag<uint32_t> words;
  const AxisRules<float, 1> axes[] = {{job.in.size[0], job.sampling}, {job.in.size[1], job.sampling}};
  const PixelMapper<float, 2> maps[] = {PixelMapper<float, 2>(job.source.to_pixel[0]),
                                        PixelMapper<float, 2>(job.source.to_pixel[1])};
  const auto width = hn::Set(words, static_cast<uint32_t>(job.in.size[0]));
  const auto last_column = hn::Sub(width, hn::Set(words, 1));
  const auto last_row = hn::Set(words, static_cast<uint32_t>(job.in.size[1] - 1));
  const float* grid = static_cast<const float*>(job.source.data) + n * job.source.batch_stride;
  const T* image = static_cast<const T*>(job.image) + n * job.in.batch_stride;
  T* output = static_cast<T*>(job.output) + n * job.out.batch_stride;

  const int64_t pixels = job.in.pixels;
  for (int64_t next = begin; next < end; next += kLanes) {
    const int64_t point = std::min(next, end - kLanes);  // the last block overlaps the one before
    Prefetch(grid + 2 * point, 32 * kCacheLine);
    Prefetch(output + point, 16 * kCacheLine);
    Vec<float> x;
    Vec<float> y;
    hn::LoadInterleaved2(d, grid + 2 * point, x, y);
    const auto column = NearestIndex<kClip>(axes[0], maps[0](x));
    const auto row = NearestIndex<kClip>(axes[1], maps[1](y));
    const auto inside = hn::And(hn::Eq(hn::Min(column, last_column), column), hn::Eq(hn::Min(row, last_row), row));
    const auto number = hn::BitCast(Tag<int32_t>(), hn::MulAdd(row, width, column));
    HWY_ALIGN int32_t offsets[kLanes];
    hn::Store(hn::Or(number, hn::BitCast(Tag<int32_t>(), hn::VecFromMask(words, hn::Not(inside)))), Tag<int32_t>(),
              offsets);
    CopyTaps(image, pixels, offsets, output + point);
  }
}

template <class T>
void SampleNearestDirectly(const SampleJob& job, Host& host) {
  const int64_t points = job.out.pixels;
  const int64_t runs = DivideUp(points, kTaskElements);
  const auto run = job.sampling.padding == Padding::kBorder ? SampleNearestRun<T, true> : SampleNearestRun<T, false>;
  ParallelRanges(host, job.batch * runs, kTaskElements / points, [&](int64_t begin, int64_t end) {
    const auto boundary = [&](int64_t index) { return index == runs ? points : points / runs * index; };
    for (int64_t item = begin; item < end; ++item)
      run(job, item / runs, boundary(item % runs), boundary(item % runs + 1));
  });
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
