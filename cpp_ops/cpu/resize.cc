// ResizeTrilinear, one axis at a time. For a band of rows: mix two slices, stretch along x, then mix two rows.
// Where y does not grow, rows are mixed before they are stretched.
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
  const auto piece = static_cast<int64_t>(std::min(fitting, static_cast<double>(pixels)));
  return job.in.pixel_stride == 1 ? piece / kLanes * kLanes : piece;
}

template <class Real>
struct Tables {
  Tables(const ResizeJob& job, int64_t piece_pixels, Host& host)
      : piece(piece_pixels),
        low(host, job.out.size[0] + kLanes),
        high_weight(host, job.out.size[0] + kLanes),
        rows(host, job.out.size[1]) {
    const int64_t width = job.out.size[0];
    for (int64_t first = 0; first < width; first += piece) {
      const int64_t origin = FindLinearTaps<Real>(job.axes[0], first).low;
      for (int64_t x = first; x < std::min(width, first + piece); ++x) {
        const auto taps = FindLinearTaps<Real>(job.axes[0], x);
        low[x] = static_cast<int32_t>(taps.low - origin);
        high_weight[x] = taps.high_weight;
      }
    }
    std::fill_n(&low[width], kLanes, low[width - 1]);
    std::fill_n(&high_weight[width], kLanes, Real{0});
    for (int64_t y = 0; y < job.out.size[1]; ++y) rows[y] = FindLinearTaps<Real>(job.axes[1], y);
  }

  int64_t piece;
  // For each output column: its low tap, counted from that of its piece's first column, and the other's weight.
  Table<int32_t> low;
  Table<Real> high_weight;
  Table<LinearTaps<Real, int64_t>> rows;
};

template <class T>
class BandResizer {
 public:
  using Real = RealFor<T>;

  BandResizer(const ResizeJob& job, const Tables<Real>& tables)
      : writer_(job.output, job.batch * job.out.batch_stride),
        job_(job),
        tables_(tables),
        depth_(job.in.pixel_stride) {}

  void Resize(int64_t volume, int64_t z, int64_t first_y, int64_t end_y) {
    const auto slices = FindLinearTaps<Real>(job_.axes[2], z);
    slice_gap_ = RowStart(job_.in, 0, slices.high - slices.low, 0);
    slice_weight_ = slices.high_weight;
    for (int64_t first_x = 0; first_x < job_.out.size[0]; first_x += tables_.piece) {
      const int64_t first_input = SelectPiece(first_x);
      slice_ = static_cast<const T*>(job_.image) + RowStart(job_.in, volume, slices.low, 0) + first_input * depth_;
      output_ = RowStart(job_.out, volume, z, 0) + first_x * depth_;
      const int64_t capacity = std::min(kBandElements / std::max(mixed_stride_, stretched_stride_), kBandRows);
      for (int64_t y = first_y; y < end_y;) {
        y = job_.axes[1].step < 1 ? GrowBand(y, end_y, capacity) : ShrinkBand(y, std::min(end_y, y + capacity));
      }
    }
  }

 private:
  using V = Vec<Real>;
  static constexpr Tag<Real> kTag{};
  static constexpr int64_t kStep = kLanesOf<Real>;
  static constexpr int64_t kBandElements = 2 * (kRowElements + 2 * kLanes);
  static constexpr int64_t kBandRows = 16;

  static HWY_INLINE V Mix(V low, V high, V high_weight) {
    return hn::MulAdd(high, high_weight, hn::Mul(low, hn::Sub(hn::Set(kTag, 1), high_weight)));
  }

  struct Band {
    const Real* rows;
    int64_t stride;
  };

  // Returns the piece's first input pixel.
  int64_t SelectPiece(int64_t first_x) {
    first_x_ = first_x;
    pixels_ = std::min(tables_.piece, job_.out.size[0] - first_x);
    const int64_t first_input = FindLinearTaps<Real>(job_.axes[0], first_x).low;
    input_elements_ = (FindLinearTaps<Real>(job_.axes[0], first_x + pixels_ - 1).high + 1 - first_input) * depth_;
    // Room for a repeat of the last pixel, and for a channels-last pixel's last vector.
    mixed_stride_ = DivideUp(input_elements_ + depth_, kStep) * kStep;
    stretched_stride_ = DivideUp(pixels_ * depth_ + (depth_ > 1 ? kStep : 0), kStep) * kStep;
    return first_input;
  }

  // Writes the output rows from `y` on that `capacity` input rows can serve, and returns the next.
  int64_t GrowBand(int64_t y, int64_t end_y, int64_t capacity) {
    const int64_t first = tables_.rows[y].low;
    const int64_t count = std::min(capacity, tables_.rows[end_y - 1].high + 1 - first);
    for (int64_t row = 0; row < count; ++row) MixSlices<false>(first + row, 0, mixed_ + row * mixed_stride_);
    const Band band = Stretch(count);
    for (; y < end_y && tables_.rows[y].high < first + count; ++y) {
      const auto rows = tables_.rows[y];
      const Real* low = band.rows + (rows.low - first) * band.stride;
      const Real* high = low + band.stride;
      const V weight = hn::Set(kTag, rows.high_weight);
      if (HWY_UNLIKELY(rows.low == rows.high)) {
        CopyRow(low, y);
      } else {
        WriteRow(y, [&](int64_t i) ORTOPS_INLINE_LAMBDA {
          return Mix(hn::Load(kTag, low + i), hn::Load(kTag, high + i), weight);
        });
      }
    }
    return y;
  }

  int64_t ShrinkBand(int64_t first_y, int64_t end_y) {
    for (int64_t y = first_y; y < end_y; ++y) {
      const auto rows = tables_.rows[y];
      Real* to = mixed_ + (y - first_y) * mixed_stride_;
      MixSlices<false>(rows.low, 0, to);
      if (rows.high != rows.low) MixSlices<true>(rows.high, rows.high_weight, to);
    }
    const Band band = Stretch(end_y - first_y);
    for (int64_t y = first_y; y < end_y; ++y) CopyRow(band.rows + (y - first_y) * band.stride, y);
    return end_y;
  }

  template <class Make>
  HWY_INLINE void WriteRow(int64_t y, const Make& make) {
    writer_.Write(output_ + y * job_.out.size[0] * depth_, pixels_ * depth_, make);
  }

  HWY_INLINE void CopyRow(const Real* row, int64_t y) {
    WriteRow(y, [&](int64_t i) ORTOPS_INLINE_LAMBDA { return hn::Load(kTag, row + i); });
  }

  // Mixes row `y` of the two slices, and if kInto, mixes that into `to`. Taking both rows in one loop would
  // read memory out of order, which defeats the hardware's prefetching.
  template <bool kInto>
  HWY_INLINE void MixSlices(int64_t y, Real row_weight, Real* HWY_RESTRICT to) const {
    const T* low = slice_ + y * job_.in.size[0] * depth_;
    const T* high = low + slice_gap_;
    const int64_t count = input_elements_;
    const V slice_weight = hn::Set(kTag, slice_weight_);
    const auto mix = [&](bool two_slices, bool near_end) ORTOPS_INLINE_LAMBDA {
      for (int64_t i = 0; i < count; i += kStep) {
        const auto load = [&](const T* row) ORTOPS_INLINE_LAMBDA {
          Prefetch(row + i, 16 * kCacheLine);
          return near_end ? LoadWide(row + i, count - i) : LoadWide(row + i);
        };
        const V value = two_slices ? Mix(load(low), load(high), slice_weight) : load(low);
        hn::Store(kInto ? Mix(hn::Load(kTag, to + i), value, hn::Set(kTag, row_weight)) : value, kTag, to + i);
      }
    };
    const T* end = static_cast<const T*>(job_.image) + job_.batch * job_.in.batch_stride;
    if (HWY_UNLIKELY(end - high < count + kStep)) return mix(low != high, true);
    low != high ? mix(true, false) : mix(false, false);
  }

  HWY_NOINLINE Band Stretch(int64_t rows) {
    if (job_.axes[0].copied) return {mixed_, mixed_stride_};
    // The last pixel is its own high tap.
    for (Real* end = mixed_ + input_elements_; end < mixed_ + rows * mixed_stride_; end += mixed_stride_) {
      depth_ == 1 ? static_cast<void>(*end = end[-1]) : static_cast<void>(std::copy_n(end - depth_, depth_, end));
    }
    depth_ == 1 ? StretchPlanar(rows) : StretchPixels(rows);
    return {stretched_, stretched_stride_};
  }

  // Goes down the band, so that a vector's taps and weights stay in registers.
  HWY_INLINE void StretchPlanar(int64_t rows) {
    const int64_t from_stride = mixed_stride_;
    const int64_t to_stride = stretched_stride_;
    for (int64_t x = 0; x < pixels_; x += kStep) {
      int32_t low[kStep];
      std::copy_n(&tables_.low[first_x_ + x], kStep, low);
      const V weight = hn::LoadU(kTag, &tables_.high_weight[first_x_ + x]);
      const Real* from = mixed_;
      Real* to = stretched_ + x;
      if constexpr (std::is_same_v<Real, float>) {
        if (low[kStep - 1] - low[0] < kStep) {  // the low taps lie within one vector, as they do when x grows
          const Tag<int32_t> ints;
          const auto lanes = hn::IndicesFromVec(kTag, hn::Sub(hn::LoadU(ints, low), hn::Set(ints, low[0])));
          for (int64_t row = 0; row < rows; ++row, from += from_stride, to += to_stride) {
            const V left = hn::TableLookupLanes(hn::LoadU(kTag, from + low[0]), lanes);
            const V right = hn::TableLookupLanes(hn::LoadU(kTag, from + low[0] + 1), lanes);
            hn::Store(Mix(left, right, weight), kTag, to);
          }
          continue;
        }
      }
      for (int64_t row = 0; row < rows; ++row, from += from_stride, to += to_stride) {
        V pair[2];
        GatherRuns<2>(from, low, pair);
        hn::Store(Mix(pair[0], pair[1], weight), kTag, to);
      }
    }
  }

  HWY_INLINE void StretchPixels(int64_t rows) {
    const int64_t depth = depth_;
    for (int64_t row = 0; row < rows; ++row) {
      Real* HWY_RESTRICT to = stretched_ + row * stretched_stride_;
      for (int64_t x = first_x_; x < first_x_ + pixels_; ++x, to += depth) {
        const Real* left = mixed_ + row * mixed_stride_ + tables_.low[x] * depth;
        const V weight = hn::Set(kTag, tables_.high_weight[x]);
        for (int64_t c = 0; c < depth; c += kStep) {
          hn::StoreU(Mix(hn::LoadU(kTag, left + c), hn::LoadU(kTag, left + depth + c), weight), kTag, to + c);
        }
      }
    }
  }

  RowWriter<T, kRowElements> writer_;
  HWY_ALIGN Real mixed_[kBandElements + 2 * kLanes];
  HWY_ALIGN Real stretched_[kBandElements];
  const ResizeJob& job_;
  const Tables<Real>& tables_;
  int64_t depth_;  // elements per pixel
  // The current slice and piece. Gaps, strides and `output_` count elements.
  const T* slice_ = nullptr;
  Real slice_weight_ = 0;
  int64_t slice_gap_ = 0, output_ = 0, first_x_ = 0, pixels_ = 0, input_elements_ = 0;
  int64_t mixed_stride_ = 0, stretched_stride_ = 0;
};

template <class T>
void Resize(const ResizeJob& job, int64_t piece_pixels, Host& host) {
  const Tables<RealFor<T>> tables(job, piece_pixels, host);
  ParallelRows(host, job, job.out, [&](int64_t begin, int64_t end) HWY_ATTR {
    BandResizer<T> resizer(job, tables);
    ForEachSlicePart(job.out, begin, end, [&](auto... part) { resizer.Resize(part...); });
  });
}

void Copy(const ResizeJob& job, Host& host) {
  const auto bytes = static_cast<int64_t>(job.batch * job.in.batch_stride * SizeOf(job.type));
  ParallelRanges(host, bytes, 128 * kTaskElements, [&](int64_t begin, int64_t end) {
    std::memcpy(static_cast<char*>(job.output) + begin, static_cast<const char*>(job.image) + begin, end - begin);
  });
}

}  // namespace

void Run(const ResizeJob& job, Host& host) {
  if (job.axes[0].copied && job.axes[1].copied && job.axes[2].copied) return Copy(job, host);
  const int64_t piece_pixels = PiecePixels(job);
  if (piece_pixels == 0 || !HasShortAxes(job.out)) return RunPointwise(job, host);
  VisitInterpolated(job.type, [&](auto zero) { Resize<decltype(zero)>(job, piece_pixels, host); });
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
