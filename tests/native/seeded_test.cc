// Every operator and overload on every target, against the reference.
#include "tests/native/check.h"

namespace ortops::testing {
namespace {

// Operators with more overloads also have more paths, so they get more cases.
void CheckSeeds(uint64_t first_seed, uint64_t per_overload, int64_t max_elements) {
  for (const Operator& op : Operators()) {
    const uint64_t weight = op.samples && !op.optional_outputs ? 1 : 2;
    const uint64_t count = Scaled(per_overload * weight * op.overloads.size());
    for (uint64_t seed = first_seed; seed < first_seed + count; ++seed) {
      CheckEverywhere(Build(SeededRecipe(op, seed, max_elements)));
    }
  }
}

ORTOPS_TEST(TinyCases) { CheckSeeds(0, 9, 150); }
ORTOPS_TEST(SmallCases) { CheckSeeds(1'000'000, 12, 4000); }
ORTOPS_TEST(CasesOfManyTiles) { CheckSeeds(2'000'000, 1, 120'000); }

// Random recipes spread themselves over many types. Most fast paths are for float32 with few channels.
ORTOPS_TEST(WideFloatImages) {
  constexpr DataType kFloat = DataType::kFloat32;
  for (uint64_t seed = 0; seed < Scaled(200); ++seed) {
    Choices choices(seed);
    const char* name = choices.Pick({"GridSample", "GridSample", "GridSampleGrad", "MatrixWarp", "FieldWarp"});
    Recipe recipe = RecipeFor(name, {kFloat, kFloat}, seed);
    recipe.batch = choices.Between(1, 2);
    recipe.channels = choices.Pick({1, 1, 2, 3, 5});
    recipe.in = {choices.Between(8, 40), choices.Between(100, 200)};
    recipe.out = {choices.Between(4, 20), choices.Pick({128, 129, 160, 203})};
    if (choices.OneIn(3)) {
      recipe.in.insert(recipe.in.begin(), choices.Between(4, 9));
      recipe.out = {choices.Between(2, 3), choices.Between(4, 7), recipe.out[1]};
    }
    if (choices.OneIn(2)) recipe.pattern = choices.Pick({Pattern::kShifted, Pattern::kSmooth, Pattern::kRotated});
    CheckEverywhere(Build(recipe));
  }
}

}  // namespace
}  // namespace ortops::testing
