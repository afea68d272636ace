// ResizeArgMax and ResizeSoftmaxSum. One tile of the output is resized plane by plane along the axis that is reduced,
// and each vector goes to an epilogue that updates the tile's running results.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/resize/reducing.cc"
#include <hwy/foreach_target.h>

#include <hwy/contrib/math/math-inl.h>

#include <cmath>
#include <limits>
#include <utility>

#include "cpp_ops/cpu/engine/tuning.h"
#include "cpp_ops/cpu/kernels-inl.h"
#include "cpp_ops/cpu/resize/stored_parts.h"
#include "cpp_ops/cpu/resize/stretch-inl.h"
#include "cpp_ops/cpu/resize/volume_rows.h"
#include "cpp_ops/cpu/scalar/scalar.h"
#include "cpp_ops/cpu/simd/exp-inl.h"
#include "cpp_ops/cpu/simd/planes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kTilePoints = kReducedRows * kReducedColumns;
constexpr int64_t kLongestLine = int64_t{1} << 24;  // indices are held in floats

// A job's factors as multipliers alone, since a division would take longer than all the rest.
template <class Real>
class Multipliers {
 public:
  Multipliers(const ReducingResize& job, Host& host) : values_(host, 2 * job.factor_rows) {
    for (int64_t i = 0; i < 2 * job.factor_rows; ++i) {
      const Real factor = ReadFloating<Real>(job.factors, job.type, i);
      if (factor != 1) values_[count_++] = i % 2 == 0 ? factor : 1 / factor;
      faithful_ = faithful_ && (i % 2 == 0 || std::isnormal(1 / factor));
    }
  }

  // Whether each divisor has a reciprocal.
  bool AreFaithful() const { return faithful_; }

  // Calls visit(a function that scales a vector). A loop over the usual few would slow the loops around it.
  template <class Visitor>
  HWY_INLINE void Visit(const Visitor& visit) const {
    using V = Vec<Real>;
    const Tag<Real> d;
    if (count_ == 0) return visit([](V value) ORTOPS_INLINE_LAMBDA { return value; });
    if (count_ == 1)
      return visit([d, only = values_[0]](V value) ORTOPS_INLINE_LAMBDA { return hn::Mul(value, hn::Set(d, only)); });
    visit(ForAny());
  }

  HWY_INLINE auto ForAny() const {
    return [values = values_.Data(), count = count_](Vec<Real> value) ORTOPS_INLINE_LAMBDA {
      HWY_UNROLL(1)
      for (int64_t i = 0; i < count; ++i) value = hn::Mul(value, hn::Set(Tag<Real>(), values[i]));
      return value;
    };
  }

 private:
  Table<Real> values_;
  int64_t count_ = 0;
  bool faithful_ = true;
};

// Whether whole input rows are worth stretching. If not, the engine resizes parts of the scores.
bool StretchesRows(const ReducingResize& job) {
  // On a longer axis, float32 moves the taps by whole pixels, and out of the buffer.
  const bool is_exact = job.axes[0].in < 2'000'000;
  static_assert(kWidestStretchedStep * kReducedColumns <= kRowElements - 4);
  const int64_t growth = job.channels_last ? kTurnedHeadGrowth : 1;
  return is_exact && HasShortAxes(job.out) && job.axes[0].step <= kWidestStretchedStep &&
         job.out.pixels / growth > job.in.pixels && job.out.size[0] >= kNarrowestStretchedRow;
}

int64_t TilesPerSlice(const ReducingResize& job) {
  return DivideUp(job.out.size[1], kReducedRows) * DivideUp(job.out.size[0], kReducedColumns);
}

// A tile of one row, whose values are resized already.
template <class Real>
class StoredTile {
 public:
  StoredTile(const StoredPoints& points, int64_t length) : points_(points), length_(length) {}

  int64_t Extent() const { return DivideUp(points_.count, kLanes) * kLanes; }

  template <class EpilogueFor>
  HWY_INLINE void ForEachPlane(const EpilogueFor& epilogue_for) const {
    const StoredPoints points = points_;
    const auto* plane = static_cast<const Real*>(points.values);
    HWY_ALIGN Real turned[kLanes][kStoredPoints];
    for (int64_t index = 0, end_turned = 0; index < length_; ++index) {
      if constexpr (std::is_same_v<Real, float>) {
        if (index == end_turned && points.stride == 1 && length_ - index >= kFewestTurnedScores)
          end_turned += Turn(index, turned);
      }
      const auto epilogue = epilogue_for(index);
      for (int64_t at = 0; at < points.count; at += kLanesOf<Real>) {
        Vec<Real> value;
        if (index < end_turned) {
          value = hn::Load(Tag<Real>(), turned[index % kLanes] + at);
        } else if (const int32_t* offsets = points.offsets + at;
                   at + kLanesOf<Real> <= points.count &&
                   offsets[kLanesOf<Real> - 1] - *offsets == kLanesOf<Real> - 1) {
          value = hn::LoadU(Tag<Real>(), plane + index * points.stride + *offsets);
        } else {
          GatherRuns<1>(plane + index * points.stride, offsets, &value);
        }
        epilogue(at, value);
      }
    }
  }

  template <class Write>
  HWY_INLINE void ForEachRow(const Write& write) const {
    write(0, points_.first, points_.count);
  }

 private:
  // Makes planes of the next values of channels-last points, and returns their number.
  HWY_NOINLINE int64_t Turn(int64_t first, float (&planes)[kLanes][kStoredPoints]) const {
    const int64_t count = std::min(kLanes, length_ - first);
    const float* values = static_cast<const float*>(points_.values) + first;
    for (int64_t at = 0; at < points_.count; at += kLanes) {
      Vec<float> turned[kLanes];
      const int32_t* offsets = points_.offsets + at;
      TransposeRows([&](int64_t i) ORTOPS_INLINE_LAMBDA { return LoadWide(values + offsets[i], count); }, turned);
      HWY_UNROLL(16)
      for (int64_t k = 0; k < kLanes; ++k) hn::Store(turned[k], Tag<float>(), planes[k] + at);
    }
    return count;
  }

  const StoredPoints& points_;
  int64_t length_;
};

// A tile of one slice of the output. Its buffers have kReducedColumns elements in a row.
template <class Real>
class ResizedTile {
 public:
  ResizedTile(const ReducingResize& job, const Stretcher<Real>& stretcher, int64_t index)
      : job_(job), stretcher_(stretcher), slice_(index / TilesPerSlice(job)) {
    PlanRows(index % TilesPerSlice(job));
  }

  int64_t Extent() const { return (rows_ - 1) * kReducedColumns + DivideUp(columns_, kLanes) * kLanes; }

  // For each index along the reduced axis, calls epilogue_for(index), and its result with (position, vector).
  template <class EpilogueFor>
  HWY_INLINE void ForEachPlane(const EpilogueFor& epilogue_for) {
    const int64_t depth = job_.out.size[2];
    if (!job_.over_depth) {
      const auto slices = FindLinearTaps<Real>(job_.axes[2], slice_ % depth);
      for (int64_t c = 0; c < job_.channels; ++c) Resize(slice_ / depth * job_.channels + c, slices, epilogue_for(c));
      return;
    }
    int64_t held[2] = {-1, -1};
    for (int64_t z = 0; z < depth; ++z) {
      const auto slices = FindLinearTaps<Real>(job_.axes[2], z);
      for (const int64_t slice : {slices.low, slices.high}) {
        if (std::exchange(held[slice % 2], slice) != slice) Keep(slice);
      }
      const auto epilogue = epilogue_for(z);
      for (int64_t at = 0; at < rows_ * kReducedColumns; at += kReducedColumns) {
        MixRow(planes_[slices.low % 2] + at, planes_[slices.high % 2] + at, slices.high_weight, at, epilogue);
      }
    }
  }

  // Calls write(position, the output's element, count) for each row.
  template <class Write>
  HWY_INLINE void ForEachRow(const Write& write) const {
    for (int64_t row = 0; row < rows_; ++row) {
      write(row * kReducedColumns, (slice_ * job_.out.size[1] + y_ + row) * job_.out.size[0] + x_, columns_);
    }
  }

 private:
  using Taps = LinearTaps<Real, int64_t>;
  static constexpr Tag<Real> kTag{};

  void PlanRows(int64_t index) {
    const int64_t across = DivideUp(job_.out.size[0], kReducedColumns);
    x_ = index % across * kReducedColumns;
    y_ = index / across * kReducedRows;
    columns_ = std::min(kReducedColumns, job_.out.size[0] - x_);
    rows_ = std::min(kReducedRows, job_.out.size[1] - y_);
    for (int64_t row = 0; row < rows_; ++row) row_taps_[row] = FindLinearTaps<Real>(job_.axes[1], y_ + row);
    input_x_ = FindLinearTaps<Real>(job_.axes[0], x_).low;
    input_columns_ = FindLinearTaps<Real>(job_.axes[0], x_ + columns_ - 1).high + 1 - input_x_;
  }

  template <class Epilogue>
  HWY_INLINE void MixRow(const Real* low, const Real* high, Real high_weight, int64_t at,
                         const Epilogue& epilogue) const {
    const int64_t columns = columns_;
    const Vec<Real> weight = hn::Set(kTag, high_weight);
    for (int64_t x = 0; x < columns; x += kLanesOf<Real>) {
      const Vec<Real> first = hn::Load(kTag, low + x);
      epilogue(at + x, low == high ? first : Mix(first, hn::Load(kTag, high + x), weight));
    }
  }

  template <class Epilogue>
  HWY_INLINE void Resize(int64_t volume, const Taps& slices, const Epilogue& epilogue) {
    int64_t held[2] = {-1, -1};
    for (int64_t row = 0; row < rows_; ++row) {
      const Taps& taps = row_taps_[row];
      for (const int64_t y : {taps.low, taps.high}) {
        if (std::exchange(held[y % 2], y) != y) Stretch(volume, slices, y);
      }
      MixRow(stretched_[taps.low % 2], stretched_[taps.high % 2], taps.high_weight, row * kReducedColumns, epilogue);
    }
  }

  HWY_NOINLINE void Keep(int64_t slice) {
    Real* plane = planes_[slice % 2];
    Resize(slice_, {slice, slice, 0},
           [plane](int64_t at, Vec<Real> value) ORTOPS_INLINE_LAMBDA { hn::Store(value, kTag, plane + at); });
  }

  HWY_NOINLINE void Stretch(int64_t volume, const Taps& slices, int64_t y) {
    // A tile takes a short piece of each row, and then the same of the next plane.
    const int64_t start = RowStart(job_.in, volume, slices.low, y) + input_x_;
    const int64_t next = job_.over_depth ? job_.in.size[0] * job_.in.size[1] : job_.in.pixels;
    const auto size = static_cast<int64_t>(SizeOf(job_.type));
    for (const int64_t at : {start, start + input_columns_}) Prefetch(job_.image, (at + next) * size);
    const bool has_room = start + input_columns_ + kSpareVectors * kLanes <= InputElements(job_);
    if (size == sizeof(Real) && slices.high == slices.low && has_room && !job_.axes[0].copied)
      return stretcher_.Stretch(static_cast<const Real*>(job_.image) + start, x_, columns_, stretched_[y % 2]);
    const auto read = [&](int64_t z, Real* to) HWY_ATTR {
      ReadRow(job_.image, job_.type, RowStart(job_.in, volume, z, y) + input_x_, input_columns_, to);
    };
    read(slices.low, input_[0]);
    if (slices.high != slices.low) {
      read(slices.high, input_[1]);
      const Vec<Real> weight = hn::Set(kTag, slices.high_weight);
      for (int64_t x = 0; x < input_columns_; x += kLanesOf<Real>) {
        hn::Store(Mix(hn::Load(kTag, input_[0] + x), hn::Load(kTag, input_[1] + x), weight), kTag, input_[0] + x);
      }
    }
    if (job_.axes[0].copied) return ConvertRow(input_[0], columns_, stretched_[y % 2]);
    stretcher_.Stretch(input_[0], x_, columns_, stretched_[y % 2]);
  }

  HWY_ALIGN Real input_[2][kRowElements + kSpareVectors * kLanes];
  HWY_ALIGN Real stretched_[2][kReducedColumns];  // even and odd input rows
  HWY_ALIGN Real planes_[2][kTilePoints];         // even and odd input slices
  Taps row_taps_[kReducedRows];
  const ReducingResize& job_;
  const Stretcher<Real>& stretcher_;
  int64_t slice_, x_ = 0, y_ = 0, columns_ = 0, rows_ = 1, input_x_ = 0, input_columns_ = 0;
};

// With kSpreads, a NaN stays the largest value wherever it comes.
template <bool kLast, bool kSpreads, class Real, class Tile, class Scale>
HWY_NOINLINE void FindLargest(Tile& tile, const Scale scale, Real* HWY_RESTRICT largest, Real* HWY_RESTRICT chosen) {
  const Tag<Real> d;
  tile.ForEachPlane([=](int64_t index) ORTOPS_INLINE_LAMBDA {
    return [=](int64_t at, Vec<Real> value) ORTOPS_INLINE_LAMBDA {
      Vec<Real> winner = hn::Set(d, static_cast<Real>(index));
      value = scale(value);
      if (index > 0) {
        const Vec<Real> before = hn::Load(d, largest + at);
        auto wins = kLast ? hn::Ge(value, before) : hn::Gt(value, before);
        if constexpr (kSpreads) wins = hn::Or(wins, hn::IsNaN(value));
        value = hn::IfThenElse(wins, value, before);
        winner = hn::IfThenElse(wins, winner, hn::Load(d, chosen + at));
      }
      hn::Store(value, d, largest + at);
      hn::Store(winner, d, chosen + at);
    };
  });
}

template <class Real, class Tile, class Scale>
void Reduce(const ResizeArgMaxJob& job, Tile& tile, const Scale scale) {
  const Tag<Real> d;
  HWY_ALIGN Real largest[kTilePoints];
  HWY_ALIGN Real chosen[kTilePoints];
  constexpr decltype(&FindLargest<false, false, Real, Tile, Scale>) kFinders[2][2] = {
      {FindLargest<false, false>, FindLargest<false, true>}, {FindLargest<true, false>, FindLargest<true, true>}};
  kFinders[job.select_last][job.behind_softmax](tile, scale, largest, chosen);
  tile.ForEachRow([&](int64_t at, int64_t first, int64_t count) HWY_ATTR {
    for (int64_t x = at; job.behind_softmax && x < at + count; x += kLanesOf<Real>) {
      hn::Store(hn::IfThenElseZero(hn::IsFinite(hn::Load(d, largest + x)), hn::Load(d, chosen + x)), d, chosen + x);
    }
    int64_t* to = static_cast<int64_t*>(job.output) + first;
    for (int64_t x = 0; x < count; ++x) to[x] = static_cast<int32_t>(chosen[at + x]);
  });
}

// The exponential of a score less the largest. Denormal shares add nothing to a total of at least 1, and are slow.
template <class V>
HWY_INLINE V ShareOf(V below) {
  const hn::DFromV<V> d;
  constexpr bool kIsFloat = std::is_same_v<hn::TFromV<V>, float>;
  const auto is_tiny = hn::Lt(below, hn::Set(d, kIsFloat ? -80 : -700));
  const V bounded = hn::IfThenZeroElse(is_tiny, below);
  if constexpr (kIsFloat) {
    return hn::IfThenZeroElse(is_tiny, ExpOfBounded(bounded));
  } else {
    const auto is_nan = hn::IsNaN(below);
    return hn::IfThenElse(is_nan, below, hn::IfThenZeroElse(is_tiny, hn::Exp(d, hn::IfThenZeroElse(is_nan, bounded))));
  }
}

// Resizing twice costs less than rescaling the sums at each new maximum.
template <class Real, class Tile, class Scale>
HWY_NOINLINE void Reduce(const ResizeSoftmaxSumJob& job, Tile& tile, const Scale scale) {
  const Tag<Real> d;
  HWY_ALIGN Real largest[kTilePoints];
  HWY_ALIGN Real total[kTilePoints];
  HWY_ALIGN Real weighted[kTilePoints];
  for (Real* sums : {total, weighted}) std::fill_n(sums, tile.Extent(), Real{0});
  std::fill_n(largest, tile.Extent(), -std::numeric_limits<Real>::infinity());
  tile.ForEachPlane([&](int64_t /*index*/) ORTOPS_INLINE_LAMBDA {
    return [&](int64_t at, Vec<Real> value)
               ORTOPS_INLINE_LAMBDA { hn::Store(hn::Max(scale(value), hn::Load(d, largest + at)), d, largest + at); };
  });
  tile.ForEachPlane([&](int64_t index) ORTOPS_INLINE_LAMBDA {
    return [&, weight = ReadFloating<Real>(job.weights, job.type, index)](int64_t at, Vec<Real> value)
               ORTOPS_INLINE_LAMBDA {
                 const Vec<Real> share = ShareOf(hn::Sub(scale(value), hn::Load(d, largest + at)));
                 hn::Store(hn::Add(share, hn::Load(d, total + at)), d, total + at);
                 hn::Store(hn::MulAdd(share, hn::Set(d, weight), hn::Load(d, weighted + at)), d, weighted + at);
               };
  });
  tile.ForEachRow([&](int64_t at, int64_t first, int64_t count) HWY_ATTR {
    for (int64_t x = at; x < at + count; ++x) weighted[x] /= total[x];
    WriteRow(weighted + at, count, job.output, job.type, first);
  });
}

// The same for channels-last points with many scores, where a lane is a score.
template <class Real, class Scale>
HWY_NOINLINE void SumByPoint(const ResizeSoftmaxSumJob& job, const StoredPoints& points, const Real* weights,
                             const Scale scale) {
  const Tag<Real> d;
  // The last vector overlaps the one before.
  const int64_t last = job.channels - kLanesOf<Real>;
  const auto is_repeated = hn::FirstN(d, DivideUp(last, kLanesOf<Real>) * kLanesOf<Real> - last);
  const auto scores = [&](int64_t i, int64_t c) ORTOPS_INLINE_LAMBDA {
    return scale(hn::LoadU(d, static_cast<const Real*>(points.values) + points.offsets[i] + c));
  };
  Real results[kStoredPoints];  // at first the largest scores, so that no point waits for its own
  for (int64_t i = 0; i < points.count; ++i) {
    Vec<Real> largest = scores(i, last);
    for (int64_t c = 0; c < last; c += kLanesOf<Real>) largest = hn::Max(largest, scores(i, c));
    results[i] = hn::ReduceMax(d, largest);
  }
  for (int64_t i = 0; i < points.count; ++i) {
    const Vec<Real> largest = hn::Set(d, results[i]);
    Vec<Real> total = hn::IfThenZeroElse(is_repeated, ShareOf(hn::Sub(scores(i, last), largest)));
    Vec<Real> weighted = hn::Mul(total, hn::LoadU(d, weights + last));
    for (int64_t c = 0; c < last; c += kLanesOf<Real>) {
      const Vec<Real> share = ShareOf(hn::Sub(scores(i, c), largest));
      total = hn::Add(total, share);
      weighted = hn::MulAdd(share, hn::LoadU(d, weights + c), weighted);
    }
    results[i] = hn::ReduceSum(d, weighted) / hn::ReduceSum(d, total);
  }
  WriteRow(results, points.count, job.output, job.type, points.first);
}

template <class Real>
bool FitsTiles(const ResizeArgMaxJob& /*job*/, int64_t /*length*/) {
  return true;
}

// The weighted sum is divided last, and must not overflow before.
template <class Real>
bool FitsTiles(const ResizeSoftmaxSumJob& job, int64_t length) {
  Real sum = 0;
  for (int64_t i = 0; i < length; ++i) sum += std::fabs(ReadFloating<Real>(job.weights, job.type, i));
  return std::isfinite(sum);
}

template <class Real, class AnyJob>
void ReduceTiles(AnyJob job, Host& host) {
  const int64_t length = job.over_depth ? job.out.size[2] : job.channels;
  const Multipliers<Real> multipliers(job, host);
  if (length > kLongestLine || !multipliers.AreFaithful() || !FitsTiles<Real>(job, length)) return RunScalar(job, host);
  if constexpr (std::is_same_v<AnyJob, ResizeSoftmaxSumJob>) {
    if (job.channels_last && length >= kFewestScoresByPoint) {
      const Table<Real> weights(host, length);
      ReadRow(job.weights, job.type, 0, length, weights.Data());
      return ForEachStoredPoints(job, Run, host, [&](const StoredPoints& points) HWY_ATTR {
        multipliers.Visit([&](auto scale) ORTOPS_INLINE_LAMBDA { SumByPoint(job, points, weights.Data(), scale); });
      });
    }
  }
  if (!StretchesRows(job)) {
    return ForEachStoredPoints(job, Run, host, [&](const StoredPoints& points) HWY_ATTR {
      StoredTile<Real> tile(points, length);
      Reduce<Real>(job, tile, multipliers.ForAny());
    });
  }
  if (job.channels_last) PutChannelsFirst(job, Run, host);
  const Stretcher<Real> stretcher(job, host);
  const int64_t points = DivideUp(job.out.size[0] * job.out.size[1], TilesPerSlice(job)) + kLanes;
  const int64_t tiles = job.batch * job.channels * job.out.size[2] / length * TilesPerSlice(job);
  ParallelEach(host, tiles, kTaskElements / points / length, [&](int64_t index) HWY_ATTR {
    ResizedTile<Real> tile(job, stretcher, index);
    multipliers.Visit([&](auto scale) ORTOPS_INLINE_LAMBDA { Reduce<Real>(job, tile, scale); });
  });
}

template <class AnyJob>
void RunReduction(const AnyJob& job, Host& host) {
  job.type == DataType::kFloat64 ? ReduceTiles<double>(job, host) : ReduceTiles<float>(job, host);
}

}  // namespace

void Run(const ResizeArgMaxJob& job, Host& host) { RunReduction(job, host); }
void Run(const ResizeSoftmaxSumJob& job, Host& host) { RunReduction(job, host); }

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
