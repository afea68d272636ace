// ResizeTrilinear. A thread keeps the two input slices around z, already interpolated in x and y, in registers.
#include <cmath>
#include <type_traits>

#include "cuda_ops/kernels.h"
#include "cuda_ops/resize_plan.h"

namespace ortops::cuda {
namespace {

// A pack is made of runs of channels, and each run is one pixel's.
template <class T, int kPack, int kRun, class IndexType>
struct ResizeBody {
  using Index = IndexType;
  using Real = RealFor<T>;
  using Taps = LinearTaps<Real, Index>;
  using Axis = RoundedAxis<Index>;
  static constexpr int kPixels = kPack / kRun;
  static constexpr int kResidentBlocks = kIsNarrow<Index> && kPixels == 1 ? 4 : 0;

  ResizePlan<kPack, Index> plan;
  Axis x_axis, y_axis, z_axis;
  const T* image;
  T* output;

  static void Run(const ResizeJob& job, Host& host) {
    const ResizeBody body{
        {job, job.out, job.in},           Axis(job.axes[0]),          Axis(job.axes[1]), Axis(job.axes[2]),
        static_cast<const T*>(job.image), static_cast<T*>(job.output)};
    body.plan.walk.Launch(body, host);
  }

  static ORTOPS_DEVICE Real Blend(const Taps& taps, Real low, Real high) {
    return taps.low == taps.high ? low : std::fma(taps.high_weight, high, (1 - taps.high_weight) * low);
  }

  // `x` and `y` hold offsets.
  static ORTOPS_DEVICE void ReadSlice(const T* slice, const Taps (&x)[kPixels], const Taps (&y)[kPixels],
                                      Real (&values)[kPack]) {
    ORTOPS_UNROLL
    for (int i = 0; i < kPixels; ++i) {
      const auto read = [&](Index row, Index column) { return LoadPack<kRun>(Advance(slice, row + column)); };
      const Pack<T, kRun> corners[2][2] = {{read(y[i].low, x[i].low), read(y[i].low, x[i].high)},
                                           {read(y[i].high, x[i].low), read(y[i].high, x[i].high)}};
      ORTOPS_UNROLL
      for (int c = 0; c < kRun; ++c) {
        const auto row = [&](int j) { return Blend(x[i], Widen(corners[j][0].at[c]), Widen(corners[j][1].at[c])); };
        values[i * kRun + c] = Blend(y[i], row(0), row(1));
      }
    }
  }

  ORTOPS_DEVICE void operator()(Index item, Index /*group*/) const {
    const auto run = plan.walk.FindRun(item);
    Taps x[kPixels];
    Taps y[kPixels];
    ORTOPS_UNROLL
    for (int i = 0; i < kPixels; ++i) {
      const auto pixel = plan.Locate(run.place + i * kRun);
      const Taps columns = x_axis.template Taps<Real>(pixel.x);
      const Taps rows = y_axis.template Taps<Real>(pixel.y);
      x[i] = {plan.ColumnOffset(columns.low, pixel.channel), plan.ColumnOffset(columns.high, pixel.channel),
              columns.high_weight};
      y[i] = {plan.RowOffset(rows.low), plan.RowOffset(rows.high), rows.high_weight};
    }
    Taps held{-1, -1, 0};
    Real low[kPack] = {};
    Real high[kPack] = {};
    T* to = output + run.offset;
    ORTOPS_ROLLED
    for (Index z = run.begin; z < run.end; ++z, to += plan.walk.Slice()) {
      const Taps taps = z_axis.template Taps<Real>(z);
      if (taps.low != held.low) {
        ORTOPS_UNROLL
        for (int i = 0; i < kPack; ++i) low[i] = high[i];
        if (taps.low != held.high) {
          ReadSlice(image + plan.SliceOffset(run.volume, taps.low), x, y, low);
        }
        if (taps.high != taps.low) ReadSlice(image + plan.SliceOffset(run.volume, taps.high), x, y, high);
        held = taps;
      }
      Real values[kPack];
      ORTOPS_UNROLL
      for (int i = 0; i < kPack; ++i) values[i] = Blend(taps, low[i], high[i]);
      StoreRounded(values, to);
    }
  }
};

template <class T>
void RunResizeBody(const ResizeJob& job, Host& host) {
  if constexpr (std::is_same_v<T, double>) {
    ResizeBody<T, 1, 1, int64_t>::Run(job, host);
  } else {
    VisitPacking<T>(job, [&](auto pack, auto run) {
      if (!FloatResolves(job.axes) || !IsNarrow(job, job.out, job.in, pack))
        return ResizeBody<T, 1, 1, int64_t>::Run(job, host);
      ResizeBody<T, decltype(pack)::value, decltype(run)::value, int32_t>::Run(job, host);
    });
  }
}

}  // namespace

void Resize(const ResizeJob& job, Host& host) {
  VisitInterpolated(job.type, [&](auto element) { RunResizeBody<decltype(element)>(job, host); });
}

}  // namespace ortops::cuda
