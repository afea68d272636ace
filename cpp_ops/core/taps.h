// The second stage of every sampler: from a pixel coordinate to taps and weights, one axis at a time.
#pragma once

#include <cmath>
#include <type_traits>

#include "cpp_ops/core/filters.h"

namespace ortops {

template <int kTaps, class Real, class Index>
struct AxisTaps {
  Index index[kTaps];  // -1 where the tap is outside the image
  Real weight[kTaps];
  Real slope[kTaps];  // d weight / d padded coordinate
  Real gain;          // d padded coordinate / d pixel coordinate: -1, 0 or 1
};

// Mirrors `x` into the image and sets `gain`. A coordinate that is not finite goes to the first pixel.
template <class Coord>
ORTOPS_PORTABLE Coord Reflect(Coord x, Coord length, bool align_corners, Coord& gain) {
  const Coord margin = align_corners ? Coord{0} : Coord{0.5};
  const Coord span = align_corners ? length - 1 : length;
  if (!std::isfinite(x) || span == 0) {
    gain = 0;
    return 0;
  }
  const Coord shifted = x + margin;
  const Coord distance = std::fabs(shifted);
  const Coord phase = distance - std::floor(distance / (2 * span)) * (2 * span);
  const bool returning = phase >= span;
  gain = returning == (shifted < 0) ? 1 : -1;
  return Clamp<Coord>(returning ? 2 * span - phase : phase, 0, span) - margin;
}

// Where a tap at most three pixels outside the image reads, or -1.
template <class Index>
ORTOPS_PORTABLE Index PadTap(Index tap, Index length, Sampling sampling) {
  if (sampling.padding == Padding::kZeros) return tap >= 0 && tap < length ? tap : -1;
  if (sampling.padding == Padding::kReflection) {
    const Index repeat = sampling.align_corners ? 0 : 1;
    for (int fold = 0; fold < 2; ++fold) {  // the second is for axes of two pixels
      if (tap < 0) tap = -tap - repeat;
      if (tap >= length) tap = (length - 1) - (tap - (length - 1)) + repeat;
    }
  }
  return Clamp<Index>(tap, 0, length - 1);
}

template <int kTaps>
using UsualFilter =
    std::conditional_t<kTaps == 1, NearestFilter, std::conditional_t<kTaps == 2, LinearFilter, CubicFilter>>;

// Any `x` gives indices inside the axis, or -1. Index must hold length + 4 after rounding to Coord.
template <int kTaps, class Real, class Index, class Coord, class Filter = UsualFilter<kTaps>>
ORTOPS_PORTABLE AxisTaps<kTaps, Real, Index> FindTaps(Coord x, Index length, Sampling sampling,
                                                      Filter /*filter*/ = {}) {
  const auto count = static_cast<Coord>(length);
  Coord gain = 1;
  if (sampling.padding == Padding::kReflection) x = Reflect(x, count, sampling.align_corners, gain);
  // Three pixels out, all taps are outside.
  const bool clip = !Filter::kPadsTaps && sampling.padding != Padding::kZeros;
  const Coord low = clip ? 0 : -3;
  const Coord high = clip ? count - 1 : count + 1;
  const bool before_first = clip && !(x >= low);
  if (!(x > low && x < high)) gain = 0;
  x = Clamp(x, low, high);

  AxisTaps<kTaps, Real, Index> taps{};
  taps.gain = static_cast<Real>(gain);
  Coord whole = kTaps == 1 ? std::rint(x) : std::floor(x);
  if (Filter::kPadsTaps && gain < 0) whole = std::ceil(x) - 1;  // the mirror image of floor, to keep the same taps
  Filter::Weigh(static_cast<Real>(x - whole), taps.weight, taps.slope);
  Index first = static_cast<Index>(whole) - (kTaps - 1) / 2;
  if (clip && first >= length) first = length - 1;  // a long axis's `high` can round up
  if (!Filter::kPadsTaps) sampling.padding = Padding::kZeros;
  for (int k = 0; k < kTaps; ++k) taps.index[k] = PadTap<Index>(first + k, length, sampling);
  if constexpr (kTaps == 2) {
    if (before_first) taps.index[1] = -1;
  }
  return taps;
}

// Calls visit(pixel number, weight, slope[kRank]) for each tap inside the image. `slope` is the weight's
// derivative by each padded coordinate.
template <int kRank, int kTaps, class Real, class Index, class Visitor>
ORTOPS_PORTABLE void ForEachTap(const AxisTaps<kTaps, Real, Index> (&taps)[kRank], Index width, Index height,
                                const Visitor& visit) {
  constexpr int kSlices = kRank == 3 ? kTaps : 1;
  const auto& x = taps[0];
  const auto& y = taps[1];
  const auto& z = taps[kRank - 1];
  for (int k = 0; k < kSlices; ++k) {
    const Index slice = kRank == 3 ? z.index[k] : 0;
    const Real slice_weight = kRank == 3 ? z.weight[k] : 1;
    for (int j = 0; j < kTaps; ++j) {
      const Real row_weight = slice_weight * y.weight[j];
      for (int i = 0; i < kTaps; ++i) {
        if (slice < 0 || y.index[j] < 0 || x.index[i] < 0) continue;
        Real slope[kRank];
        slope[0] = row_weight * x.slope[i];
        slope[1] = slice_weight * y.slope[j] * x.weight[i];
        if constexpr (kRank == 3) slope[2] = z.slope[k] * y.weight[j] * x.weight[i];
        visit((slice * height + y.index[j]) * width + x.index[i], row_weight * x.weight[i], slope);
      }
    }
  }
}

}  // namespace ortops
