// The samplers' later stages: a point's taps, found once and then applied to any number of channels.
#pragma once

#include <cmath>
#include <limits>
#include <type_traits>

#include "cpp_ops/core/taps.h"
#include "cuda_ops/memory.h"

namespace ortops::cuda {

// An image's spatial axes. Strides are in elements.
template <int kRank, class Index>
struct Extent {
  Index size[kRank]{}, stride[kRank]{};

  Extent() = default;
  Extent(const int64_t (&lengths)[kMaxRank], int64_t pixel_stride) {
    for (int k = 0; k < kRank; ++k) {
      size[k] = static_cast<Index>(lengths[k]);
      stride[k] = static_cast<Index>(pixel_stride);
      pixel_stride *= lengths[k];
    }
  }
};

template <int kRank, int kTaps, class Real, class Index>
struct Footprint {
  using Taps = AxisTaps<kTaps, Real, Index>;
  static constexpr int kTapCount = kTaps * kTaps * (kRank == 3 ? kTaps : 1);

  // The taps that share y and z.
  struct Row {
    Index offset;
    bool inside;
    Real weight, slope_y, slope_z;
  };

  Taps axes[kRank];  // with indices times strides, and still negative outside the image

  template <class Coord>
  ORTOPS_DEVICE void Place(const Coord* pixel, const Extent<kRank, Index>& extent, Sampling sampling) {
    ORTOPS_UNROLL
    for (int k = 0; k < kRank; ++k) {
      axes[k] = FindTaps<kTaps, Real>(pixel[k], extent.size[k], sampling);
      ORTOPS_UNROLL
      for (int i = 0; i < kTaps; ++i) axes[k].index[i] *= extent.stride[k];
    }
  }

  template <class Visitor>
  ORTOPS_DEVICE void ForEachRow(const Visitor& visit) const {
    const auto visit_slice = [&](Index offset, Real weight, Real slope) {
      const Taps& y = axes[1];
      ORTOPS_UNROLL
      for (int j = 0; j < kTaps; ++j) {
        visit(Row{offset + y.index[j], offset >= 0 && y.index[j] >= 0, weight * y.weight[j], weight * y.slope[j],
                  slope * y.weight[j]});
      }
    };
    if constexpr (kRank == 2) {
      visit_slice(0, 1, 0);
    } else if constexpr (kTaps == 4) {
      // Unrolling all 64 taps would cost more registers than a thread should have.
      ORTOPS_ROLLED
      for (int k = 0; k < kTaps; ++k)
        visit_slice(Pick(axes[2].index, k), Pick(axes[2].weight, k), Pick(axes[2].slope, k));
    } else {
      ORTOPS_UNROLL
      for (int k = 0; k < kTaps; ++k) visit_slice(axes[2].index[k], axes[2].weight[k], axes[2].slope[k]);
    }
  }

  ORTOPS_DEVICE bool IsInside(const Row& row, int i) const { return row.inside && axes[0].index[i] >= 0; }
  ORTOPS_DEVICE Index Offset(const Row& row, int i) const { return row.offset + axes[0].index[i]; }

  // For a tap outside the image this loads the first pixel. A conditional load would hold one of the seven predicate
  // registers, which limits the loads in flight.
  template <int kCount, class T>
  ORTOPS_DEVICE Pack<T, kCount> ReadAnyway(const T* image, const Row& row, int i) const {
    return LoadPack<kCount>(Advance(image, IsInside(row, i) ? Offset(row, i) : Index{0}));
  }

  // A tap outside the image gives zeros. Only a small footprint has the registers to load first and choose afterwards.
  template <int kCount, class T>
  ORTOPS_DEVICE Pack<T, kCount> Read(const T* image, const Row& row, int i) const {
    Pack<T, kCount> pack{};
    if constexpr (kTaps == 2 && kCount == 1 && kIsNarrow<Index>) {
      const auto loaded = ReadAnyway<kCount>(image, row, i);
      if (IsInside(row, i)) pack = loaded;
    } else {
      if (IsInside(row, i)) pack = LoadPack<kCount>(Advance(image, Offset(row, i)));
    }
    return pack;
  }

  // The sample of kCount neighbouring channels. It is summed at a quarter of its size, so that no partial sum
  // overflows.
  template <class T, int kCount>
  ORTOPS_DEVICE void Interpolate(const T* image, Real (&values)[kCount]) const {
    constexpr Real kShare = kTaps == 1 || sizeof(T) == 1 || std::is_same_v<T, Float16> ? 1 : 0.25;
    Real sums[kCount] = {};
    ForEachRow([&](const Row& row) {
      ORTOPS_UNROLL
      for (int i = 0; i < kTaps; ++i) {
        const Pack<T, kCount> tap = Read<kCount>(image, row, i);
        const Real weight = kShare * row.weight * axes[0].weight[i];
        ORTOPS_UNROLL
        for (int c = 0; c < kCount; ++c) sums[c] = std::fma(weight, Widen(tap.at[c]), sums[c]);
      }
    });
    ORTOPS_UNROLL
    for (int c = 0; c < kCount; ++c) values[c] = kShare == 1 ? sums[c] : TimesFour(sums[c]);
  }

  // Adds `value`, times each tap's weight, to the taps of the channel that begins at `channel`.
  template <class Sums>
  ORTOPS_DEVICE void Scatter(Real value, const Sums& sums, Index channel) const {
    ForEachRow([&](const Row& row) {
      ORTOPS_UNROLL
      for (int i = 0; i < kTaps; ++i) {
        if (IsInside(row, i)) sums.Add(channel + Offset(row, i), row.weight * axes[0].weight[i] * value);
      }
    });
  }

 private:
  static constexpr Real kLargest = std::numeric_limits<Real>::max();

  // Rounded weights can add up to a little more than 1, which must not take the largest number past itself.
  static ORTOPS_DEVICE Real TimesFour(Real sum) {
    constexpr Real kRoundedPast = kLargest / 4 * (1 + Real{0x1p-20});
    return std::fabs(sum) <= kRoundedPast ? std::fmin(std::fmax(4 * sum, -kLargest), kLargest) : 4 * sum;
  }

  // An array indexed at run time would move from registers to memory.
  template <class T>
  static ORTOPS_DEVICE T Pick(const T (&values)[4], int k) {
    const T first = values[0];
    const T second = values[1];
    const T third = values[2];
    const T fourth = values[3];
    const T low = k == 0 ? first : second;
    const T high = k == 2 ? third : fourth;
    return k < 2 ? low : high;
  }
};

}  // namespace ortops::cuda
