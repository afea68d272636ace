// How one axis of a Resize maps output indices to input indices.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "cpp_ops/core/filters.h"

namespace ortops {

// An axis as ONNX Runtime sees it.
struct RuntimeAxis {
  int64_t in, out;
  float scale;  // 1 for an axis that is copied
  Transformation transformation;
};

// In float32 and in ONNX Runtime's order of operations, which decides nearest ties and the last bits of weights.
ORTOPS_PORTABLE float RuntimeSource(const RuntimeAxis& axis, float index) {
  const auto in = static_cast<float>(axis.in);
  const auto out = static_cast<float>(axis.out);
  switch (axis.transformation) {
    case Transformation::kAsymmetric:
      return index / axis.scale;
    case Transformation::kAlignCorners:
      return axis.out == 1 ? 0 : index * (in - 1) / (out - 1);
    case Transformation::kHalfPixelSymmetric: {
      const float offset = in / 2 * (1 - out / (axis.scale * in));
      return static_cast<float>(offset + (index + 0.5) / axis.scale - 0.5);
    }
    default:
      if (axis.transformation == Transformation::kPytorchHalfPixel && axis.out == 1) return 0;
      return (index + 0.5F) / axis.scale - 0.5F;
  }
}

struct LinearAxis {
  int64_t in, out;
  double before, step, after;  // source = (index + before) * step + after
  bool copied;
  // With a scale, the source is RuntimeSource, and the line above only comes near it.
  float runtime_scale = 0;
  Transformation transformation = Transformation::kHalfPixel;
};

// Axis is LinearAxis, or has its first six members in narrower types.
template <class Coord, class Index, class Axis>
ORTOPS_PORTABLE Coord SourceOf(const Axis& axis, Index index) {
  if constexpr (std::is_same_v<Axis, LinearAxis>) {
    const RuntimeAxis runtime{axis.in, axis.out, axis.runtime_scale, axis.transformation};
    if (runtime.scale > 0) return RuntimeSource(runtime, static_cast<float>(index));
  }
  return (static_cast<Coord>(index) + static_cast<Coord>(axis.before)) * static_cast<Coord>(axis.step) +
         static_cast<Coord>(axis.after);
}

template <class Real, class Index>
struct LinearTaps {
  Index low, high;  // equal where there is one tap: take it as it is
  Real high_weight;
};

// Coord is the precision of the source coordinate; `low` never falls as `index` grows.
template <class Real, class Coord = double, class Index, class Axis>
ORTOPS_PORTABLE LinearTaps<Real, Index> FindLinearTaps(const Axis& axis, Index index) {
  if (axis.copied) return {index, index, 0};
  const auto last = static_cast<Index>(axis.in - 1);
  const auto source = Clamp<Coord>(SourceOf<Coord>(axis, index), 0, static_cast<Coord>(last));
  const auto low = static_cast<Index>(source);
  if (low >= last) return {last, last, 0};
  return {low, low + 1, static_cast<Real>(source - static_cast<Coord>(low))};
}

// The first output index whose low tap is `input` or later, or axis.out. Input i gets its gradient from
// the outputs in [FirstOutputFrom(i - 1), FirstOutputFrom(i + 1)).
template <class Coord = double, class Index, class Axis>
ORTOPS_PORTABLE Index FirstOutputFrom(const Axis& axis, Index input) {
  Index begin = 0;
  auto end = static_cast<Index>(axis.out);
  while (begin < end) {
    const Index middle = begin + (end - begin) / 2;
    if (FindLinearTaps<Coord, Coord>(axis, middle).low < input) {
      begin = middle + 1;
    } else {
      end = middle;
    }
  }
  return begin;
}

struct NearestAxis : RuntimeAxis {
  Rounding rounding;
};

ORTOPS_PORTABLE int64_t NearestTo(float coordinate, int64_t length, Rounding rounding) {
  const auto source = Clamp<float>(coordinate, 0, static_cast<float>(length));
  const auto whole = static_cast<int64_t>(source);
  const float rest = source - static_cast<float>(whole);
  const bool tie = std::fabs(rest - 0.5F) <= 1e-6F;  // current ONNX Runtime's allowance; 1.20 had none
  const bool up = (rounding == Rounding::kCeil && rest > 0) ||
                  (rounding == Rounding::kPreferCeil && (tie || rest > 0.5F)) ||
                  (rounding == Rounding::kPreferFloor && !tie && rest > 0.5F);
  return Clamp<int64_t>(whole + (up ? 1 : 0), 0, length - 1);
}

ORTOPS_PORTABLE int64_t FindNearestTap(const NearestAxis& axis, int64_t index) {
  if (axis.scale == 1) return index < axis.in ? index : axis.in - 1;
  return NearestTo(RuntimeSource(axis, static_cast<float>(index)), axis.in, axis.rounding);
}

}  // namespace ortops
