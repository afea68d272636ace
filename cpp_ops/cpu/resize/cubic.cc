// Cubic Resize2D, a piece of a row at a time. Stretching along x costs most, so rows are mixed before it where y
// shrinks. Where y grows, the last four stretched rows are kept and mixed.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/resize/cubic.cc"
#include <hwy/foreach_target.h>

#include <utility>

#include "cpp_ops/cpu/kernels-inl.h"
#include "cpp_ops/cpu/resize/bands.h"
#include "cpp_ops/cpu/scalar/scalar.h"
#include "cpp_ops/cpu/simd/gather-inl.h"
#include "cpp_ops/cpu/simd/row_writer-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {
namespace {

// The sum of weight(k) * value(k) over four taps.
template <class Weight, class Value>
HWY_INLINE auto SumFour(const Weight& weight, const Value& value) {
  auto sum = hn::Mul(weight(0), value(0));
  HWY_UNROLL(3)
  for (int k = 1; k < 4; ++k) sum = hn::MulAdd(weight(k), value(k), sum);
  return sum;
}

// The taps of each output column, with a vector to spare.
template <class Real>
class Columns {
 public:
  Columns(const ResizeCubicJob& job, Host& host)
      : stride_(job.out.size[0] + kLanes), first_(host, stride_), weights_(host, 4 * stride_) {
    for (int64_t x = 0; x < stride_; ++x) {
      const auto taps = FindCubicTaps<Real>(job.axes[0], std::min(x, job.out.size[0] - 1), job.cubic);
      first_[x] = static_cast<int32_t>(taps.first);
      for (int k = 0; k < 4; ++k) weights_[k * stride_ + x] = taps.weight[k];
    }
  }

  int64_t FirstTap(int64_t x) const { return first_[x]; }

  // `from` starts at the first tap of column `first_x`. Both rows have a vector to spare.
  HWY_NOINLINE void Stretch(const Real* from, int64_t first_x, int64_t pixels, int64_t depth,
                            Real* HWY_RESTRICT to) const {
    const Tag<Real> d;
    const int32_t* first = &first_[first_x];
    const Real* weights = &weights_[first_x];
    const int64_t stride = stride_;
    for (int64_t x = 0; x < pixels; x += depth == 1 ? kLanesOf<Real> : 1) {
      const Real* taps = from + (first[x] - first[0]) * depth;
      if (depth == 1) {
        Vec<Real> runs[4];
        LoadRuns(taps, first + x, runs);
        const auto weight = [&](int k) ORTOPS_INLINE_LAMBDA { return hn::LoadU(d, weights + k * stride + x); };
        hn::Store(SumFour(weight, [&](int k) ORTOPS_INLINE_LAMBDA { return runs[k]; }), d, to + x);
        continue;
      }
      const auto weight = [&](int k) ORTOPS_INLINE_LAMBDA { return hn::Set(d, weights[k * stride + x]); };
      for (int64_t c = 0; c < depth; c += kLanesOf<Real>) {
        const auto value = [&](int k) ORTOPS_INLINE_LAMBDA { return hn::LoadU(d, taps + k * depth + c); };
        hn::StoreU(SumFour(weight, value), d, to + x * depth + c);
      }
    }
  }

 private:
  static HWY_INLINE void LoadRuns(const Real* taps, const int32_t* first, Vec<Real> (&runs)[4]) {
    const hn::Rebind<int32_t, Tag<Real>> ints;
    const auto offsets = hn::Sub(hn::LoadU(ints, first), hn::Set(ints, first[0]));
    if constexpr (std::is_same_v<Real, float>) {
      if (first[kLanes - 1] - first[0] < kLanes) {  // as when x grows
        const auto lanes = hn::IndicesFromVec(Tag<Real>(), offsets);
        for (int k = 0; k < 4; ++k) runs[k] = hn::TableLookupLanes(hn::LoadU(Tag<Real>(), taps + k), lanes);
        return;
      }
    }
    int32_t stored[kLanesOf<Real>];
    hn::StoreU(offsets, ints, stored);
    GatherRuns<4>(taps, stored, runs);
  }

  int64_t stride_;
  Table<int32_t> first_;
  Table<Real> weights_;
};

template <class T>
class CubicResizer {
 public:
  using Real = RealFor<T>;

  CubicResizer(const ResizeCubicJob& job, const Columns<Real>& columns)
      : writer_(job.output, job.batch * job.out.batch_stride), job_(job), columns_(columns) {}

  void Resize(int64_t volume, int64_t first_y, int64_t end_y, int64_t first_x, int64_t pixels) {
    const Tag<Real> d;
    const int64_t depth = job_.in.pixel_stride;
    const int64_t pitch = job_.out.size[0] * depth;
    const T* image = static_cast<const T*>(job_.image) + RowStart(job_.in, volume, 0, 0);
    int64_t held[4] = {-1, -1, -1, -1};
    const auto each_row = [&](int64_t row, const auto& write) ORTOPS_INLINE_LAMBDA {
      const auto taps = FindCubicTaps<Real>(job_.axes[1], first_y + row, job_.cubic);
      const T* inputs[4];
      const Real* stretched[4];
      Vec<Real> weights[4];
      for (int k = 0; k < 4; ++k) {
        const int64_t y = std::clamp<int64_t>(taps.first + k, 0, job_.in.size[1] - 1);
        inputs[k] = image + y * job_.in.size[0] * depth;
        stretched[k] = stretched_[y % 4];
        weights[k] = hn::Set(d, taps.weight[k]);
        if (!Grows(job_.axes[1]) || std::exchange(held[y % 4], y) == y) continue;
        Stretch(first_x, pixels, stretched_[y % 4],
                [&](int64_t i, int64_t count) ORTOPS_INLINE_LAMBDA { return LoadWide(inputs[k] + i, count); });
      }
      const auto weight = [&](int k) ORTOPS_INLINE_LAMBDA { return weights[k]; };
      if (Grows(job_.axes[1])) {
        return write([&](int64_t i) ORTOPS_INLINE_LAMBDA {
          return SumFour(weight, [&](int k) ORTOPS_INLINE_LAMBDA { return hn::Load(d, stretched[k] + i); });
        });
      }
      Stretch(first_x, pixels, stretched_[0], [&](int64_t i, int64_t count) ORTOPS_INLINE_LAMBDA {
        return SumFour(weight, [&](int k) ORTOPS_INLINE_LAMBDA { return LoadWide(inputs[k] + i, count); });
      });
      write([&](int64_t i) ORTOPS_INLINE_LAMBDA { return hn::Load(d, stretched_[0] + i); });
    };
    const int64_t first = RowStart(job_.out, volume, 0, first_y) + first_x * depth;
    writer_.WriteRows(first, end_y - first_y, pixels * depth, pitch, each_row);
  }

 private:
  // read(i, count) gives a vector of an input row, of which `count` elements exist.
  template <class Read>
  HWY_INLINE void Stretch(int64_t first_x, int64_t pixels, Real* to, const Read& read) {
    const int64_t depth = job_.in.pixel_stride;
    const int64_t begin = columns_.FirstTap(first_x) * depth;
    const int64_t end = (columns_.FirstTap(first_x + pixels - 1) + 4) * depth;
    const int64_t inside_begin = std::max<int64_t>(begin, 0);
    const int64_t inside_end = std::min(end, job_.in.size[0] * depth);
    for (int64_t i = inside_begin; i < inside_end; i += kLanesOf<Real>) {
      hn::StoreU(read(i, inside_end - i), Tag<Real>(), padded_ + (i - begin));
    }
    for (int64_t i = inside_begin - begin - 1; i >= 0; --i) padded_[i] = padded_[i + depth];
    for (int64_t i = inside_end - begin; i < end - begin; ++i) padded_[i] = padded_[i - depth];
    columns_.Stretch(padded_, first_x, pixels, depth, to);
  }

  RowWriter<T, kRowElements> writer_;
  HWY_ALIGN Real padded_[2 * kRowElements + 2 * kLanes];  // a linear piece and its further taps
  HWY_ALIGN Real stretched_[4][kRowElements + 2 * kLanes];
  const ResizeCubicJob& job_;
  const Columns<Real>& columns_;
};

template <class T>
void Resize(const ResizeCubicJob& job, int64_t piece, Host& host) {
  const Columns<RealFor<T>> columns(job, host);
  const int64_t width = job.out.size[0];
  const int64_t height = job.out.size[1];
  const int64_t rows = std::max(kCubicBandRows, kTaskElements / (width * job.in.pixel_stride));
  const int64_t bands = DivideUp(height, rows);
  const int64_t grain = kTaskElements / (std::min(rows, height) * width * job.in.pixel_stride);
  ParallelRanges(host, CountVolumes(job) * bands, grain, [&](int64_t begin, int64_t end) HWY_ATTR {
    CubicResizer<T> resizer(job, columns);
    for (int64_t band = begin; band < end; ++band) {
      const int64_t y = band % bands * rows;
      for (int64_t x = 0; x < width; x += piece) {
        resizer.Resize(band / bands, y, std::min(y + rows, height), x, std::min(piece, width - x));
      }
    }
  });
}

}  // namespace

void Run(const ResizeCubicJob& job, Host& host) {
  const int64_t piece = Bands::PiecePixels(job, kLanes);
  if (piece == 0) return RunScalar(job, host);
  VisitInterpolated(job.type, [&](auto zero) { Resize<decltype(zero)>(job, piece, host); });
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
