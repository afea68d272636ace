// A filter is how a mode interpolates along one axis. Weigh gives the weights of its taps and their derivatives, from
// the coordinate's fraction. With kPadsTaps each tap is padded by itself, and without it the coordinate is.
#pragma once

#include "cpp_ops/core/attributes.h"
#include "cpp_ops/core/portable.h"

namespace ortops {

struct NearestFilter {
  static constexpr int kTaps = 1;
  static constexpr bool kPadsTaps = false;

  template <class Real>
  static ORTOPS_PORTABLE void Weigh(Real /*t*/, Real (&weight)[1], Real (&slope)[1]) {
    weight[0] = 1, slope[0] = 0;
  }
};

struct LinearFilter {
  static constexpr int kTaps = 2;
  static constexpr bool kPadsTaps = false;

  template <class Real>
  static ORTOPS_PORTABLE void Weigh(Real t, Real (&weight)[2], Real (&slope)[2]) {
    weight[0] = 1 - t, slope[0] = -1;
    weight[1] = t, slope[1] = 1;
  }
};

struct CubicFilter {
  static constexpr int kTaps = 4;
  static constexpr bool kPadsTaps = true;
  static constexpr double kA = -0.75;

  template <class Real>
  static ORTOPS_PORTABLE void Weigh(Real t, Real (&weight)[4], Real (&slope)[4], Real a = kA) {
    const Real u = 1 - t;
    weight[0] = a * t * u * u, slope[0] = a * u * (1 - 3 * t);
    weight[1] = ((a + 2) * t - (a + 3)) * t * t + 1, slope[1] = (3 * (a + 2) * t - 2 * (a + 3)) * t;
    weight[2] = ((a + 2) * u - (a + 3)) * u * u + 1, slope[2] = -(3 * (a + 2) * u - 2 * (a + 3)) * u;
    weight[3] = a * u * t * t, slope[3] = -a * t * (1 - 3 * u);
  }
};

template <class Visitor>
auto VisitFilter(Mode mode, const Visitor& visit) {
  if (mode == Mode::kNearest) return visit(NearestFilter{});
  if (mode == Mode::kLinear) return visit(LinearFilter{});
  return visit(CubicFilter{});
}

inline int TapCount(Mode mode) {
  return VisitFilter(mode, [](auto filter) { return filter.kTaps; });
}

}  // namespace ortops
