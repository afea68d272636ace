// RoiAlign. A thread averages one bin for a few channels, which share its taps. Neighbouring threads take neighbouring
// bins, so a warp reads within one region and its stores are contiguous.
#include <cmath>
#include <type_traits>

#include "cpp_ops/core/regions.h"
#include "cuda_ops/divisor.h"
#include "cuda_ops/kernels.h"
#include "cuda_ops/memory.h"

namespace ortops::cuda {
namespace {

template <class T, class IndexType>
class RoiAlignBody {
 public:
  using Index = IndexType;
  static constexpr int kResidentBlocks = kIsNarrow<Index> ? 3 : 0;

  static void Run(const RoiAlignJob& job, Host& host) {
    const RoiAlignBody body(job);
    Launch(body, job.regions * body.groups_.Value() * job.out.pixels, 1, host);
  }

  ORTOPS_DEVICE void operator()(Index item, Index /*group*/) const {
    Index region = item;
    const Index bin_x = bins_x_.Peel(region);
    const Index bin_y = bins_y_.Peel(region);
    const Index first_channel = groups_.Peel(region) * kChannels;
    const auto edge = [&](int k) { return Widen(Load(rois_ + (int64_t{4} * region + k))); };
    const RegionAxis<Real> columns(edge(0), edge(2), width_, bins_x_.Value(), sampling_);
    const RegionAxis<Real> rows(edge(1), edge(3), height_, bins_y_.Value(), sampling_);
    // A kernel cannot refuse an index outside the batch. It gives zeros, as ONNX Runtime's does.
    const int64_t n = Load(batch_indices_ + region);
    const bool has_image = n >= 0 && n < batch_;
    const T* planes[kChannels];  // past the last channel, that one stands in
    ORTOPS_UNROLL
    for (int c = 0; c < kChannels; ++c) {
      const Index channel = first_channel + c < channels_ ? first_channel + c : channels_ - 1;
      planes[c] = image_ + ((has_image ? n : 0) * channels_ + channel) * height_ * width_;
    }

    Real sums[kChannels] = {};
    const int32_t first_x = columns.First(bin_x);
    const int32_t end_x = columns.End(bin_x);
    const int32_t end_y = has_image ? rows.End(bin_y) : 0;
    // Sums by row round less, but one running sum overflows only where ONNX Runtime's does.
    const auto sum_bin = [&](bool by_row) {
      ORTOPS_ROLLED
      for (int32_t j = rows.First(bin_y); j < end_y; ++j) {
        const Taps y = rows.Taps(bin_y, j);
        if (y.low < 0) continue;
        Real runs[kChannels];
        ORTOPS_UNROLL
        for (int c = 0; c < kChannels; ++c) runs[c] = by_row ? 0 : sums[c];
        ORTOPS_ROLLED
        for (int32_t i = first_x; i < end_x; ++i) {
          const Taps x = columns.Taps(bin_x, i);
          if (x.low >= 0) AddSample(planes, x, y, runs);
        }
        ORTOPS_UNROLL
        for (int c = 0; c < kChannels; ++c) sums[c] = by_row ? sums[c] + runs[c] : runs[c];
      }
    };
    ORTOPS_ROLLED
    for (bool by_row = true;; by_row = false) {
      sum_bin(by_row);
      if (!by_row || std::isfinite(sums[0] + sums[1] + sums[2] + sums[3])) break;
      ORTOPS_UNROLL
      for (Real& sum : sums) sum = 0;
    }

    const Real count = std::fmax(static_cast<Real>(rows.Samples()) * static_cast<Real>(columns.Samples()), Real{1});
    ORTOPS_UNROLL
    for (int c = 0; c < kChannels; ++c) {
      if (first_channel + c >= channels_) break;
      const Index plane = region * channels_ + first_channel + c;
      output_[(plane * bins_y_.Value() + bin_y) * bins_x_.Value() + bin_x] = Narrow<T>(sums[c] / count);
    }
  }

 private:
  using Real = RealFor<T>;
  using Taps = LinearTaps<Real, int64_t>;
  static constexpr int kChannels = 4;

  explicit RoiAlignBody(const RoiAlignJob& job)
      : image_(static_cast<const T*>(job.image)),
        rois_(static_cast<const T*>(job.rois)),
        batch_indices_(job.batch_indices),
        output_(static_cast<T*>(job.output)),
        sampling_(job.sampling),
        batch_(static_cast<Index>(job.batch)),
        width_(static_cast<Index>(job.in.size[0])),
        height_(static_cast<Index>(job.in.size[1])),
        channels_(static_cast<Index>(job.channels)),
        bins_x_(job.out.size[0]),
        bins_y_(job.out.size[1]),
        groups_(DivideUp<int64_t>(job.channels, kChannels)) {}

  static ORTOPS_DEVICE Real Blend(const Taps& taps, Real low, Real high) {
    return taps.low == taps.high ? low : std::fma(taps.high_weight, high, (1 - taps.high_weight) * low);
  }

  ORTOPS_DEVICE void AddSample(const T* const (&planes)[kChannels], const Taps& x, const Taps& y,
                               Real (&sums)[kChannels]) const {
    Real corners[kChannels][4];
    ORTOPS_UNROLL
    for (int i = 0; i < 4; ++i) {
      const Index at = static_cast<Index>(i < 2 ? y.low : y.high) * width_ + static_cast<Index>(i % 2 ? x.high : x.low);
      ORTOPS_UNROLL
      for (int c = 0; c < kChannels; ++c) corners[c][i] = Widen(Load(Advance(planes[c], at)));
    }
    ORTOPS_UNROLL
    for (int c = 0; c < kChannels; ++c)
      sums[c] += Blend(y, Blend(x, corners[c][0], corners[c][1]), Blend(x, corners[c][2], corners[c][3]));
  }

  const T* image_;
  const T* rois_;
  const int64_t* batch_indices_;
  T* output_;
  RegionSampling sampling_;
  Index batch_, width_, height_, channels_;
  Divisor<Index> bins_x_, bins_y_, groups_;
};

}  // namespace

void RoiAlign(const RoiAlignJob& job, Host& host) {
  VisitFloating(job.type, [&](auto element) {
    using T = decltype(element);
    if constexpr (!std::is_same_v<T, double>) {
      if (FitNarrow(job.batch, job.in.pixels, job.regions * job.out.batch_stride))
        return RoiAlignBody<T, int32_t>::Run(job, host);
    }
    RoiAlignBody<T, int64_t>::Run(job, host);
  });
}

}  // namespace ortops::cuda
