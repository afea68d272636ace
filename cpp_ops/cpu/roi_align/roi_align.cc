// RoiAlign. A lane is a channel, and a task keeps to one vector of channels, so that their planes stay in the cache
// from region to region. With many regions, those planes are packed first, a band of rows at a time, and a tap is one
// load.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/roi_align/roi_align.cc"
#include <hwy/foreach_target.h>

#include <utility>

#include "cpp_ops/core/error.h"
#include "cpp_ops/core/regions.h"
#include "cpp_ops/cpu/kernels-inl.h"
#include "cpp_ops/cpu/parallel.h"
#include "cpp_ops/cpu/resize/stretch-inl.h"
#include "cpp_ops/cpu/simd/planes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {
namespace {

template <class Real>
HWY_INLINE Real Edge(const RoiAlignJob& job, int64_t region, int index) {
  return ReadFloating<Real>(job.rois, job.type, 4 * region + index);
}

// Remembers an axis's taps, if they are few.
template <class Real>
class KeptAxis : public RegionAxis<Real> {
 public:
  KeptAxis(const RoiAlignJob& job, int64_t region, int axis)
      : RegionAxis<Real>(Edge<Real>(job, region, axis), Edge<Real>(job, region, axis + 2), job.in.size[axis],
                         job.out.size[axis], job.sampling),
        kept_(this->Samples() <= kRegionTaps / job.out.size[axis]) {
    for (int64_t bin = 0; kept_ && bin < job.out.size[axis]; ++bin) {
      for (int32_t i = 0; i < this->Samples(); ++i) taps_[bin * this->Samples() + i] = this->Taps(bin, i);
    }
  }

  // Calls visit(taps) for the samples of a bin that count.
  template <class Visitor>
  HWY_INLINE void ForEachSample(int64_t bin, const Visitor& visit) const {
    for (int32_t i = this->First(bin), end = this->End(bin); i < end; ++i) {
      const auto taps = HWY_LIKELY(kept_) ? taps_[bin * this->Samples() + i] : this->Taps(bin, i);
      if (taps.low >= 0) visit(taps);
    }
  }

 private:
  bool kept_;
  LinearTaps<Real, int64_t> taps_[kRegionTaps];
};

// read(pixel, run) gives one or two neighbouring pixels of the region's image. Sums by row round less, but one running
// sum overflows only where ONNX Runtime's does.
template <bool kByRow, class Real, class Read>
HWY_INLINE Vec<Real> SumBin(const KeptAxis<Real>& rows, int64_t bin_y, const KeptAxis<Real>& columns, int64_t bin_x,
                            int64_t width, const Read& read) {
  using V = Vec<Real>;
  const Tag<Real> d;
  V sum = hn::Zero(d);
  rows.ForEachSample(bin_y, [&](const auto& y) ORTOPS_INLINE_LAMBDA {
    V run = kByRow ? hn::Zero(d) : sum;
    columns.ForEachSample(bin_x, [&](const auto& x) ORTOPS_INLINE_LAMBDA {
      const auto along_x = [&](int64_t row) ORTOPS_INLINE_LAMBDA {
        if (V one[1]; HWY_UNLIKELY(x.low == x.high)) return read(row * width + x.low, one), one[0];
        V pair[2];
        read(row * width + x.low, pair);
        return Mix(pair[0], pair[1], hn::Set(d, x.high_weight));
      };
      const V upper = along_x(y.low);
      run = hn::Add(run, y.low == y.high ? upper : Mix(upper, along_x(y.high), hn::Set(d, y.high_weight)));
    });
    sum = kByRow ? hn::Add(sum, run) : run;
  });
  return sum;
}

// Some rows of a region's bins, in some channels.
struct Piece {
  int64_t region, first_row, end_row, first_channel, channels;
};

template <class T, class Read>
HWY_NOINLINE void Pool(const RoiAlignJob& job, const Piece& piece, const Read read) {
  using Real = RealFor<T>;
  using V = Vec<Real>;
  const Tag<Real> d;
  const KeptAxis<Real> columns(job, piece.region, 0);
  const KeptAxis<Real> rows(job, piece.region, 1);
  T* output =
      static_cast<T*>(job.output) + job.out.At(piece.region, piece.first_channel, piece.first_row * job.out.size[0]);
  const int64_t channels = piece.channels;
  const int64_t width = job.in.size[0];
  const int64_t bins = job.out.pixels;
  const V count = hn::Set(d, std::max<Real>(static_cast<Real>(rows.Samples()) * columns.Samples(), 1));
  T means[kRegionBins][kLanesOf<Real>];
  int64_t held = 0;
  const auto write = [&]() ORTOPS_INLINE_LAMBDA {
    if constexpr (std::is_same_v<T, float>) {
      PixelsToPlanes<kLanes>(means[0], held, channels, bins, output);
    } else {
      for (int64_t c = 0; c < channels; ++c) {
        for (int64_t i = 0; i < held; ++i) output[c * bins + i] = means[i][c];
      }
    }
    output += std::exchange(held, 0);
  };
  for (int64_t bin_y = piece.first_row; bin_y < piece.end_row; ++bin_y) {
    for (int64_t bin_x = 0; bin_x < job.out.size[0]; ++bin_x) {
      V sum = SumBin<true>(rows, bin_y, columns, bin_x, width, read);
      if (const auto finite = hn::IsFinite(sum); HWY_UNLIKELY(!hn::AllTrue(d, finite))) {
        sum = hn::IfThenElse(finite, sum, SumBin<false>(rows, bin_y, columns, bin_x, width, read));
      }
      StoreNarrow(hn::Div(sum, count), means[held]);
      if (++held == kRegionBins) write();
    }
  }
  write();
}

template <class T>
HWY_INLINE void PoolGathered(const RoiAlignJob& job, const Piece& piece) {
  constexpr int64_t kStep = kLanesOf<RealFor<T>>;
  const T* image = static_cast<const T*>(job.image) + job.in.At(job.batch_indices[piece.region], piece.first_channel);
  // A gather's offsets are int32, and it costs the same however few lanes hold a channel.
  if (job.in.pixels > INT32_MAX / kStep || piece.channels <= 2) {
    for (int64_t c = 0; c < piece.channels; c += 2) {
      const int64_t count = std::min<int64_t>(piece.channels - c, 2);
      const T* even = image + c * job.in.pixels;
      const T* odd = even + (count - 1) * job.in.pixels;
      Pool<T>(job, {piece.region, piece.first_row, piece.end_row, piece.first_channel + c, count},
              [even, odd](int64_t pixel, auto& run) ORTOPS_INLINE_LAMBDA {
                const Tag<RealFor<T>> d;
                for (auto& value : run) {
                  value = hn::OddEven(hn::Set(d, Widen(odd[pixel])), hn::Set(d, Widen(even[pixel])));
                  ++pixel;
                }
              });
    }
    return;
  }
  int32_t planes[kStep];
  for (int64_t c = 0; c < kStep; ++c) planes[c] = static_cast<int32_t>(std::min(c, piece.channels - 1) * job.in.pixels);
  Pool<T>(job, piece, [&planes, image](int64_t pixel, auto& run) ORTOPS_INLINE_LAMBDA {
    GatherRuns<std::extent_v<std::remove_reference_t<decltype(run)>>>(image + pixel, planes, run);
  });
}

// The regions that make a task.
int64_t Grain(const RoiAlignJob& job) {
  const auto regions = static_cast<double>(job.regions);
  return static_cast<int64_t>(kTaskSamples * regions /
                              std::max(CountSamples(job), regions * static_cast<double>(job.out.pixels)));
}

template <class T>
void AlignGathered(const RoiAlignJob& job, Host& host) {
  constexpr int64_t kStep = kLanesOf<RealFor<T>>;
  ParallelEach(host, DivideUp(job.channels, kStep) * job.regions, Grain(job), [&](int64_t item) HWY_ATTR {
    const int64_t first = item / job.regions * kStep;
    PoolGathered<T>(job, {item % job.regions, 0, job.out.size[1], first, std::min(kStep, job.channels - first)});
  });
}

// Rows of the images, numbered through the whole batch.
struct Band {
  int64_t first_row, end_row, first_channel, channels;
  float* pack;
};

template <class T>
void FillBand(const RoiAlignJob& job, const Band& band, Host& host) {
  const int64_t first = band.first_row * job.in.size[0];
  const int64_t count = (band.end_row - band.first_row) * job.in.size[0];
  ParallelRanges(host, count, kSampleTaskElements / kLanes, [&](int64_t begin, int64_t end) HWY_ATTR {
    while (begin < end) {
      const int64_t pixel = (first + begin) % job.in.pixels;
      const int64_t length = std::min(end - begin, job.in.pixels - pixel);
      const int64_t from = job.in.At((first + begin) / job.in.pixels, band.first_channel, pixel);
      PlanesToPixels<kLanes>(static_cast<const T*>(job.image) + from, band.channels, job.in.pixels, length,
                             band.pack + begin * kLanes);
      begin += length;
    }
  });
}

// Takes the rows of bins that start in the band. Those that end beyond it are gathered.
template <class T>
void PoolInBand(const RoiAlignJob& job, const Band& band, int64_t region) {
  const int64_t top = band.first_row - job.batch_indices[region] * job.in.size[1];
  const int64_t bottom = top + band.end_row - band.first_row;
  if (bottom <= 0 || top >= job.in.size[1]) return;
  const RegionAxis<float> rows(Edge<float>(job, region, 1), Edge<float>(job, region, 3), job.in.size[1],
                               job.out.size[1], job.sampling);
  const int64_t count = job.out.size[1];
  const int64_t ends[] = {rows.FirstPixel(0), rows.FirstPixel(count - 1)};
  if (std::max(ends[0], ends[1]) < top || std::min(ends[0], ends[1]) >= bottom) return;
  enum Place : uint8_t { kElsewhere, kWithin, kAcross };
  const auto place_of = [&](int64_t bin) {
    if (top <= 0 && bottom >= job.in.size[1]) return kWithin;
    if (const int64_t first = rows.FirstPixel(bin); first < top || first >= bottom) return kElsewhere;
    return rows.LastPixel(bin) < bottom ? kWithin : kAcross;
  };
  const auto read = [pack = band.pack, skipped = top * job.in.size[0]](int64_t pixel, auto& run) ORTOPS_INLINE_LAMBDA {
    for (Vec<float>& value : run) value = hn::LoadU(Tag<float>(), pack + (pixel++ - skipped) * kLanes);
  };
  for (Piece piece{region, 0, 0, band.first_channel, band.channels}; piece.end_row < count;) {
    piece.first_row = piece.end_row++;
    const Place place = place_of(piece.first_row);
    while (piece.end_row < count && place_of(piece.end_row) == place) ++piece.end_row;
    if (place == kWithin) Pool<T>(job, piece, read);
    if (place == kAcross) PoolGathered<T>(job, piece);
  }
}

template <class T>
void AlignPacked(const RoiAlignJob& job, Host& host) {
  const int64_t rows = job.batch * job.in.size[1];
  const int64_t bands = DivideUp(rows, RowsPerBand(job, kLanes));
  const int64_t height = DivideUp(rows, bands);
  auto* pack = ScratchArray<float>(host, height * job.in.size[0] * kLanes);
  const int64_t grain = Grain(job) * bands;
  for (int64_t c = 0; c < job.channels; c += kLanes) {
    for (int64_t row = 0; row < rows; row += height) {
      const Band band{row, std::min(row + height, rows), c, std::min(kLanes, job.channels - c), pack};
      FillBand<T>(job, band, host);
      ParallelEach(host, job.regions, grain, [&](int64_t region) HWY_ATTR { PoolInBand<T>(job, band, region); });
    }
  }
}

}  // namespace

void RunWith(Strategy strategy, const RoiAlignJob& job, Host& host) {
  for (int64_t i = 0; i < job.regions; ++i) {
    Require(job.batch_indices[i] >= 0 && job.batch_indices[i] < job.batch, "batch_indices holds ", job.batch_indices[i],
            ", but X has batch size ", job.batch, " and every index must lie inside it");
  }
  VisitFloating(job.type, [&](auto zero) {
    if constexpr (sizeof(zero) <= 4) {
      if (strategy == Strategy::kPacked) return AlignPacked<decltype(zero)>(job, host);
    }
    AlignGathered<decltype(zero)>(job, host);
  });
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
