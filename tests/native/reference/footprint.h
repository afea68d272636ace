// Which pixels a point reads, under every rounding of its position that the documentation allows.
#pragma once

#include <array>
#include <vector>

#include "tests/native/reference/position.h"
#include "tests/native/reference/range.h"

namespace ortops::testing {

struct Tap {
  int64_t pixel;
  double weight;
  std::array<double, kMaxRank> slope;  // d weight / d pixel coordinate
};

struct Footprint {
  // The taps inside the image: first at the position itself, then across each tie or cell border that is near.
  std::vector<std::vector<Tap>> readings;
  double tolerance = 0;  // for each unit of max|X|
  bool lost = false;     // rounding could put the point on any pixel
};

class SamplingRules {
 public:
  // Cell borders matter only where the result jumps at them: for slopes, and beside pixels that are not finite.
  SamplingRules(const Node& node, DataType image, DataType coordinates, bool borders_matter);

  Footprint Find(const Point& point, const Shape& spatial) const;
  // `pixels` points at pixel 0 of one channel, and `largest` is max|X|.
  static Range Sample(const Footprint& footprint, const double* pixels, int64_t stride, double largest);

  bool Nearest() const { return nearest_; }
  int TapsPerAxis() const { return nearest_ ? 1 : cubic_ ? 4 : 2; }

 private:
  struct AxisTap {
    int64_t index;
    double weight, slope;
  };
  double Mirror(double x, double length, double& direction) const;
  std::vector<AxisTap> AxisTaps(double x, int64_t length) const;

  bool nearest_, cubic_, zeros_, reflects_, align_corners_, borders_matter_;
  double value_tolerance_, position_tolerance_;
};

// Keys' cubic convolution kernel, at a distance of at most 2.
inline double Keys(double a, double d) {
  return d <= 1 ? (a + 2) * d * d * d - (a + 3) * d * d + 1 : a * (d - 1) * (d - 2) * (d - 2);
}

// No sum of weights, or of their magnitudes, is larger.
inline constexpr double kLargestGain = 2.7;

}  // namespace ortops::testing
