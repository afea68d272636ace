// Where RoiAlign samples along one axis of a region, in ONNX Runtime's order of operations.
#pragma once

#include <cmath>
#include <cstdint>

#include "cpp_ops/core/resize_axis.h"

namespace ortops {

inline constexpr int64_t kMostSamplingRatio = 1024;

template <class Real>
class RegionAxis {
 public:
  // `begin` and `end` are the region's edges as `rois` holds them.
  ORTOPS_PORTABLE RegionAxis(Real begin, Real end, int64_t length, int64_t bins, const RegionSampling& sampling)
      : length_(length) {
    const Real shift = sampling.half_pixel ? Real{0.5} : Real{0};
    start_ = begin * sampling.scale - shift;
    Real extent = (end * sampling.scale - shift) - start_;
    if (!sampling.half_pixel && extent < 1) extent = 1;
    bin_ = extent / static_cast<Real>(bins);
    const Real wanted = sampling.ratio > 0 ? static_cast<Real>(sampling.ratio) : std::ceil(bin_);
    samples_ = wanted > 0 && wanted <= Real{0x1p24} ? static_cast<int32_t>(wanted) : 0;
  }

  ORTOPS_PORTABLE int32_t Samples() const { return samples_; }  // in each bin

  // The samples of a bin that are before First or from End on lie outside, so a huge region takes no longer than
  // the image.
  ORTOPS_PORTABLE int32_t First(int64_t bin) const { return samples_ > kMostSamplingRatio ? CountBelow(bin, -1) : 0; }
  ORTOPS_PORTABLE int32_t End(int64_t bin) const {
    return samples_ > kMostSamplingRatio ? CountBelow(bin, 2 * static_cast<Real>(length_)) : samples_;
  }

  // `low` is -1 for a sample that counts as 0.
  ORTOPS_PORTABLE LinearTaps<Real, int64_t> Taps(int64_t bin, int32_t sample) const {
    const Real position = Position(bin, sample);
    if (!(position >= -1 && position <= static_cast<Real>(length_))) return {-1, -1, 0};
    const Real inside = position > 0 ? position : 0;
    const auto low = static_cast<int64_t>(inside);
    if (low >= length_ - 1) return {length_ - 1, length_ - 1, 0};
    return {low, low + 1, inside - static_cast<Real>(low)};
  }

  // The first and the last pixel that a bin's samples can read. From bin to bin, each only rises or only falls.
  ORTOPS_PORTABLE int64_t FirstPixel(int64_t bin) const { return PixelAt(Position(bin, bin_ < 0 ? LastSample() : 0)); }
  ORTOPS_PORTABLE int64_t LastPixel(int64_t bin) const {
    const int64_t low = PixelAt(Position(bin, bin_ < 0 ? 0 : LastSample()));
    return low < length_ - 1 ? low + 1 : low;
  }

 private:
  ORTOPS_PORTABLE int32_t LastSample() const { return samples_ > 0 ? samples_ - 1 : 0; }

  ORTOPS_PORTABLE int64_t PixelAt(Real position) const {
    if (!(position > 0)) return 0;
    const int64_t low = position <= static_cast<Real>(length_) ? static_cast<int64_t>(position) : length_;
    return low < length_ ? low : length_ - 1;
  }

  ORTOPS_PORTABLE Real Position(int64_t bin, int32_t sample) const {
    return start_ + static_cast<Real>(bin) * bin_ +
           (static_cast<Real>(sample) + Real{0.5}) * bin_ / static_cast<Real>(samples_);
  }

  ORTOPS_PORTABLE int32_t CountBelow(int64_t bin, Real limit) const {
    int32_t begin = 0;
    for (int32_t end = samples_; begin < end;) {
      const int32_t middle = begin + (end - begin) / 2;
      if (Position(bin, middle) < limit) {
        begin = middle + 1;
      } else {
        end = middle;
      }
    }
    return begin;
  }

  int64_t length_;
  Real start_, bin_;
  int32_t samples_;
};

}  // namespace ortops
