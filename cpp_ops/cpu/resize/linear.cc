// Linear resizes, a band of rows at a time. Stretching along x costs most, so it is done on the fewest rows: y and z
// are mixed before it where they shrink, and after it where they grow.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/resize/linear.cc"
#include <hwy/foreach_target.h>

#include <utility>

#include "cpp_ops/cpu/kernels-inl.h"
#include "cpp_ops/cpu/resize/bands.h"
#include "cpp_ops/cpu/resize/stretch-inl.h"
#include "cpp_ops/cpu/scalar/scalar.h"
#include "cpp_ops/cpu/simd/row_writer-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {
namespace {

template <class Real>
using Taps = LinearTaps<Real, int64_t>;

template <class T>
class BandResizer {
 public:
  using Real = RealFor<T>;

  BandResizer(const ResizeJob& job, const Stretcher<Real>& stretcher, const Taps<Real>* rows, int64_t stride)
      : writer_(job.output, job.batch * job.out.batch_stride),
        job_(job),
        stretcher_(stretcher),
        rows_(rows),
        stride_(stride) {}

  void Resize(const Band& band) {
    const auto slices = FindLinearTaps<Real>(job_.axes[2], band.z);
    if (!Grows(job_.axes[2])) {
      Prepare(band, slices, slots_[0]);
      return Write<false>(band, slots_[0], nullptr, 0);
    }
    if (std::exchange(stack_, band.stack) != band.stack) held_[0] = held_[1] = -1;
    for (const int64_t slice : {slices.low, slices.high}) {
      if (std::exchange(held_[slice % 2], slice) != slice) Prepare(band, {slice, slice, 0}, slots_[slice % 2]);
    }
    if (slices.low == slices.high) return Write<false>(band, slots_[slices.low % 2], nullptr, 0);
    Write<true>(band, slots_[slices.low % 2], slots_[slices.high % 2], slices.high_weight);
  }

 private:
  using V = Vec<Real>;
  static constexpr Tag<Real> kTag{};
  static constexpr int64_t kStep = kLanesOf<Real>;
  static constexpr int64_t kSize = sizeof(T);

  // Input rows, or pieces of them, in one slice or in two that are mixed.
  struct Input {
    const T* first;
    int64_t slice_gap;
    Real slice_weight;
  };

  // Input that is prefetched while bands are written, so many lines with each row.
  struct Upcoming {
    intptr_t address, end;
    int64_t lines;
  };

  // Fills a slot with stretched rows: the input rows that the band taps if y grows, or else its own.
  HWY_NOINLINE void Prepare(const Band& band, const Taps<Real>& slices, Real* slot) {
    const int64_t depth = job_.in.pixel_stride;
    const int64_t pitch = job_.in.size[0] * depth;
    const int64_t first_x = FindLinearTaps<Real>(job_.axes[0], band.first_x).low;
    const int64_t last_x = FindLinearTaps<Real>(job_.axes[0], band.first_x + band.pixels - 1).high;
    const int64_t count = (last_x + 1 - first_x) * depth;
    const Input input{
        static_cast<const T*>(job_.image) + RowStart(job_.in, band.volume, slices.low, 0) + first_x * depth,
        RowStart(job_.in, 0, slices.high - slices.low, 0), slices.high_weight};
    const bool mixes_rows = !job_.axes[1].copied && !Grows(job_.axes[1]);
    const Taps<Real>* taps = rows_ + band.first_y;
    const int64_t rows = mixes_rows ? band.end_y - band.first_y : rows_[band.end_y - 1].high + 1 - taps->low;
    const bool stretches = !job_.axes[0].copied;
    const Rows<Real> read = stretches ? Rows<Real>{unstretched_, count} : Rows<Real>{slot, stride_};
    // Rows that are stretched together share the work on the tables, but should stay in the first-level cache.
    const int64_t chunk =
        stretches ? std::min(kRowElements / count, std::max(kRowElements / 2 / stride_, kFewestStretchedRows)) : rows;
    for (int64_t first = 0; first < rows; first += chunk) {
      const int64_t end = std::min(rows, first + chunk);
      if (!mixes_rows && count == pitch && read.stride == pitch) {
        Read<false>(input, (taps->low + first) * pitch, (end - first) * pitch, 0, read.first);
      } else {
        for (int64_t row = first; row < end; ++row) {
          const int64_t y = mixes_rows ? taps[row].low : taps->low + row;
          Read<false>(input, y * pitch, count, 0, read[row - first]);
          if (!mixes_rows || taps[row].high == y) continue;
          Read<true>(input, (y + 1) * pitch, count, taps[row].high_weight, read[row - first]);
        }
      }
      if (stretches)
        stretcher_.Stretch(read, end - first, band.first_x, band.pixels, {slot + first * stride_, stride_});
    }
    if (Grows(job_.axes[2]) && !mixes_rows && count == pitch && InputBytes(job_) > kCachedBytes) {
      const intptr_t next_slice = AddressOf(input.first + taps->low * pitch) + RowStart(job_.in, 0, 1, 0) * kSize;
      const double bytes_per_band = job_.axes[2].step * static_cast<double>(rows * pitch * kSize);
      upcoming_ = {next_slice, next_slice + rows * pitch * kSize,
                   static_cast<int64_t>(bytes_per_band) / kCacheLine / (band.end_y - band.first_y) + 1};
    }
  }

  // Puts whole vectors in `to`, or if kInto mixes them into it. Taking two rows in one loop would read memory out of
  // order, which defeats the hardware's prefetching.
  template <bool kInto>
  HWY_INLINE void Read(const Input& input, int64_t first, int64_t count, Real row_weight, Real* HWY_RESTRICT to) const {
    const T* low = input.first + first;
    const T* high = low + input.slice_gap;
    const V slice_weight = hn::Set(kTag, input.slice_weight);
    const auto read = [&](bool two_slices, bool near_end) ORTOPS_INLINE_LAMBDA {
      for (int64_t i = 0; i < count; i += kStep) {
        const auto load = [&](const T* row) ORTOPS_INLINE_LAMBDA {
          Prefetch(row + i, kStreamLeadBytes);
          return near_end ? LoadWide(row + i, count - i) : LoadWide(row + i);
        };
        const V value = two_slices ? Mix(load(low), load(high), slice_weight) : load(low);
        hn::StoreU(kInto ? Mix(hn::LoadU(kTag, to + i), value, hn::Set(kTag, row_weight)) : value, kTag, to + i);
      }
    };
    const T* end = static_cast<const T*>(job_.image) + job_.batch * job_.in.batch_stride;
    if (HWY_UNLIKELY(end - high < count + kStep)) return read(low != high, true);
    low != high ? read(true, false) : read(false, false);
  }

  template <bool kTwoSlices>
  HWY_NOINLINE void Write(const Band& band, const Real* near, const Real* far, Real far_weight) {
    const int64_t count = band.pixels * job_.in.pixel_stride;
    const int64_t pitch = job_.out.size[0] * job_.in.pixel_stride;
    const int64_t stride = stride_;
    const int64_t rows = band.end_y - band.first_y;
    const int64_t first = RowStart(job_.out, band.volume, band.z, band.first_y) + band.first_x * job_.in.pixel_stride;
    const V weight = hn::Set(kTag, far_weight);
    const auto mix_slices = [&](int64_t i) ORTOPS_INLINE_LAMBDA {
      return kTwoSlices ? Mix(hn::Load(kTag, near + i), hn::Load(kTag, far + i), weight) : hn::Load(kTag, near + i);
    };
    const Taps<Real>* taps = Grows(job_.axes[1]) ? rows_ + band.first_y : nullptr;
    const int64_t top = rows_[band.first_y].low;
    Upcoming upcoming = upcoming_;
    writer_.WriteRows(first, rows, count, pitch, [&](int64_t row, const auto& write) ORTOPS_INLINE_LAMBDA {
      for (int64_t line = 0; upcoming.address < upcoming.end && line < upcoming.lines; ++line) {
        PrefetchFar(std::exchange(upcoming.address, upcoming.address + kCacheLine));
      }
      const int64_t low = (taps != nullptr ? taps[row].low - top : row) * stride;
      if (taps == nullptr || taps[row].low == taps[row].high) {
        return write([&](int64_t i) ORTOPS_INLINE_LAMBDA { return mix_slices(low + i); });
      }
      const V down = hn::Set(kTag, taps[row].high_weight);
      const V up = hn::Sub(hn::Set(kTag, 1), down);
      const V near_weight = hn::Sub(hn::Set(kTag, 1), weight);
      const V weights[] = {kTwoSlices ? hn::Mul(up, near_weight) : up, kTwoSlices ? hn::Mul(down, near_weight) : down,
                           hn::Mul(up, weight), hn::Mul(down, weight)};
      write([&](int64_t i) ORTOPS_INLINE_LAMBDA {
        V sum = hn::Mul(hn::Load(kTag, near + low + i), weights[0]);
        sum = hn::MulAdd(hn::Load(kTag, near + low + stride + i), weights[1], sum);
        if constexpr (!kTwoSlices) return sum;
        sum = hn::MulAdd(hn::Load(kTag, far + low + i), weights[2], sum);
        return hn::MulAdd(hn::Load(kTag, far + low + stride + i), weights[3], sum);
      });
    });
    upcoming_ = upcoming;
  }

  RowWriter<T, kRowElements> writer_;
  HWY_ALIGN Real unstretched_[kRowElements + kSpareVectors * kLanes];
  HWY_ALIGN Real slots_[2][kBandElements];  // for even and odd input slices
  const ResizeJob& job_;
  const Stretcher<Real>& stretcher_;
  const Taps<Real>* rows_;
  int64_t stride_;                           // of the slots' rows
  int64_t stack_ = -1, held_[2] = {-1, -1};  // what the slots hold, where z grows
  Upcoming upcoming_{0, 0, 0};
};

template <class T>
void Resize(const ResizeJob& job, Host& host) {
  using Real = RealFor<T>;
  const Stretcher<Real> stretcher(job, host);
  const Table<Taps<Real>> rows(host, job.out.size[1]);
  for (int64_t y = 0; y < job.out.size[1]; ++y) rows[y] = FindLinearTaps<Real>(job.axes[1], y);
  const Bands bands(job, kLanes);
  ParallelRanges(host, bands.Count(), bands.Grain(), [&](int64_t begin, int64_t end) HWY_ATTR {
    BandResizer<T> resizer(job, stretcher, rows.Data(), bands.Stride());
    for (int64_t index = begin; index < end; ++index) resizer.Resize(bands.At(index));
  });
}

void Copy(const ResizeJob& job, Host& host) {
  ParallelRanges(host, InputBytes(job), kCopyTaskBytes, [&](int64_t begin, int64_t end) {
    std::memcpy(static_cast<char*>(job.output) + begin, static_cast<const char*>(job.image) + begin, end - begin);
  });
}

}  // namespace

void RunWith(Strategy strategy, const ResizeJob& job, Host& host) {
  if (strategy == Strategy::kPacked) return RunPacked(job, host);
  if (job.axes[0].copied && job.axes[1].copied && job.axes[2].copied) return Copy(job, host);
  if (Bands::PiecePixels(job, kLanes) == 0) {
    return job.in.pixel_stride >= kLanes ? RunWidePixels(job, host) : RunScalar(job, host);
  }
  VisitInterpolated(job.type, [&](auto zero) { Resize<decltype(zero)>(job, host); });
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
