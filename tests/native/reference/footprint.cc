#include "tests/native/reference/footprint.h"

namespace ortops::testing {
namespace {

constexpr double kA = -0.75;

// The derivative of Keys' kernel.
double KeysSlope(double d) { return d <= 1 ? 3 * (kA + 2) * d * d - 2 * (kA + 3) * d : kA * (3 * d * d - 10 * d + 8); }

}  // namespace

SamplingRules::SamplingRules(const Node& node, DataType image, DataType coordinates, bool borders_matter)
    : nearest_(node.Text("mode") == "nearest"),
      cubic_(node.Text("mode") == "cubic"),
      zeros_(node.Text("padding_mode") == "zeros"),
      reflects_(node.Text("padding_mode") == "reflection"),
      align_corners_(node.Flag("align_corners")),
      borders_matter_(borders_matter),
      value_tolerance_(UnitTolerance(image)),
      position_tolerance_(
          UnitTolerance(HasDoubleCoordinates(node, image, coordinates) ? DataType::kFloat64 : DataType::kFloat32)) {}

double SamplingRules::Mirror(double x, double length, double& direction) const {
  const double first = align_corners_ ? 0 : -0.5;
  const double span = align_corners_ ? length - 1 : length;
  if (span == 0) return 0;
  const double phase = std::remainder(x - first, 2 * span);
  direction = phase < 0 ? -1 : 1;
  return first + std::fabs(phase);
}

std::vector<SamplingRules::AxisTap> SamplingRules::AxisTaps(double x, int64_t length) const {
  const auto count = static_cast<double>(length);
  double gain = std::isfinite(x) ? 1 : 0;
  if (reflects_ && !std::isfinite(x)) x = 0;
  if (!reflects_) x = std::clamp(x, -8.0, count + 8);  // nothing changes further out
  if (!cubic_ && !zeros_) {
    if (reflects_) x = Mirror(x, count, gain);
    if (x <= 0 || x >= count - 1) gain = 0;
    x = std::clamp(x, 0.0, count - 1);
  }
  std::vector<AxisTap> taps;
  taps.reserve(4);
  const auto add = [&](double index, double weight, double slope) {
    double unused = 0;
    if (reflects_ && cubic_) index = Mirror(index, count, unused);
    if (!zeros_ && cubic_) index = std::clamp(index, 0.0, count - 1);
    if (index >= 0 && index < count) taps.push_back({static_cast<int64_t>(index), weight, slope * gain});
  };
  const double whole = std::floor(x);
  if (nearest_) {
    add(std::nearbyint(x), 1, 0);
  } else if (cubic_) {
    for (int k = -1; k <= 2; ++k) {
      const double distance = std::fabs(x - whole - k);
      add(whole + k, Keys(kA, distance), k <= 0 ? KeysSlope(distance) : -KeysSlope(distance));
    }
  } else {
    add(whole, 1 - (x - whole), -1);
    add(whole + 1, x - whole, 1);
  }
  return taps;
}

Footprint SamplingRules::Find(const Point& point, const Shape& spatial) const {
  const int rank = static_cast<int>(spatial.size());
  const auto longest = static_cast<double>(*std::max_element(spatial.begin(), spatial.end()));
  // Stricter than documented on long axes with double coordinates, where the documented bound says little.
  double tolerance = std::max(position_tolerance_ * longest, value_tolerance_ * std::min(longest, 64.0));
  Footprint footprint{{{{0, 1, {1, 1, 1}}}}};
  for (int k = rank - 1; k >= 0; --k) {
    const int64_t length = spatial[rank - 1 - k];
    const double x = point[k].x;
    const double error = point[k].exact ? 0 : position_tolerance_ * std::max(point[k].magnitude, 1.0) / 2;
    const bool outside = x + error < -2 || x - error > static_cast<double>(length) + 1;
    if (outside && zeros_) return {{{}}};
    std::vector<double> candidates = {x};
    if (!outside || reflects_) {
      // The documented bound is for points near the image. A position far away is rounded more coarsely.
      tolerance = std::max(tolerance, position_tolerance_ * point[k].magnitude);
      footprint.lost = footprint.lost || !(error < 0.25);
      const double to_jump = std::fabs(std::remainder(nearest_ ? x + 0.5 : x, 1));
      if ((nearest_ || borders_matter_) && error > 0 && to_jump <= error) candidates = {x, x - error, x + error};
    }
    if (footprint.lost) continue;
    std::vector<std::vector<Tap>> readings;
    for (const double candidate : candidates) {
      const std::vector<AxisTap> axis_taps = AxisTaps(candidate, length);
      for (const std::vector<Tap>& outer : footprint.readings) {
        std::vector<Tap>& taps = readings.emplace_back();
        taps.reserve(outer.size() * axis_taps.size());
        for (const Tap& tap : outer) {
          for (const AxisTap& inner : axis_taps) {
            Tap product{tap.pixel * length + inner.index, tap.weight * inner.weight, tap.slope};
            for (int j = 0; j < rank; ++j) product.slope[j] *= j == k ? inner.slope : inner.weight;
            taps.push_back(product);
          }
        }
      }
    }
    footprint.readings = std::move(readings);
  }
  footprint.tolerance = nearest_ ? 0 : tolerance;
  return footprint;
}

Range SamplingRules::Sample(const Footprint& footprint, const double* pixels, int64_t stride, double largest) {
  Range allowed = Range::Nothing();
  for (const std::vector<Tap>& taps : footprint.readings) {
    Range sum;
    for (const Tap& tap : taps) sum.Add(tap.weight, Range::Of(pixels[tap.pixel * stride]), footprint.tolerance);
    allowed.Include(sum);
  }
  allowed.Widen(footprint.tolerance * largest);
  return allowed;
}

}  // namespace ortops::testing
