// Resize2D. A thread walks down the image and keeps the input rows around y, already interpolated in x, in registers.
#include <type_traits>
#include <utility>

#include "cuda_ops/kernels.h"
#include "cuda_ops/resize_plan.h"
#include "cuda_ops/runtime_axis.h"

namespace ortops::cuda {
namespace {

// A pack is made of runs of channels, and each run is one pixel's.
template <class T, int kTaps, int kPack, int kRun, class IndexType>
struct ImageResizeBody {
  using Index = IndexType;
  using Real = RealFor<T>;
  using Taps = TapRun<kTaps, Real, Index>;
  static constexpr int kPixels = kPack / kRun;
  static constexpr int kResidentBlocks = kTaps == 2 && kPixels > 1 ? 3 : 0;

  ResizePlan<kPack, Index> plan;
  FloatAxis<Index> x_axis, y_axis;
  CubicResizing cubic;
  const T* image;
  T* output;

  static void Run(const ResizeJob& job, CubicResizing cubic, Host& host) {
    const ImageResizeBody body{{job, job.out, job.in},           FloatAxis<Index>(job.axes[0]),
                               FloatAxis<Index>(job.axes[1]),    cubic,
                               static_cast<const T*>(job.image), static_cast<T*>(job.output)};
    body.plan.walk.Launch(body, host);
  }

  ORTOPS_DEVICE Taps Find(const FloatAxis<Index>& axis, Index index) const {
    if constexpr (kTaps == 2) {
      return axis.template Linear<Real>(index);
    } else {
      return axis.template Cubic<Real>(index, cubic);
    }
  }

  ORTOPS_DEVICE void operator()(Index item, Index /*group*/) const {
    const auto run = plan.walk.FindRun(item);
    Taps columns[kPixels];
    Index offsets[kPixels][kTaps];
    ORTOPS_UNROLL
    for (int i = 0; i < kPixels; ++i) {
      const auto pixel = plan.Locate(run.place + i * kRun);
      columns[i] = Find(x_axis, pixel.x);
      ORTOPS_UNROLL
      for (int k = 0; k < kTaps; ++k)
        offsets[i][k] = plan.ColumnOffset(x_axis.Inside(columns[i].first + k), pixel.channel);
    }
    const auto read_row = [&](Index y, Real(&values)[kPack]) {
      const T* row = image + plan.SliceOffset(run.volume, y_axis.Inside(y));
      Pack<T, kRun> pixels[kPixels][kTaps];
      ORTOPS_UNROLL
      for (int i = 0; i < kPixels * kTaps; ++i)
        pixels[i / kTaps][i % kTaps] = LoadPack<kRun>(Advance(row, offsets[i / kTaps][i % kTaps]));
      ORTOPS_UNROLL
      for (int i = 0; i < kPack; ++i)
        values[i] = columns[i / kRun].Mix([&](int k) { return Widen(pixels[i / kRun][k].at[i % kRun]); });
    };
    HeldLines<kTaps, kPack, Real, Index> rows;
    T* to = output + run.offset;
    ORTOPS_ROLLED
    for (Index y = run.begin; y < run.end; ++y, to += plan.walk.Slice()) {
      Real values[kPack];
      rows.Mix(Find(y_axis, y), read_row, values);
      StoreRounded(values, to);
    }
  }
};

template <class T, int kTaps>
void RunImageResizeBody(const ResizeJob& job, CubicResizing cubic, Host& host) {
  using Wide = ImageResizeBody<T, kTaps, 1, 1, int64_t>;
  if constexpr (std::is_same_v<T, double>) {
    Wide::Run(job, cubic, host);
  } else {
    VisitPacking<T>(job, [&](auto pack, auto run) {
      if (!SourceFormula::Covers(job.axes) || !IsNarrow(job, job.out, job.in, pack)) return Wide::Run(job, cubic, host);
      ImageResizeBody<T, kTaps, decltype(pack)::value, decltype(run)::value, int32_t>::Run(job, cubic, host);
    });
  }
}

template <int kTaps>
void ResizeRows(ResizeJob job, CubicResizing cubic, Host& host) {
  // The plan walks through slices, so each row becomes one.
  for (Layout* layout : {&job.in, &job.out}) std::swap(layout->size[1], layout->size[2]);
  VisitInterpolated(job.type, [&](auto element) { RunImageResizeBody<decltype(element), kTaps>(job, cubic, host); });
}

}  // namespace

void Resize2D(const ResizeJob& job, Host& host) { ResizeRows<2>(job, {}, host); }
void Resize2D(const ResizeCubicJob& job, Host& host) { ResizeRows<4>(job, job.cubic, host); }

}  // namespace ortops::cuda
