// The shapes at which DeformConv cuts its work in other ways, which the seeded cases are too small to reach.
#include "tests/native/check.h"

namespace ortops::testing {
namespace {

struct Layer {
  int64_t batch, channels, features, groups, offset_groups;
  Shape kernel, in, out;
};

Case CaseOf(const Layer& layer, uint64_t seed) {
  Recipe recipe = SeededRecipe(FindOperator("DeformConv"), seed, 1);
  recipe.attributes = {{"group", layer.groups}, {"offset_group", layer.offset_groups}, {"kernel_shape", layer.kernel}};
  recipe.batch = layer.batch;
  recipe.channels = layer.channels;
  recipe.features = layer.features;
  recipe.in = layer.in;
  recipe.out = layer.out;
  recipe.pattern = seed % 3 == 2 ? Pattern::kTies : Pattern::kRandom;
  recipe.non_finite_pixels = false;  // they would spoil every one of these long sums
  return Build(recipe);
}

ORTOPS_TEST(EachWayToCutTheWork) {
  const Layer layers[] = {
      {1, 2, 3, 1, 2, {33, 35}, {9, 8}, {5, 10}},       // a chunk is part of a channel
      {1, 20, 9, 1, 1, {9, 11}, {9, 8}, {7, 7}},        // or part of a pack
      {2, 5, 1100, 1, 1, {1, 2}, {9, 8}, {25, 17}},     // several tiles sample the same taps
      {1, 40, 6, 2, 1, {1, 1}, {9, 8}, {23, 21}},       // shallow products take several panels, and add up
      {1, 4, 1200, 2, 1, {1, 1}, {9, 8}, {30, 30}},     // a tile ends within a group
      {1, 200, 600, 200, 5, {3, 3}, {9, 8}, {10, 21}},  // and within a pack
      {2, 72, 150, 2, 3, {3, 3}, {7, 7}, {7, 7}},       // taps are sampled first
      {1, 400, 300, 1, 1, {3, 3}, {2, 2}, {1, 2}},      // for single points
      {3, 16, 3, 1, 2, {1, 1}, {170, 170}, {9, 11}},    // the packs take two rounds
      {3, 128, 200, 1, 1, {3, 3}, {60, 60}, {3, 5}},    // and so do the taps
  };
  for (uint64_t seed = 0; seed < Scaled(4); ++seed) {
    for (const Layer& layer : layers) CheckEverywhere(CaseOf(layer, seed));
  }
}

// Float rounds the last window's start, 2^24 + 3, up. The taps still must not leave the image.
ORTOPS_TEST(TheEndOfAnAxisThatFloatCannotCount) {
  constexpr int64_t kLength = 0x1000000 + 5;
  const Operator& op = FindOperator("DeformConv");
  Case call{{&op, op.overloads.data(), {{"strides", Shape{1, kLength - 1}}}},
            {Zeros(DataType::kFloat32, {1, 1, 1, kLength}), Zeros(DataType::kFloat32, {1, 1, 1, 1}),
             Zeros(DataType::kFloat32, {1, 2, 1, 2})},
            "the last pixels"};
  call.inputs[0].Set(kLength - 3, 7);
  call.inputs[1].Set(0, 1);
  call.inputs[2].Set(2, kLength - 3);
  ForEachTarget(call, [&](const cpu::Target& target) {
    Check(Values(Run(call, target.run)[0]) == std::vector<double>{7, 0}, "reads other pixels");
  });
}

}  // namespace
}  // namespace ortops::testing
