// The weights are rounded as ONNX Runtime's are, since results that become integers show their last bits.
#include "cpp_ops/cpu/engine/taps.h"

#include <cmath>
#include <limits>

#include "cpp_ops/cpu/engine/row_kernels.h"

namespace ortops::cpu {
namespace {

constexpr int64_t kExactInFloat = 1 << 24;

void FindCoordinates(const StageAxis& given, Transformation mode, int64_t first, int count, float* at) {
  const StageAxis axis = given;
  const auto find = [&](Transformation known) {
    for (int i = 0; i < count; ++i)
      at[i] = CoordinateOf(axis, known, static_cast<float>(static_cast<double>(first) + i));
  };
  // With a constant, the compiler makes vectors of the loop.
  if (mode == Transformation::kHalfPixel) return find(Transformation::kHalfPixel);
  if (mode == Transformation::kAsymmetric) return find(Transformation::kAsymmetric);
  find(mode);
}

template <class Real>
Real Keys(Real a, Real distance) {
  if (distance < 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? (((distance - 5) * distance + 8) * distance - 4) * a : 0;
}

// Scales the weights. Those whose sum then rounds to above 1 would turn an area of the largest float, as masks have,
// into Inf, so with `guards` they shrink a little more.
template <class Real>
void Scale(Real* weights, int64_t count, Real factor, bool guards) {
  using Limits = std::numeric_limits<Real>;
  for (Real excess = Limits::epsilon();; factor = 1 - excess, excess *= 2) {
    Real sum = 0;
    Real least = 0;
    for (int64_t k = 0; k < count; ++k) {
      const Real weight = weights[k] *= factor;
      sum += weight * Limits::max();
      least = weight < least ? weight : least;
    }
    // A filter with negative weights overshoots anyway.
    if (!guards || !std::isinf(sum) || least < 0 || excess >= 1) return;
  }
}

// std::floor is a call before SSE4.
int64_t Floor(float value) {
  const auto whole = static_cast<int64_t>(value);
  return whole - (static_cast<float>(whole) > value ? 1 : 0);
}

// Index holds `last`, and so does Coord, exactly. It has no branches, so that the compiler makes vectors of it.
template <class Index, class Coord, class Real>
Index Linear(Coord inside, Index last, Real* weights) {
  const auto first = static_cast<Index>(inside);
  // At the last input nothing is left, and it is taken twice.
  weights[1] = static_cast<Real>(inside - static_cast<Coord>(first)) + static_cast<Real>(first == last) / 2;
  weights[0] = 1 - weights[1];
  return first;
}

template <class Real>
class TapsMaker {
 public:
  TapsMaker(const Stage& stage, const StageAxis& axis, const RowKernels& kernels, Workspace& workspace)
      : stage_(stage), axis_(axis), kernels_(kernels), workspace_(workspace), taps_{axis.kept, 1, axis.in - 1} {}

  AxisTaps<Real> Make() {
    switch (axis_.filter) {
      case AxisFilter::kCopy:
      case AxisFilter::kPicked:
        Copy();
        break;
      case AxisFilter::kNearest:
        FillAt<1>(0, Length(),
                  [in = axis_.in, rounding = axis_.rounding](float at, Real*) { return NearestTo(at, in, rounding); });
        break;
      case AxisFilter::kLinear:
      case AxisFilter::kLinearIn10Bits:
        FillLinear();
        break;
      case AxisFilter::kCubic:
        FillAt<4>(-1, Length(), [&](float at, Real* weights) { return Cubic(at, weights); });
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
    Real share = 1;  // scales its weights
  };

  float Coordinate(int64_t i) const { return CoordinateOf(axis_, stage_.transformation, static_cast<float>(i)); }
  float Length() const { return static_cast<float>(axis_.in); }

  // Calls body(first, count, their coordinates) for blocks of the outputs. Those are clamped to `low` and `high`.
  template <class Body>
  void ForEachBlock(float low, float high, const Body& body) const {
    float at[kCoordinateBlock];
    for (int64_t first = 0; first < axis_.kept; first += kCoordinateBlock) {
      const auto count = static_cast<int>(std::min(kCoordinateBlock, axis_.kept - first));
      FindCoordinates(axis_, stage_.transformation, axis_.start + first, count, at);
      // Clamp's branches would keep the compiler from making vectors.
      for (int i = 0; i < count; ++i) at[i] = at[i] > low ? at[i] : low;
      for (int i = 0; i < count; ++i) at[i] = at[i] < high ? at[i] : high;
      body(first, count, at);
    }
  }

  void Reserve(int64_t most) {
    taps_.first = workspace_.Take<int64_t>(axis_.kept);
    taps_.weights = most > 1 ? workspace_.Take<Real>(axis_.kept * most) : nullptr;
    taps_.most = most;
  }

  // weigh(index on the resized axis, its weights) returns its first tap.
  template <class Weigh>
  void Fill(int64_t most, const Weigh weigh) {
    Reserve(most);
    int64_t* first = taps_.first;
    Real* weights = taps_.weights;
    for (int64_t i = 0, start = axis_.start, kept = axis_.kept; i < kept; ++i)
      first[i] = weigh(start + i, most > 1 ? weights + i * most : nullptr);
  }

  // The same, for weigh(coordinate, its weights).
  template <int kMost, class Weigh>
  void FillAt(float low, float high, const Weigh weigh) {
    Reserve(kMost);
    ForEachBlock(low, high, [&](int64_t done, int count, const float* at) {
      int64_t* first = taps_.first + done;
      Real* weights = kMost > 1 ? taps_.weights + done * kMost : nullptr;
      for (int64_t i = 0; i < count; ++i) first[i] = weigh(at[i], kMost > 1 ? weights + i * kMost : nullptr);
    });
    taps_.is_ordered = true;
  }

  // Windows have up to `room` taps inside the axis. They are reserved, set one by one, and packed.
  void ReserveWindows(int64_t room) {
    Reserve(room);
    taps_.counts = workspace_.Take<int64_t>(axis_.kept);
  }

  // weigh(index on the resized axis, its weights) returns its Window.
  template <class Weigh>
  void SetWindow(int64_t output, const Weigh& weigh) {
    Real* weights = taps_.weights + output * taps_.most;
    const auto [first, count, share] = weigh(axis_.start + output, weights);
    Scale(weights, count, share, Guards());
    taps_.first[output] = first, taps_.counts[output] = count;
  }

  bool Guards() const { return !HasFiniteInput(stage_) && stage_.arithmetic == Arithmetic::kAnyOrder; }

  void PackWindows() {
    const int64_t room = taps_.most;
    int64_t* counts = taps_.counts;
    for (int64_t i = 0; HasFiniteInput(stage_) && i < axis_.kept; ++i) {
      Real* weights = taps_.weights + i * room;
      while (counts[i] > 1 && weights[counts[i] - 1] == 0) --counts[i];
      for (; counts[i] > 1 && weights[0] == 0; ++taps_.first[i]) std::copy_n(weights + 1, --counts[i], weights);
    }
    int64_t fewest = room;
    int64_t most = 1;
    for (int64_t i = 0; i < axis_.kept; ++i) fewest = std::min(fewest, counts[i]), most = std::max(most, counts[i]);
    for (int64_t i = 1; most < room && i < axis_.kept; ++i)
      std::copy_n(taps_.weights + i * room, most, taps_.weights + i * most);
    taps_.most = most;
    if (fewest == most) taps_.counts = nullptr;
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
    if (axis_.line == nullptr && last <= kExactInFloat) {
      FillAt<2>(0, static_cast<float>(last),
                [last](float at, Real* weights) { return Linear(at, static_cast<int32_t>(last), weights); });
    } else {
      Fill(2, [&](int64_t i, Real* weights) {
        const double source = axis_.line != nullptr ? SourceOf<double>(*axis_.line, i) : Coordinate(i);
        return Linear(Clamp<double>(source, 0, static_cast<double>(last)), last, weights);
      });
      taps_.is_ordered = true;
    }
    for (int64_t i = 0; axis_.filter == AxisFilter::kLinearIn10Bits && i < 2 * axis_.kept; i += 2) {
      const Real high = static_cast<Real>(static_cast<int>(taps_.weights[i + 1] * 1024)) / 1024;
      taps_.weights[i] = 1 - high, taps_.weights[i + 1] = high;
    }
  }

  int64_t Cubic(float source, Real* weights) const {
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
    // The taps past an edge go to the edge, unless they are excluded.
    const bool folds = !stage_.cubic.exclude_outside;
    // Far out on a long axis, rounding moves a window's ends by whole pixels.
    const auto room = static_cast<int64_t>(2 * support + 3 + (static_cast<float>(axis_.in) + support) * 0x1p-21F);
    const auto window = [&](int64_t i, Real* weights) {
      const float center = Clamp<float>(Coordinate(i), -1, static_cast<float>(axis_.in)) + 0.5F;
      const int64_t low = Floor(center - support + 0.5F);
      const int64_t end = Floor(center + support + 0.5F);
      const int64_t first = std::clamp<int64_t>(low, 0, axis_.in - 1);
      const int64_t count = std::min(end, axis_.in) - first;
      if (count < 1) return weights[0] = 1, Window{first, 1};
      const auto weigh = [&](int64_t tap) {
        const Real distance = std::fabs((static_cast<Real>(tap) - center + Real{0.5}) * narrowing);
        return cubic ? Keys(a, distance) : 1 - std::min<Real>(distance, 1);
      };
      Real sum = 0;
      for (int64_t tap = low; folds && tap < first; ++tap) sum += weigh(tap);
      for (int64_t k = 0; k < count; ++k) sum += weights[k] = weigh(first + k);
      for (int64_t tap = low; folds && tap < first; ++tap) weights[0] += weigh(tap);
      for (int64_t tap = first + count; folds && tap < end; ++tap) sum += weigh(tap), weights[count - 1] += weigh(tap);
      return Window{first, count, sum == 0 ? 1 : 1 / sum};
    };
    ReserveWindows(room);
    std::fill_n(taps_.counts, axis_.kept, 0);
    if constexpr (std::is_same_v<Real, float>) {
      if (room <= kMostVectorTaps && axis_.in + room < kExactInFloat) {
        ForEachBlock(-1, Length(), [&](int64_t done, int count, const float* at) {
          kernels_.windows({at, count, axis_.in, support, narrowing, a, cubic, folds, Guards(), room,
                            taps_.first + done, taps_.counts + done, taps_.weights + done * room});
        });
      }
    }
    for (int64_t i = 0; i < axis_.kept; ++i) {
      if (taps_.counts[i] == 0) SetWindow(i, window);
    }
    PackWindows();
  }

  double Edge(int64_t i) const {
    return static_cast<double>(i) * static_cast<double>(axis_.in) / static_cast<double>(axis_.resized);
  }

  void Area() {
    const auto window = [&](int64_t i, Real* weights) {
      const double low = Edge(i);
      const double high = Edge(i + 1);
      const int64_t first = std::min(static_cast<int64_t>(low), axis_.in - 1);
      int64_t count = 0;
      while (count == 0 || (static_cast<double>(first + count) < high && first + count < axis_.in)) {
        const auto tap = static_cast<double>(first + count);
        weights[count++] = static_cast<Real>((std::min(tap + 1, high) - std::max(tap, low)) / (high - low));
      }
      return Window{first, count};
    };
    ReserveWindows(axis_.in / axis_.resized + 3);
    for (int64_t i = 0; i < axis_.kept; ++i) SetWindow(i, window);
    PackWindows();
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
  const RowKernels& kernels_;
  Workspace& workspace_;
  AxisTaps<Real> taps_;
};

// No tap of `one` may pass an edge.
template <class Real>
AxisTaps<Real> Repeat(const AxisTaps<Real>& one, int64_t times, Workspace& workspace) {
  const auto repeat = [&](auto* values, int64_t count, auto step) {
    auto* all = values != nullptr ? workspace.Take<decltype(step)>(count * times) : nullptr;
    for (int64_t k = 0; all != nullptr && k < times; ++k) {
      for (int64_t i = 0; i < count; ++i) all[k * count + i] = values[i] + static_cast<decltype(step)>(k) * step;
    }
    return all;
  };
  return {one.length * times,
          one.most,
          (one.last + 1) * times - 1,
          one.spacing,
          repeat(one.first, one.length, one.last + 1),
          repeat(one.counts, one.length, int64_t{0}),
          repeat(one.weights, one.length * one.most, Real{0})};
}

}  // namespace

template <class Real>
AxisTaps<Real> MakeTaps(const Stage& stage, const StageAxis& axis, const RowKernels& kernels, Workspace& workspace) {
  if (axis.repeats > 1) {
    StageAxis one = axis;
    one.in /= axis.repeats, one.resized /= axis.repeats, one.kept /= axis.repeats, one.repeats = 1;
    return Repeat(MakeTaps<Real>(stage, one, kernels, workspace), axis.repeats, workspace);
  }
  if constexpr (std::is_floating_point_v<Real>) {
    return TapsMaker<Real>(stage, axis, kernels, workspace).Make();
  } else {
    const AxisTaps<float> real = MakeTaps<float>(stage, axis, kernels, workspace);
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

template AxisTaps<float> MakeTaps(const Stage&, const StageAxis&, const RowKernels&, Workspace&);
template AxisTaps<double> MakeTaps(const Stage&, const StageAxis&, const RowKernels&, Workspace&);
template AxisTaps<int32_t> MakeTaps(const Stage&, const StageAxis&, const RowKernels&, Workspace&);
template void EvenOut(AxisTaps<float>&);
template void EvenOut(AxisTaps<double>&);
template void EvenOut(AxisTaps<int32_t>&);

}  // namespace ortops::cpu
