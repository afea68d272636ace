// Seeded cases for every operator. Draw a recipe, change what a test needs, and build it.
#pragma once

#include <cstdint>

#include "tests/native/harness/case.h"
#include "tests/native/harness/choices.h"

namespace ortops::testing {

// How a sampler's points lie in its image.
enum class Pattern : uint8_t {
  kShifted,  // one pixel apart
  kSmooth,
  kRotated,
  kRandom,   // all over the image and a little outside
  kInside,   // all over the image, with no tap outside
  kWindows,  // short runs of neighbours, each anywhere
  kTies,     // at whole and half pixels
  kFar,      // up to several image lengths outside
  kWild,     // smooth, with some that are huge or not finite
  kRawBits,
};
inline constexpr int kPatternCount = static_cast<int>(Pattern::kRawBits) + 1;

// Which of a sampler's inputs has batch size 1.
enum class Shared : uint8_t { kNeither, kImage, kCoordinates };

struct Recipe : Node {
  int64_t batch = 1, channels = 1;
  int64_t features = 0;  // DeformConv's. Its builder draws them if they are 0, and each attribute that is not set
  Shared shared = Shared::kNeither;
  // Spatial sizes, ordered like a shape. `out` is (P, K) for WindowSample and LocalCorrelation, the bins of RoiAlign,
  // and (Q, P) for DeformableAttention, whose first level is `in`. A resize's is that before it reduces.
  Shape in, out;
  Pattern pattern = Pattern::kSmooth;
  bool non_finite_pixels = false;
  uint64_t seed = 0;  // decides the rest
};

// No image of the recipe has more than `max_elements`, but attention's levels and heads and RoiAlign's regions multiply
// it.
Recipe DrawRecipe(const Operator& op, const Overload& overload, Choices& choices, int64_t max_elements);

Case Build(const Recipe& recipe);

// Consecutive seeds walk through the operator's overloads.
Recipe SeededRecipe(const Operator& op, uint64_t seed, int64_t max_elements);

}  // namespace ortops::testing
