// ResizeTrilinearGrad. Each element of dX gathers its own sum: no atomics and no scratch memory.
#include <cmath>
#include <type_traits>

#include "cuda_ops/kernels.h"
#include "cuda_ops/resize_plan.h"

namespace ortops::cuda {
namespace {

template <class T, class IndexType>
struct ResizeGradBody {
  using Index = IndexType;
  using Real = RealFor<T>;
  using Axis = RoundedAxis<Index>;

  // The outputs that have `input` among their taps.
  struct Readers {
    Index input, begin, end;
  };

  ResizePlan<1, Index> plan;
  Axis x_axis, y_axis, z_axis;
  const T* output_grad;
  T* image_grad;

  static void Run(const ResizeGradJob& job, Host& host) {
    const ResizeGradBody body{{job, job.in, job.out},
                              Axis(job.axes[0]),
                              Axis(job.axes[1]),
                              Axis(job.axes[2]),
                              static_cast<const T*>(job.output_grad),
                              static_cast<T*>(job.image_grad)};
    body.plan.walk.Launch(body, host);
  }

  static ORTOPS_DEVICE Readers FindReaders(const Axis& axis, Index first_input, Index end_input) {
    if (axis.copied) return {first_input, first_input, end_input};
    return {first_input, axis.FirstOutput(first_input - 1), axis.FirstOutput(end_input)};
  }

  static ORTOPS_DEVICE Real Weight(const Axis& axis, const Readers& readers, Index output) {
    const auto taps = axis.template Taps<Real>(output);
    return taps.low == readers.input ? 1 - taps.high_weight : taps.high_weight;
  }

  ORTOPS_DEVICE Real SumSlice(const T* slice, const Readers& columns, const Readers& rows) const {
    Real sum = 0;
    for (Index y = rows.begin; y < rows.end; ++y) {
      Real row_sum = 0;
      for (Index x = columns.begin; x < columns.end; ++x) {
        const Real upstream = Widen(Load(Advance(slice, plan.RowOffset(y) + plan.ColumnOffset(x, 0))));
        row_sum = std::fma(Weight(x_axis, columns, x), upstream, row_sum);
      }
      sum = std::fma(Weight(y_axis, rows, y), row_sum, sum);
    }
    return sum;
  }

  ORTOPS_DEVICE void operator()(Index item, Index /*group*/) const {
    const auto run = plan.walk.FindRun(item);
    const auto pixel = plan.Locate(run.place);
    const Readers columns = FindReaders(x_axis, pixel.x, pixel.x + 1);
    const Readers rows = FindReaders(y_axis, pixel.y, pixel.y + 1);
    const Readers slices = FindReaders(z_axis, run.begin, run.end);
    // The sums for the input slices z and z + 1. The slice before the run belongs to another thread.
    Index z = run.begin - 1;
    Real current = 0;
    Real next = 0;
    const auto finish_before = [&](Index end) {
      for (; z < end; ++z) {
        if (z >= run.begin) image_grad[run.offset + int64_t{z - run.begin} * plan.walk.Slice()] = Narrow<T>(current);
        current = next;
        next = 0;
      }
    };
    for (Index slice = slices.begin; slice < slices.end; ++slice) {
      const auto taps = z_axis.template Taps<Real>(slice);
      finish_before(taps.low);
      const Real sum = SumSlice(output_grad + plan.SliceOffset(run.volume, slice) + pixel.channel, columns, rows);
      current = std::fma(1 - taps.high_weight, sum, current);
      if (taps.high != taps.low) next = std::fma(taps.high_weight, sum, next);
    }
    finish_before(run.end);
  }
};

template <class T>
void RunResizeGradBody(const ResizeGradJob& job, Host& host) {
  if constexpr (!std::is_same_v<T, double>) {
    if (FloatResolves(job.axes) && IsNarrow(job, job.in, job.out, 1)) return ResizeGradBody<T, int32_t>::Run(job, host);
  }
  ResizeGradBody<T, int64_t>::Run(job, host);
}

}  // namespace

void ResizeGrad(const ResizeGradJob& job, Host& host) {
  VisitFloating(job.type, [&](auto element) { RunResizeGradBody<decltype(element)>(job, host); });
}

}  // namespace ortops::cuda
