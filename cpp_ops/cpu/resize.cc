// ResizeTrilinear, one axis at a time: mix two slices' rows, stretch along x, then mix two such rows.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/resize.cc"
#include <hwy/foreach_target.h>

#include "cpp_ops/cpu/gather-inl.h"
#include "cpp_ops/cpu/kernels-inl.h"
#include "cpp_ops/cpu/pointwise.h"
#include "cpp_ops/cpu/row_writer-inl.h"
#include "cpp_ops/cpu/volume_rows.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kRowElements = 4096;  // longer rows are done in pieces

// How many output pixels make a piece whose input fits a row buffer too, or 0 if that is not worthwhile.
int64_t PiecePixels(const ResizeJob& job) {
  const int64_t pixels = kRowElements / job.in.pixel_stride;
  const double step = job.axes[0].step;
  constexpr double kSparseStep = 64;  // past it, most of an input row is never tapped
  if (pixels < 4 || step > kSparseStep) return 0;
  const double fitting = step > 0 ? static_cast<double>(pixels - 4) / step + 1 : static_cast<double>(pixels);
  return static_cast<int64_t>(std::min(fitting, static_cast<double>(pixels)));
}

// For each output column: its low tap, counted from that of its piece's first column, and the other's weight.
template <class Real>
struct Columns {
  Columns(const LinearAxis& axis, int64_t piece_pixels, Host& host)
      : piece(piece_pixels), low(host, axis.out + kLanes), high_weight(host, axis.out + kLanes) {
    for (int64_t first = 0; first < axis.out; first += piece) {
      const int64_t origin = FindLinearTaps<Real>(axis, first).low;
      for (int64_t x = first; x < std::min(axis.out, first + piece); ++x) {
        const auto taps = FindLinearTaps<Real>(axis, x);
        low[x] = static_cast<int32_t>(taps.low - origin);
        high_weight[x] = taps.high_weight;
      }
    }
    std::fill_n(&low[axis.out], kLanes, 0);
    std::fill_n(&high_weight[axis.out], kLanes, Real{0});
  }

  int64_t piece;
  Table<int32_t> low;
  Table<Real> high_weight;
};

template <class T>
class RowResizer {
 public:
  using Real = RealFor<T>;

  RowResizer(const ResizeJob& job, const Columns<Real>& columns)
      : writer_(job.output, job.batch * job.out.batch_stride),
        job_(job),
        columns_(columns),
        depth_(job.in.pixel_stride) {}

  void Resize(int64_t volume, int64_t z, int64_t first_y, int64_t end_y) {
    volume_ = volume;
    slices_ = FindLinearTaps<Real>(job_.axes[2], z);
    for (first_x_ = 0; first_x_ < job_.out.size[0]; first_x_ += columns_.piece) {
      pixels_ = std::min(columns_.piece, job_.out.size[0] - first_x_);
      first_input_ = FindLinearTaps<Real>(job_.axes[0], first_x_).low;
      input_elements_ = (FindLinearTaps<Real>(job_.axes[0], first_x_ + pixels_ - 1).high + 1 - first_input_) * depth_;
      held_[0] = held_[1] = -1;
      for (int64_t y = first_y; y < end_y; ++y) WriteRow(RowStart(job_.out, volume, z, y) + first_x_ * depth_, y);
    }
  }

 private:
  using V = Vec<Real>;
  static constexpr Tag<Real> kTag{};
  static constexpr int64_t kStep = kLanesOf<Real>;

  static HWY_INLINE V Mix(V low, V high, V high_weight) {
    return hn::MulAdd(high, high_weight, hn::Mul(low, hn::Sub(hn::Set(kTag, 1), high_weight)));
  }

  HWY_INLINE void WriteRow(int64_t first_element, int64_t y) {
    const auto rows = FindLinearTaps<Real>(job_.axes[1], y);
    const Real* low = Stretched(rows.low);
    if (rows.high == rows.low) {
      writer_.Write(first_element, pixels_ * depth_,
                    [&](int64_t i) ORTOPS_INLINE_LAMBDA { return hn::Load(kTag, low + i); });
      return;
    }
    const Real* high = Stretched(rows.high);
    const V weight = hn::Set(kTag, rows.high_weight);
    writer_.Write(first_element, pixels_ * depth_, [&](int64_t i) ORTOPS_INLINE_LAMBDA {
      return Mix(hn::Load(kTag, low + i), hn::Load(kTag, high + i), weight);
    });
  }

  // Input row y, mixed along z and stretched along x. Neighbouring rows never share a slot.
  HWY_INLINE const Real* Stretched(int64_t y) {
    Real* row = stretched_[y % 2];
    if (held_[y % 2] != y) MakeRow(y, row);
    held_[y % 2] = y;
    return row;
  }

  HWY_NOINLINE void MakeRow(int64_t y, Real* row) {
    if (job_.axes[0].copied) return MixSlices(y, row);
    MixSlices(y, mixed_);
    // The last pixel is its own high tap.
    for (int64_t c = 0; c < depth_; ++c) mixed_[input_elements_ + c] = mixed_[input_elements_ - depth_ + c];
    depth_ == 1 ? StretchPlanar(row) : StretchPixels(row);
  }

  HWY_INLINE void MixSlices(int64_t y, Real* HWY_RESTRICT to) const {
    const T* image = static_cast<const T*>(job_.image) + first_input_ * depth_;
    const T* low = image + RowStart(job_.in, volume_, slices_.low, y);
    const T* high = image + RowStart(job_.in, volume_, slices_.high, y);
    const V weight = hn::Set(kTag, slices_.high_weight);
    const int64_t count = input_elements_;
    for (int64_t i = 0; i < count; i += kStep) {
      const V value = LoadWide(low + i, count - i);
      hn::Store(low == high ? value : Mix(value, LoadWide(high + i, count - i), weight), kTag, to + i);
    }
  }

  HWY_INLINE void StretchPlanar(Real* HWY_RESTRICT to) const {
    const int32_t* low = &columns_.low[first_x_];
    const Real* weight = &columns_.high_weight[first_x_];
    const int64_t count = pixels_;
    int64_t x = 0;
    if constexpr (std::is_same_v<Real, float>) {
      // When enlarging, a vector's taps lie within one vector of the input.
      const Tag<int32_t> ints;
      for (; job_.axes[0].step < 1 && x + kStep <= count; x += kStep) {
        const auto lanes = hn::IndicesFromVec(kTag, hn::Sub(hn::LoadU(ints, low + x), hn::Set(ints, low[x])));
        const V left = hn::TableLookupLanes(hn::LoadU(kTag, mixed_ + low[x]), lanes);
        const V right = hn::TableLookupLanes(hn::LoadU(kTag, mixed_ + low[x] + 1), lanes);
        hn::Store(Mix(left, right, hn::LoadU(kTag, weight + x)), kTag, to + x);
      }
    }
    for (; x < count; x += kStep) {
      V pair[2];
      GatherRuns<2>(mixed_, low + x, pair);
      hn::Store(Mix(pair[0], pair[1], hn::LoadU(kTag, weight + x)), kTag, to + x);
    }
  }

  HWY_INLINE void StretchPixels(Real* HWY_RESTRICT to) const {
    for (int64_t x = first_x_; x < first_x_ + pixels_; ++x, to += depth_) {
      const Real* left = mixed_ + columns_.low[x] * depth_;
      const V weight = hn::Set(kTag, columns_.high_weight[x]);
      for (int64_t c = 0; c < depth_; c += kStep) {
        hn::StoreU(Mix(hn::LoadU(kTag, left + c), hn::LoadU(kTag, left + depth_ + c), weight), kTag, to + c);
      }
    }
  }

  RowWriter<T, kRowElements> writer_;
  HWY_ALIGN Real mixed_[kRowElements + 2 * kLanes];
  HWY_ALIGN Real stretched_[2][kRowElements + 4 * kLanes];
  const ResizeJob& job_;
  const Columns<Real>& columns_;
  int64_t depth_;  // elements per pixel
  int64_t volume_ = 0, first_x_ = 0, pixels_ = 0, first_input_ = 0, input_elements_ = 0;
  int64_t held_[2] = {};
  LinearTaps<Real, int64_t> slices_{};
};

template <class T>
void Resize(const ResizeJob& job, int64_t piece_pixels, Host& host) {
  const Columns<RealFor<T>> columns(job.axes[0], piece_pixels, host);
  ParallelRows(host, job, job.out, [&](int64_t begin, int64_t end) HWY_ATTR {
    RowResizer<T> resizer(job, columns);
    ForEachSlicePart(job.out, begin, end, [&](auto... part) { resizer.Resize(part...); });
  });
}

}  // namespace

void Run(const ResizeJob& job, Host& host) {
  const int64_t piece_pixels = PiecePixels(job);
  if (piece_pixels == 0) return RunPointwise(job, host);
  VisitInterpolated(job.type, [&](auto zero) { Resize<decltype(zero)>(job, piece_pixels, host); });
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
