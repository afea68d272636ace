// AffineGrid and its gradient. A row of the grid is column × slope + start, with the components interleaved, so the
// first term is computed once for a strip of rows. The gradient sums each strip, and then the strips in order.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/affine_grid/affine_grid.cc"
#include <hwy/foreach_target.h>

#include <utility>

#include "cpp_ops/core/visit.h"
#include "cpp_ops/cpu/kernels-inl.h"
#include "cpp_ops/cpu/parallel.h"
#include "cpp_ops/cpu/simd/row_writer-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {
namespace {

template <class Index>
double Base(const AffineGridShape& shape, int axis, Index index) {
  return static_cast<double>(index) * shape.base[axis].step + shape.base[axis].first;
}

// Each image's rows, cut into strips of at most kGridPiece columns and `rows` rows.
class Strips {
 public:
  struct Strip {
    int64_t n, first_row, end_row, first_column, columns;
  };

  explicit Strips(const AffineGridShape& shape)
      : width_(shape.size[0]),
        height_(shape.size[1] * shape.size[2]),
        rows_(std::min(height_, kTaskElements / std::min(width_, kGridPiece))),
        across_(DivideUp(width_, kGridPiece)),
        per_image_(across_ * DivideUp(height_, rows_)) {}

  int64_t PerImage() const { return per_image_; }
  int64_t Grain() const { return kTaskElements / (rows_ * std::min(width_, kGridPiece)); }
  int64_t FirstPoint(const Strip& strip, int64_t row) const {
    return (strip.n * height_ + row) * width_ + strip.first_column;
  }

  Strip At(int64_t index) const {
    const int64_t row = index % per_image_ / across_ * rows_;
    const int64_t column = index % across_ * kGridPiece;
    return {index / per_image_, row, std::min(height_, row + rows_), column, std::min(kGridPiece, width_ - column)};
  }

 private:
  int64_t width_, height_, rows_, across_, per_image_;
};

// For each element of a strip's first rows: its base along x, and how far along y it lies from the first. Short rows
// are written several at a time. The images of a batch share this.
template <class Real, int kRank>
struct FirstRows {
  void Cover(const AffineGridShape& shape, const Strips::Strip& strip) {
    if (std::exchange(first_column, strip.first_column) == strip.first_column) return;
    const int64_t fitting = std::max<int64_t>(kGridPiece / 2 / strip.columns, 1);
    rows = strip.columns == shape.size[0] ? std::min(shape.size[1], fitting) : 1;
    int64_t at = 0;
    for (int64_t y = 0; y < rows; ++y) {
      // AVX2 converts only 32-bit indices in vectors.
      for (int32_t x = 0, count = static_cast<int32_t>(strip.columns); x < count; ++x, at += kRank) {
        std::fill_n(along + at, kRank, static_cast<Real>(Base(shape, 0, static_cast<double>(first_column) + x)));
        std::fill_n(down + at, kRank, static_cast<Real>(shape.base[1].step * static_cast<double>(y)));
      }
    }
    for (Real* table : {along, down}) std::fill_n(table + at, kRank * kLanes, Real{0});
  }

  HWY_ALIGN Real along[(kGridPiece + kLanes) * kRank];
  HWY_ALIGN Real down[(kGridPiece + kLanes) * kRank];
  int64_t first_column = -1, rows = 0;
};

template <class T, int kRank>
void FillStrip(const AffineGridJob& job, const Strips& strips, const Strips::Strip& strip,
               const FirstRows<RealFor<T>, kRank>& first, RowWriter<T, kGridPiece * kRank>& writer) {
  using Real = RealFor<T>;
  const Tag<Real> d;
  double theta[kRank][kRank + 1];
  for (int k = 0; k < kRank; ++k) {
    ConvertRow(static_cast<const T*>(job.theta) + (strip.n * kRank + k) * (kRank + 1), kRank + 1, theta[k]);
  }
  const int64_t joined = first.rows;
  HWY_ALIGN Real along_row[(kGridPiece + kLanes) * kRank];
  constexpr int kPeriod = kRank == 2 ? 1 : 3;  // vectors after which the components' pattern repeats
  Vec<Real> by_y[kPeriod];
  Vec<Real> by_z[kPeriod];
  Vec<Real> constant[kPeriod];
  for (int v = 0; v < kPeriod; ++v) {
    // Selects, because loading a vector that was just stored lane by lane is slow beside a tiny grid.
    static constexpr Real kComponents[] = {0, 1, 2, 0, 1, 2, 0, 1, 2, 0, 1, 2, 0, 1, 2, 0, 1, 2};
    const auto pattern = [&](int column) ORTOPS_INLINE_LAMBDA {
      const auto of = [&](int k) ORTOPS_INLINE_LAMBDA { return hn::Set(d, static_cast<Real>(theta[k][column])); };
      if constexpr (kRank == 2) return hn::OddEven(of(1), of(0));
      const auto component = hn::LoadU(d, kComponents + v * kLanesOf<Real> % kRank);
      return hn::IfThenElse(hn::Eq(component, hn::Zero(d)), of(0),
                            hn::IfThenElse(hn::Eq(component, hn::Set(d, 1)), of(1), of(kRank - 1)));
    };
    by_y[v] = pattern(1);
    by_z[v] = pattern(2);
    constant[v] = pattern(kRank);
    const Vec<Real> by_x = pattern(0);
    for (int64_t i = v * kLanesOf<Real>; i < joined * strip.columns * kRank; i += kPeriod * kLanesOf<Real>) {
      const Vec<Real> down = hn::Load(d, first.down + i);
      const auto lower = hn::IfThenElseZero(hn::Ne(down, hn::Zero(d)), hn::Mul(by_y[v], down));  // Inf makes no NaN
      hn::Store(hn::MulAdd(by_x, hn::Load(d, first.along + i), lower), d, along_row + i);
    }
  }
  int64_t z = strip.first_row / job.size[1];
  int64_t y = strip.first_row % job.size[1];
  for (int64_t row = strip.first_row; row < strip.end_row;) {
    const int64_t rows = std::min({joined, strip.end_row - row, job.size[1] - y});
    Vec<Real> start[kPeriod];
    for (int v = 0; v < kPeriod; ++v) {
      start[v] = hn::MulAdd(by_y[v], hn::Set(d, static_cast<Real>(Base(job, 1, y))), constant[v]);
      if (kRank == 3) start[v] = hn::MulAdd(by_z[v], hn::Set(d, static_cast<Real>(Base(job, 2, z))), start[v]);
    }
    const auto next_vector = [&](int64_t i) ORTOPS_INLINE_LAMBDA {
      const Vec<Real> current = start[0];
      for (int v = 0; v + 1 < kPeriod; ++v) start[v] = start[v + 1];
      start[kPeriod - 1] = current;
      return hn::Add(hn::Load(d, along_row + i), current);
    };
    const int64_t count = rows * strip.columns * kRank;
    writer.WriteRows(strips.FirstPoint(strip, row) * kRank, 1, count, count,
                     [&](int64_t /*row*/, const auto& write) ORTOPS_INLINE_LAMBDA { write(next_vector); });
    row += rows;
    y += rows;
    if (y == job.size[1]) y = 0, ++z;
  }
}

template <int kRank>
struct ThetaSum {
  double terms[kRank][kRank + 1];
};

// Sums down the strip's columns first, plain and weighted by y and z; what remains is one row.
template <class T, int kRank>
ThetaSum<kRank> SumStrip(const AffineGridGradJob& job, const Strips& strips, const Strips::Strip& strip) {
  using Real = RealFor<T>;
  const Tag<Real> d;
  constexpr int64_t kRowsPerSum = 64;  // keeps the rounding of the narrow sums small
  const int64_t count = strip.columns * kRank;
  ThetaSum<kRank> sum{};
  HWY_ALIGN Real columns[kRank][kGridPiece * kRank];
  for (int64_t first = strip.first_row; first < strip.end_row; first += kRowsPerSum) {
    for (auto& column : columns) std::fill_n(column, DivideUp(count, kLanes) * kLanes, Real{0});
    for (int64_t row = first; row < std::min(strip.end_row, first + kRowsPerSum); ++row) {
      const T* from = static_cast<const T*>(job.grid_grad) + strips.FirstPoint(strip, row) * kRank;
      const double factors[] = {1, Base(job, 1, row % job.size[1]), Base(job, 2, row / job.size[1])};
      for (int64_t i = 0; i < count; i += kLanesOf<Real>) {
        const Vec<Real> grad = LoadWide(from + i, count - i);
        for (int j = 0; j < kRank; ++j) {
          const Vec<Real> factor = hn::Set(d, static_cast<Real>(factors[j]));
          hn::Store(hn::MulAdd(grad, factor, hn::Load(d, columns[j] + i)), d, columns[j] + i);
        }
      }
    }
    for (int64_t x = 0; x < strip.columns; ++x) {
      for (int k = 0; k < kRank; ++k) {
        sum.terms[k][0] += columns[0][x * kRank + k] * Base(job, 0, strip.first_column + x);
        for (int j = 1; j <= kRank; ++j) sum.terms[k][j] += columns[j % kRank][x * kRank + k];
      }
    }
  }
  return sum;
}

template <class T, int kRank>
void Compute(const AffineGridJob& job, Host& host) {
  const Strips strips(job);
  ParallelRanges(host, job.batch * strips.PerImage(), strips.Grain(), [&](int64_t begin, int64_t end) HWY_ATTR {
    RowWriter<T, kGridPiece * kRank> writer(job.grid, job.batch * job.size[0] * job.size[1] * job.size[2] * kRank);
    FirstRows<RealFor<T>, kRank> first;
    for (int64_t index = begin; index < end; ++index) {
      const Strips::Strip strip = strips.At(index);
      first.Cover(job, strip);
      FillStrip<T, kRank>(job, strips, strip, first, writer);
    }
  });
}

template <class T, int kRank>
void Compute(const AffineGridGradJob& job, Host& host) {
  const Strips strips(job);
  const Table<ThetaSum<kRank>> sums(host, job.batch * strips.PerImage());
  ParallelEach(host, job.batch * strips.PerImage(), strips.Grain(),
               [&](int64_t index) { sums[index] = SumStrip<T, kRank>(job, strips, strips.At(index)); });
  T* to = static_cast<T*>(job.theta_grad);
  for (int64_t n = 0; n < job.batch; ++n) {
    for (int k = 0; k < kRank; ++k) {
      for (int j = 0; j <= kRank; ++j) {
        double total = 0;
        for (int64_t i = 0; i < strips.PerImage(); ++i) total += sums[n * strips.PerImage() + i].terms[k][j];
        *to++ = Narrow<T>(total);
      }
    }
  }
}

template <class AnyJob>
void Dispatch(const AnyJob& job, Host& host) {
  VisitRank(job.rank, [&](auto rank) {
    VisitFloating(job.type, [&](auto zero) { Compute<decltype(zero), decltype(rank)::value>(job, host); });
  });
}

}  // namespace

void Run(const AffineGridJob& job, Host& host) { Dispatch(job, host); }
void Run(const AffineGridGradJob& job, Host& host) { Dispatch(job, host); }

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
