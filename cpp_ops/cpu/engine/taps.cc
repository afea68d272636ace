// The weights are rounded as ONNX Runtime's are, since results that become integers show their last bits.
#include "cpp_ops/cpu/engine/taps.h"

#include <cmath>
#include <limits>

namespace ortops::cpu {
namespace {

template <class Real>
Real Keys(Real a, Real distance) {
  if (distance < 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? (((distance - 5) * distance + 8) * distance - 4) * a : 0;
}

// Weights whose sum rounds to above 1 would turn an area of the largest float, as masks have, into Inf.
template <class Real>
void KeepInRange(Real* weights, int64_t count) {
  using Limits = std::numeric_limits<Real>;
  Real excess = Limits::epsilon();
  for (int bit = 1; bit < Limits::digits; ++bit, excess *= 2) {
    Real sum = 0;
    for (int64_t k = 0; k < count; ++k) sum += weights[k] * Limits::max();
    // A filter with negative weights overshoots anyway.
    if (!std::isinf(sum) || *std::min_element(weights, weights + count) < 0) return;
    for (int64_t k = 0; k < count; ++k) weights[k] *= 1 - excess;
  }
}

// std::floor is a call before SSE4.
int64_t Floor(float value) {
  const auto whole = static_cast<int64_t>(value);
  return whole - (static_cast<float>(whole) > value ? 1 : 0);
}

template <class Real>
int64_t Linear(double source, int64_t last, bool in_10_bits, Real* weights) {
  const auto inside = Clamp<double>(source, 0, static_cast<double>(last));
  const auto first = static_cast<int64_t>(inside);
  auto high = static_cast<Real>(inside - static_cast<double>(first));
  if (in_10_bits) high = static_cast<Real>(static_cast<int>(high * 1024)) / 1024;
  weights[1] = first < last ? high : 0.5;
  weights[0] = 1 - weights[1];
  return first;
}

template <class Real>
class TapsMaker {
 public:
  TapsMaker(const Stage& stage, const StageAxis& axis, Workspace& workspace)
      : stage_(stage), axis_(axis), workspace_(workspace), taps_{axis.kept, 1, axis.in - 1} {}

  AxisTaps<Real> Make() {
    switch (axis_.filter) {
      case AxisFilter::kCopy:
      case AxisFilter::kPicked:
        Copy();
        break;
      case AxisFilter::kNearest:
        FillAt(1, [in = axis_.in, rounding = axis_.rounding](float at, Real*) { return NearestTo(at, in, rounding); });
        break;
      case AxisFilter::kLinear:
      case AxisFilter::kLinearIn10Bits:
        FillLinear();
        break;
      case AxisFilter::kCubic:
        FillAt(4, [&](float at, Real* weights) { return Cubic(at, weights); });
        break;
      case AxisFilter::kAntialiasedLinear:
      case AxisFilter::kAntialiasedCubic:
        Antialias();
        break;
      case AxisFilter::kArea:
        Area();
        break;
      case AxisFilter::kAreaOfTwoTaps:
        Fill(2, [&](int64_t i, Real* weights) { return AreaOfTwoTaps(i, weights); });
        break;
      case AxisFilter::kPool:
        Fill(axis_.pool, [&](int64_t i, Real* weights) { return std::fill_n(weights, axis_.pool, 1), i * axis_.pool; });
    }
    for (int64_t i = 0; axis_.gain != 1 && i < taps_.length; ++i) {
      for (int64_t k = 0; k < taps_.Count(i); ++k) taps_.weights[i * taps_.most + k] *= axis_.gain;
    }
    return taps_;
  }

 private:
  struct Window {
    int64_t first, count;
  };

  float Coordinate(int64_t i) const { return CoordinateOf(axis_, stage_.transformation, i); }

  // weigh(index on the resized axis, its weights) returns its first tap.
  template <class Weigh>
  void Fill(int64_t most, const Weigh weigh) {
    int64_t* first = taps_.first = workspace_.Take<int64_t>(axis_.kept);
    Real* weights = taps_.weights = most > 1 ? workspace_.Take<Real>(axis_.kept * most) : nullptr;
    taps_.most = most;
    for (int64_t i = 0, start = axis_.start, kept = axis_.kept; i < kept; ++i)
      first[i] = weigh(start + i, most > 1 ? weights + i * most : nullptr);
  }

  // The same, for weigh(coordinate, its weights). The copies let the compiler take the mode's work out of the loop.
  template <class Weigh>
  void FillAt(int64_t most, const Weigh& weigh) {
    Fill(most, [axis = axis_, transformation = stage_.transformation, weigh](int64_t i, Real* weights) {
      return weigh(CoordinateOf(axis, transformation, i), weights);
    });
    taps_.is_ordered = true;
  }

  // The same, where weigh returns a Window of up to `room` taps inside the axis.
  template <class Weigh>
  void FillWindows(int64_t room, const Weigh& weigh) {
    auto* counts = workspace_.Take<int64_t>(axis_.kept);
    const bool trims = HasFiniteInput(stage_);
    Fill(room, [&](int64_t i, Real* weights) {
      auto [first, count] = weigh(i, weights);
      while (trims && count > 1 && weights[count - 1] == 0) --count;
      for (; trims && count > 1 && weights[0] == 0; ++first) std::copy_n(weights + 1, --count, weights);
      if (!trims && stage_.arithmetic == Arithmetic::kAnyOrder) KeepInRange(weights, count);
      counts[i - axis_.start] = count;
      return first;
    });
    const auto [fewest, most] = std::minmax_element(counts, counts + axis_.kept);
    for (int64_t i = 1; *most < room && i < axis_.kept; ++i) {
      std::copy_n(taps_.weights + i * room, counts[i], taps_.weights + i * *most);
    }
    taps_.most = *most;
    if (*fewest < *most) taps_.counts = counts;
  }

  void Copy() {
    const bool picked = axis_.filter == AxisFilter::kPicked;
    if (!picked && axis_.halved < 0) return;
    Fill(axis_.halved < 0 ? 1 : 2, [&](int64_t i, Real* weights) {
      const int64_t input = picked ? stage_.picks[i] : i;
      if (weights != nullptr) weights[1] = input == axis_.halved ? 0.5 : 0, weights[0] = 1 - weights[1];
      return input;
    });
    taps_.spacing = 0;
    taps_.last = INT64_MAX;
  }

  void FillLinear() {
    const int64_t last = axis_.in - 1;
    if (const LinearAxis* line = axis_.line; line != nullptr)
      return Fill(2,
                  [=](int64_t i, Real* weights) { return Linear(SourceOf<double>(*line, i), last, false, weights); });
    FillAt(2, [last, in_10_bits = axis_.filter == AxisFilter::kLinearIn10Bits](float at, Real* weights) {
      return Linear(at, last, in_10_bits, weights);
    });
  }

  int64_t Cubic(float at, Real* weights) const {
    const auto source = Clamp<float>(at, -1, static_cast<float>(axis_.in));
    const auto whole = source < 0 ? -1 : static_cast<int64_t>(source);
    const Real t = static_cast<Real>(source) - static_cast<Real>(whole);
    const Real a = stage_.cubic.a;
    const auto outer = [a](Real x) { return x == 1 || x == 2 ? 0 : ((a * x - 5 * a) * x + 8 * a) * x - 4 * a; };
    weights[0] = outer(t + 1), weights[1] = Keys(a, t), weights[2] = Keys(a, 1 - t), weights[3] = outer(2 - t);
    if (!stage_.cubic.exclude_outside) return whole - 1;
    // Far past an edge, all that is left is small, and that form of the polynomials would lose its digits.
    if (const Real u = 1 - t; stage_.arithmetic == Arithmetic::kAnyOrder) {
      weights[0] = a * t * u * u, weights[1] = u * (1 + t - (a + 2) * t * t);
    }
    Real sum = 0;
    for (int k = 0; k < 4; ++k) sum += weights[k] = whole - 1 + k < 0 || whole - 1 + k >= axis_.in ? 0 : weights[k];
    for (int k = 0; k < 4; ++k) weights[k] /= sum;
    return whole - 1;
  }

  void Antialias() {
    const bool cubic = axis_.filter == AxisFilter::kAntialiasedCubic;
    const float step = std::max(1 / axis_.scale, 1.0F);
    const float support = cubic ? 2 * step : step;
    const Real narrowing = 1 / step;
    const Real a = stage_.cubic.a;
    // Far out on a long axis, rounding moves a window's ends by whole pixels.
    const auto room = static_cast<int64_t>(2 * support + 3 + (static_cast<float>(axis_.in) + support) * 0x1p-21F);
    FillWindows(room, [&](int64_t i, Real* weights) {
      const float center = Clamp<float>(Coordinate(i), -1, static_cast<float>(axis_.in)) + 0.5F;
      const int64_t low = Floor(center - support + 0.5F);
      const int64_t end = Floor(center + support + 0.5F);
      const int64_t first = std::clamp<int64_t>(low, 0, axis_.in - 1);
      const int64_t count = std::min(end, axis_.in) - first;
      if (count < 1) return weights[0] = 1, Window{first, 1};
      const auto weigh = [&](int64_t tap) {
        const Real distance = std::fabs((static_cast<Real>(tap) - center + Real{0.5}) * narrowing);
        return cubic ? Keys(a, distance) : std::max<Real>(1 - distance, 0);
      };
      for (int64_t k = 0; k < count; ++k) weights[k] = weigh(first + k);
      // The taps past an edge go to the edge, unless they are excluded.
      const bool folds = !stage_.cubic.exclude_outside;
      Real sum = 0;
      for (int64_t tap = low; folds && tap < first; ++tap) sum += weigh(tap);
      for (int64_t k = 0; k < count; ++k) sum += weights[k];
      for (int64_t tap = low; folds && tap < first; ++tap) weights[0] += weigh(tap);
      for (int64_t tap = first + count; folds && tap < end; ++tap) sum += weigh(tap), weights[count - 1] += weigh(tap);
      const Real share = sum == 0 ? 1 : 1 / sum;
      for (int64_t k = 0; k < count; ++k) weights[k] *= share;
      return Window{first, count};
    });
  }

  double Edge(int64_t i) const {
    return static_cast<double>(i) * static_cast<double>(axis_.in) / static_cast<double>(axis_.resized);
  }

  void Area() {
    FillWindows(axis_.in / axis_.resized + 3, [&](int64_t i, Real* weights) {
      const double low = Edge(i);
      const double high = Edge(i + 1);
      const int64_t first = std::min(static_cast<int64_t>(low), axis_.in - 1);
      int64_t count = 0;
      while (count == 0 || (static_cast<double>(first + count) < high && first + count < axis_.in)) {
        const auto tap = static_cast<double>(first + count);
        weights[count++] = static_cast<Real>((std::min(tap + 1, high) - std::max(tap, low)) / (high - low));
      }
      return Window{first, count};
    });
  }

  // OpenCV's, once any axis grows. It is the area filter on those that do.
  int64_t AreaOfTwoTaps(int64_t i, Real* weights) const {
    const auto first = static_cast<int64_t>(Edge(i));
    const double boundary =
        static_cast<double>(first + 1) * static_cast<double>(axis_.resized) / static_cast<double>(axis_.in);
    const double beyond = std::max(static_cast<double>(i + 1) - boundary, 0.0);
    weights[1] = first < axis_.in - 1 ? static_cast<Real>(beyond) : 0.5;
    weights[0] = 1 - weights[1];
    return first;
  }

  const Stage& stage_;
  const StageAxis& axis_;
  Workspace& workspace_;
  AxisTaps<Real> taps_;
};

}  // namespace

template <class Real>
AxisTaps<Real> MakeTaps(const Stage& stage, const StageAxis& axis, Workspace& workspace) {
  if constexpr (std::is_floating_point_v<Real>) {
    return TapsMaker<Real>(stage, axis, workspace).Make();
  } else {
    const AxisTaps<float> real = MakeTaps<float>(stage, axis, workspace);
    AxisTaps<Real> fixed{real.length, real.most,   real.last, real.spacing,
                         real.first,  real.counts, nullptr,   real.is_ordered};
    if (real.weights == nullptr) return fixed;
    fixed.weights = workspace.Take<Real>(real.length * real.most);
    for (int64_t i = 0; i < real.length; ++i) {
      for (int64_t k = 0; k < real.Count(i); ++k) {
        const double scaled = Clamp<float>(real.Weight(i, k), -256, 256) * double{1U << kFixedPointBits};
        fixed.weights[i * real.most + k] = static_cast<Real>(scaled + (scaled < 0 ? -0.5 : 0.5));
      }
    }
    return fixed;
  }
}

template <class Real>
void EvenOut(AxisTaps<Real>& taps) {
  for (int64_t i = 0; taps.counts != nullptr && i < taps.length; ++i) {
    Real* weights = taps.weights + i * taps.most;
    const int64_t excess = std::max<int64_t>(taps.first[i] + taps.most - 1 - taps.last, 0);
    std::fill(weights + taps.counts[i], weights + taps.most, 0);
    std::rotate(weights, weights + taps.most - excess, weights + taps.most);
    taps.first[i] -= excess;
  }
  taps.counts = nullptr;
}

template AxisTaps<float> MakeTaps(const Stage&, const StageAxis&, Workspace&);
template AxisTaps<double> MakeTaps(const Stage&, const StageAxis&, Workspace&);
template AxisTaps<int32_t> MakeTaps(const Stage&, const StageAxis&, Workspace&);
template void EvenOut(AxisTaps<float>&);
template void EvenOut(AxisTaps<double>&);
template void EvenOut(AxisTaps<int32_t>&);

}  // namespace ortops::cpu
