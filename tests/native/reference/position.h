// Where each sampler's points lie, and how far rounding may move them.
#pragma once

#include <array>

#include "tests/native/harness/case.h"
#include "tests/native/harness/units.h"

namespace ortops::testing {

// One component of a point, in pixels.
struct Position {
  double x = 0;
  // The size of the terms that add up to `x`, which bounds its rounding error. Infinite if `x` could be anything.
  double magnitude = 0;
  bool exact = false;  // no rounding is allowed for
};
using Point = std::array<Position, kMaxRank>;  // x, y, z

// Whether coordinates are computed in double.
bool HasDoubleCoordinates(const Node& node, DataType image, DataType coordinates);

// `magnitude` is that of the terms of `coordinate`.
Position PositionOf(const UnitSystem& units, double coordinate, double magnitude, int64_t length);

// All points of any sampler but DeformableAttention, in the output's order.
std::vector<Point> FindPoints(const Case& call, const ImageView& in, const ImageView& out);

}  // namespace ortops::testing
