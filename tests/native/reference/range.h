// The values that one output element may have. Ties and NaN neighbours make that more than a tolerance.
#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "tests/native/harness/array.h"

namespace ortops::testing {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

struct Range {
  double low = 0, high = 0;  // low > high if no finite value is allowed
  bool non_finite = false;   // whether NaN and Inf are allowed

  static Range Nothing() { return {kInfinity, -kInfinity, false}; }
  static Range Of(double value) {
    return std::isfinite(value) ? Range{value, value} : Range{kInfinity, -kInfinity, true};
  }

  void Include(const Range& other) {
    *this = {std::min(low, other.low), std::max(high, other.high), non_finite || other.non_finite};
  }

  void Widen(double tolerance) {
    low -= tolerance;
    high += tolerance;
  }

  // A term that is not finite may spoil the sum, and must do so unless its weight could have rounded to 0.
  void Add(double weight, const Range& term, double weight_error = 0) {
    non_finite = non_finite || term.non_finite;
    if (term.low <= term.high) {
      low += weight * (weight < 0 ? term.high : term.low);
      high += weight * (weight < 0 ? term.low : term.high);
    } else if (std::fabs(weight) > weight_error) {
      *this = Of(kInfinity);
    }
  }
};

// The elements as doubles. A double cannot hold every int64 label, so those are taken modulo a prime.
std::vector<double> Values(const Array& array);
double LargestFinite(const std::vector<double>& values);  // in magnitude

// The documented tolerance for each unit of max|X| and of axis length.
inline double UnitTolerance(DataType image) {
  return 8 * (image == DataType::kFloat64 ? std::numeric_limits<double>::epsilon() : 0x1p-23);
}

}  // namespace ortops::testing
