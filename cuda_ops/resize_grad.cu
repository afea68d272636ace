// ResizeTrilinearGrad. Each element of dX gathers its own sum: no atomics and no scratch memory. A thread reads dY in
// tiles, whose loads overlap. Where an element has many readers, a team shares them.
#include <cmath>
#include <type_traits>

#include "cuda_ops/kernels.h"
#include "cuda_ops/resize_plan.h"
#include "cuda_ops/team.h"

namespace ortops::cuda {
namespace {

constexpr int kTileColumns = 4;  // all that an element has when the image is doubled
constexpr int kTileRows = 2;

// Lanes take turns at the columns and at the rows.
struct TeamShape {
  int64_t columns = 1, rows = 1;

  int64_t Size() const { return columns * rows; }
};

TeamShape ChooseTeam(const ResizeGradJob& job) {
  const auto readers = [&](int axis) { return DivideUp(2 * job.axes[axis].out, job.axes[axis].in); };
  // With the channels last, a warp keeps enough of them to fill a sector.
  const int64_t largest = kWarpThreads / (job.channels_last ? std::min<int64_t>(job.channels, 8) : 1);
  TeamShape team;
  const auto may_grow = [&] { return 2 * team.Size() <= largest; };
  while (may_grow() && team.columns * kTileColumns < readers(0)) team.columns *= 2;
  const int64_t to_fill = CurrentTuning().team_threads / (job.batch * job.in.batch_stride);
  while (may_grow() && team.rows * kTileRows < readers(1) && team.Size() < to_fill) team.rows *= 2;
  return team;
}

template <class T, class IndexType>
struct ResizeGradBody {
  using Index = IndexType;
  using Real = RealFor<T>;
  using Axis = RoundedAxis<Index>;
  static constexpr int kResidentBlocks = kIsNarrow<Index> ? 4 : 0;

  // This lane's share of the outputs that have `input` among their taps.
  struct Readers {
    Index input, begin, end, step;
  };

  ResizePlan<1, Index> plan;
  Axis x_axis, y_axis, z_axis;
  Divisor<Index> column_lanes, row_lanes;
  const T* output_grad;
  T* image_grad;

  static void Run(const ResizeGradJob& job, const TeamShape& team, Host& host) {
    const ResizeGradBody body{{job, job.in, job.out},
                              Axis(job.axes[0]),
                              Axis(job.axes[1]),
                              Axis(job.axes[2]),
                              Divisor<Index>(team.columns),
                              Divisor<Index>(team.rows),
                              static_cast<const T*>(job.output_grad),
                              static_cast<T*>(job.image_grad)};
    body.plan.walk.Launch(body, host, team.Size());
  }

  static ORTOPS_DEVICE Readers FindReaders(const Axis& axis, Index first_input, Index end_input, Index lane = 0,
                                           Index lanes = 1) {
    if (axis.copied) return {first_input, first_input + lane, end_input, lanes};
    return {first_input, axis.FirstOutput(first_input - 1) + lane, axis.FirstOutput(end_input), lanes};
  }

  template <int kCount>
  static ORTOPS_DEVICE void Weigh(const Axis& axis, const Readers& readers, Index first, Real (&weights)[kCount]) {
    ORTOPS_UNROLL
    for (int i = 0; i < kCount; ++i)
      weights[i] = static_cast<Real>(axis.Weight(first + i * readers.step, readers.input));
  }

  // Sums the tiles that begin at column `x`.
  ORTOPS_DEVICE Real SumStrip(const T* slice, const Readers& columns, Index x, const Real (&x_weights)[kTileColumns],
                              const Readers& rows) const {
    if (rows.begin >= rows.end) return 0;
    const Index row_stride = plan.RowOffset(rows.step);
    const Index column_stride = plan.ColumnOffset(columns.step, 0);
    const T* row = slice + plan.RowOffset(rows.begin) + plan.ColumnOffset(x, 0);
    Real sum = 0;
    ORTOPS_ROLLED
    for (Index y = rows.begin; y < rows.end; y += kTileRows * rows.step) {
      T tile[kTileRows][kTileColumns] = {};
      ORTOPS_UNROLL
      for (int j = 0; j < kTileRows; ++j, row = Advance(row, row_stride)) {
        const T* at = row;
        ORTOPS_UNROLL
        for (int i = 0; i < kTileColumns; ++i, at = Advance(at, column_stride)) {
          if (y + j * rows.step < rows.end && x + i * columns.step < columns.end) tile[j][i] = Load(at);
        }
      }
      Real y_weights[kTileRows];
      Weigh(y_axis, rows, y, y_weights);
      ORTOPS_UNROLL
      for (int j = 0; j < kTileRows; ++j) {
        Real row_sum = 0;
        ORTOPS_UNROLL
        for (int i = 0; i < kTileColumns; ++i) row_sum = std::fma(x_weights[i], Widen(tile[j][i]), row_sum);
        sum = std::fma(y_weights[j], row_sum, sum);
      }
    }
    return sum;
  }

  ORTOPS_DEVICE void operator()(Index item, Index /*group*/) const {
    const Index column_lane = column_lanes.Peel(item);
    const Index row_lane = row_lanes.Peel(item);
    Team team(static_cast<int>(row_lane * column_lanes.Value() + column_lane),
              static_cast<int>(row_lanes.Value() * column_lanes.Value()));
    const auto run = plan.walk.FindRun(item);
    const auto pixel = plan.Locate(run.place);
    const Readers columns = FindReaders(x_axis, pixel.x, pixel.x + 1, column_lane, column_lanes.Value());
    const Readers rows = FindReaders(y_axis, pixel.y, pixel.y + 1, row_lane, row_lanes.Value());
    const Readers slices = FindReaders(z_axis, run.begin, run.end);
    const Index strip = kTileColumns * columns.step;
    const bool one_strip = columns.end - columns.begin <= strip;
    Real x_weights[kTileColumns];
    Weigh(x_axis, columns, columns.begin, x_weights);
    // The sums for the input slices z and z + 1. The slice before the run belongs to another thread.
    Index z = run.begin - 1;
    Real current = 0;
    Real next = 0;
    const auto finish_before = [&](Index end) {
      ORTOPS_ROLLED
      for (; z < end; ++z) {
        if (z >= run.begin && team.Sum(current))
          image_grad[run.offset + int64_t{z - run.begin} * plan.walk.Slice()] = Narrow<T>(current);
        current = next;
        next = 0;
      }
    };
    ORTOPS_ROLLED
    for (Index slice = slices.begin; slice < slices.end; ++slice) {
      const auto taps = z_axis.template Taps<Real>(slice);
      finish_before(taps.low);
      const T* from = output_grad + plan.SliceOffset(run.volume, slice) + pixel.channel;
      Real sum = 0;
      ORTOPS_ROLLED
      for (Index x = columns.begin; x < columns.end; x += strip) {
        if (!one_strip) Weigh(x_axis, columns, x, x_weights);
        sum += SumStrip(from, columns, x, x_weights, rows);
      }
      current = std::fma(1 - taps.high_weight, sum, current);
      if (taps.high != taps.low) next = std::fma(taps.high_weight, sum, next);
    }
    finish_before(run.end);
  }
};

template <class T>
void RunResizeGradBody(const ResizeGradJob& job, Host& host) {
  const TeamShape team = ChooseTeam(job);
  if constexpr (!std::is_same_v<T, double>) {
    if (FloatResolves(job.axes) && IsNarrow(job, job.in, job.out, 1, team.Size()))
      return ResizeGradBody<T, int32_t>::Run(job, team, host);
  }
  ResizeGradBody<T, int64_t>::Run(job, team, host);
}

}  // namespace

void ResizeGrad(const ResizeGradJob& job, Host& host) {
  VisitFloating(job.type, [&](auto element) { RunResizeGradBody<decltype(element)>(job, host); });
}

}  // namespace ortops::cuda
