// Lays a sampler's points out in a pattern.
#pragma once

#include <array>

#include "tests/native/harness/recipe.h"

namespace ortops::testing {

using Vector = std::array<double, kMaxRank>;  // x, y, z

class PointMaker {
 public:
  // Both sizes are ordered like a shape; `out` may have fewer axes than `in`.
  PointMaker(Pattern pattern, const Shape& in, const Shape& out, Choices& choices);

  // The pattern's affine part, from an output index to a pixel coordinate.
  Vector Straight(const Vector& index) const;
  // The pixel coordinate of an output point. Call it for each in turn.
  Vector Next(int64_t point);

 private:
  Pattern pattern_;
  Choices& choices_;
  Vector in_, out_, shift_{}, run_start_{};
  std::array<Vector, kMaxRank> matrix_{};
  double wobble_;
  int64_t run_length_;
};

// Overwrites some or all coordinates under kWild and kRawBits.
void Spoil(Array& coordinates, Pattern pattern, Choices& choices);

}  // namespace ortops::testing
