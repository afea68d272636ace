// The taps of the resizes that follow ONNX Runtime's float32 coordinates.
#pragma once

#include <cmath>
#include <type_traits>

#include "cpp_ops/core/resize_axis.h"
#include "cuda_ops/launch.h"

namespace ortops::cuda {

// RuntimeSource bit for bit, without its branches and its 64-bit conversions.
class SourceFormula {
 public:
  // half_pixel_symmetric rounds in double.
  static bool Covers(const LinearAxis (&axes)[kMaxRank]) {
    return axes[0].transformation != Transformation::kHalfPixelSymmetric;
  }

  explicit SourceFormula(const RuntimeAxis& axis) : divisor_(axis.scale) {
    const bool corners = axis.transformation == Transformation::kAlignCorners;
    if (axis.out == 1 && (corners || axis.transformation == Transformation::kPytorchHalfPixel)) {
      factor_ = 0;
    } else if (corners) {
      factor_ = static_cast<float>(axis.in) - 1;
      divisor_ = static_cast<float>(axis.out) - 1;
    } else if (axis.transformation != Transformation::kAsymmetric) {
      shift_ = 0.5F;
    }
  }

  ORTOPS_DEVICE float Apply(float index) const { return (index + shift_) * factor_ / divisor_ - shift_; }

 private:
  float shift_ = 0, factor_ = 1, divisor_;
};

// The pixels that one output reads along an axis.
template <int kTaps, class Real, class Index>
struct TapRun {
  static constexpr int kBefore = kTaps / 2 - 1;  // taps before the pixel that the source lies in

  Index first;  // never falls as the output's index grows
  bool single;  // take that pixel as it is
  Real weight[kTaps];

  template <class Read>
  ORTOPS_DEVICE Real Mix(const Read& read) const {
    Real sum = weight[0] * read(0);
    ORTOPS_UNROLL
    for (int k = 1; k < kTaps; ++k) sum = std::fma(weight[k], read(k), sum);
    return single ? read(kBefore) : sum;
  }
};

// With int32 indices, only for axes that SourceFormula covers.
template <class Index>
class FloatAxis {
 public:
  explicit FloatAxis(const LinearAxis& axis)
      : source_(RuntimeAxis{axis.in, axis.out, axis.runtime_scale, axis.transformation}),
        last_(static_cast<Index>(axis.in - 1)),
        copied_(axis.copied) {}

  // Taps past an edge read the edge.
  ORTOPS_DEVICE Index Inside(Index tap) const { return Clamp<Index>(tap, 0, last_); }

  template <class Real>
  ORTOPS_DEVICE TapRun<2, Real, Index> Linear(Index output) const {
    if (copied_) return {output, true, {}};
    const Real source = Clamp<Real>(Source(output), 0, static_cast<Real>(last_));
    const auto low = static_cast<Index>(source);
    const Real rest = source - static_cast<Real>(low);
    return {Inside(low), low >= last_, {1 - rest, rest}};
  }

  template <class Real>
  ORTOPS_DEVICE TapRun<4, Real, Index> Cubic(Index output, CubicResizing cubic) const {
    if (copied_) return {output - 1, true, {}};
    const Real source = Clamp<Real>(Source(output), -1, static_cast<Real>(last_ + 1));
    const Real whole = std::floor(source);
    TapRun<4, Real, Index> taps{static_cast<Index>(whole) - 1, false, {}};
    Real slope[4];
    CubicFilter::Weigh<Real>(source - whole, taps.weight, slope, cubic.a);
    if (!cubic.exclude_outside || (taps.first >= 0 && taps.first + 3 <= last_)) return taps;
    Real sum = 0;
    ORTOPS_UNROLL
    for (int k = 0; k < 4; ++k) {
      if (Inside(taps.first + k) != taps.first + k) taps.weight[k] = 0;
      sum += taps.weight[k];
    }
    const Real gain = 1 / sum;
    ORTOPS_UNROLL
    for (int k = 0; k < 4; ++k) taps.weight[k] *= gain;
    return taps;
  }

 private:
  ORTOPS_DEVICE float Source(Index output) const {
    if constexpr (kIsNarrow<Index>) {
      return source_.Apply(static_cast<float>(output));
    } else {
      return RuntimeSource(source_, static_cast<float>(output));
    }
  }

  std::conditional_t<kIsNarrow<Index>, SourceFormula, RuntimeAxis> source_;
  Index last_;
  bool copied_;
};

// The last kTaps lines of the image that a walk has read, each already mixed along the other axes.
template <int kTaps, int kCount, class Real, class Index>
class HeldLines {
 public:
  // Calls read(line, values) for those of the taps that are new, then mixes.
  template <class Read>
  ORTOPS_DEVICE void Mix(const TapRun<kTaps, Real, Index>& taps, const Read& read, Real (&values)[kCount]) {
    if (next_ < taps.first) next_ = taps.first;
    ORTOPS_ROLLED
    for (; next_ < taps.first + kTaps; ++next_) {
      ORTOPS_UNROLL
      for (int i = 0; i < (kTaps - 1) * kCount; ++i)
        lines_[i / kCount][i % kCount] = lines_[i / kCount + 1][i % kCount];
      read(next_, lines_[kTaps - 1]);
    }
    ORTOPS_UNROLL
    for (int i = 0; i < kCount; ++i) values[i] = taps.Mix([&](int k) { return lines_[k][i]; });
  }

 private:
  Index next_ = -kTaps;
  Real lines_[kTaps][kCount] = {};
};

}  // namespace ortops::cuda
