// Shapes that reach the paths which start at some size, number of channels or angle. strategy_test.cc checks that
// such paths are taken.
#include "cpp_ops/cpu/engine/tuning.h"
#include "cpp_ops/cpu/tuning.h"
#include "tests/native/check.h"

namespace ortops::testing {
namespace {

constexpr DataType kFloat = DataType::kFloat32;
constexpr DataType kDouble = DataType::kFloat64;

// Planar, and walking through the modes and paddings. Every other case has pixels that are not finite.
Recipe SamplerRecipe(const std::string& name, uint64_t seed) {
  const char* modes[] = {"linear", "nearest", "cubic"};
  const char* paddings[] = {"zeros", "border", "reflection"};
  const DataType image = Choices(seed).Pick({kFloat, kFloat, kDouble, DataType::kFloat16, DataType::kUint8});
  Recipe recipe = RecipeFor(name, {image, kFloat}, seed);
  recipe.attributes["mode"] = std::string(modes[seed % 3]);
  recipe.attributes["padding_mode"] = std::string(paddings[seed / 3 % 3]);
  recipe.attributes["channels_last"] = int64_t{0};
  if (name == "GridSample") recipe.attributes["planar_grid"] = int64_t{0};
  recipe.non_finite_pixels = seed % 2 == 0;
  return recipe;
}

// The elements of an image that alone is too large for the caches.
int64_t UncachedElements(const Recipe& recipe) {
  return cpu::kSharedCacheBytes / static_cast<int64_t>(SizeOf(recipe.overload->inputs[0])) + 1;
}

ORTOPS_TEST(PatchesAndPackedChannels) {
  const Pattern patterns[] = {Pattern::kRotated, Pattern::kWild, Pattern::kRotated, Pattern::kTies, Pattern::kRawBits};
  for (uint64_t seed = 0; seed < Scaled(70); ++seed) {
    Choices choices(seed + 1);
    Recipe recipe = SamplerRecipe("GridSample", seed);
    recipe.pattern = patterns[seed % 5];
    recipe.batch = 2;
    recipe.channels = choices.Pick<int64_t>({1, 3, 9, 21});
    recipe.in = {37, 101};
    recipe.out = {recipe.channels < 9 ? 41 : 13, choices.Pick<int64_t>({80, 141, 144})};
    CheckEverywhere(Build(recipe));
  }
}

// The last channels take pixels of half the width, in a pack that moves on to stay in the cache.
ORTOPS_TEST(ARestOfChannelsInAMovingPack) {
  Recipe recipe = RecipeFor("GridSample", {kFloat, kFloat});
  recipe.attributes["mode"] = std::string("linear");
  recipe.attributes["channels_last"] = int64_t{0};
  recipe.pattern = Pattern::kShifted;
  recipe.batch = 1;
  recipe.channels = 21;
  recipe.in = recipe.out = {cpu::kWarmPackBytes / cpu::kCacheLine / 100 * 3 / 2, 100};
  CheckEverywhere(Build(recipe));
}

// Runs and patches, in several tiles that each extend the copy; and images with a single column or row.
ORTOPS_TEST(InterleavedChannels) {
  const DataType types[] = {kFloat, DataType::kUint8, DataType::kFloat16, DataType::kBFloat16};
  const Pattern patterns[] = {Pattern::kRotated, Pattern::kSmooth, Pattern::kWild, Pattern::kTies, Pattern::kRawBits};
  const Shape images[] = {{37, 101}, {7, 9, 71}, {1201, 1}, {1, 1201}, {5, 2}, {1, 33, 70}, {9, 131, 1}};
  for (uint64_t seed = 0; seed < Scaled(84); ++seed) {
    Recipe recipe = RecipeFor("GridSample", {types[seed % 4], kFloat}, seed);
    recipe.attributes["mode"] = std::string(Choices(seed).Pick({"linear", "linear", "cubic", "nearest"}));
    recipe.attributes["channels_last"] = int64_t{0};
    recipe.pattern = patterns[seed % 5];
    recipe.non_finite_pixels = seed % 11 < 3;
    recipe.batch = 2;
    recipe.channels = 2 + static_cast<int64_t>(seed % 3);
    recipe.in = images[seed % 7];
    recipe.out = recipe.in.size() == 2 ? Shape{41, 141} : Shape{5, 9, 141};
    CheckEverywhere(Build(recipe));
  }
}

// The copy has room for only a part of the image, and moves.
ORTOPS_TEST(InterleavedImagesLargerThanTheCache) {
  for (uint64_t seed = 0; seed < Scaled(3); ++seed) {
    Recipe recipe = RecipeFor("GridSample", {kFloat, kFloat}, seed);
    recipe.attributes["mode"] = std::string("linear");
    recipe.attributes["channels_last"] = int64_t{0};
    recipe.pattern = Pattern::kSmooth;
    recipe.non_finite_pixels = false;
    recipe.batch = 1;
    recipe.channels = 4 - static_cast<int64_t>(seed % 3);
    const int64_t rows = UncachedElements(recipe) * 5 / 4 / (recipe.channels * 61);
    recipe.in = recipe.out = seed % 3 == 1 ? Shape{rows / 31, 31, 61} : Shape{rows, 61};
    CheckEverywhere(Build(recipe));
  }
}

// Prefetching reads the next tile's plan, which may be smaller, or of another image or group of channels.
ORTOPS_TEST(SamplersThatPrefetch) {
  const Pattern patterns[] = {Pattern::kSmooth, Pattern::kWild,   Pattern::kRawBits, Pattern::kRotated,
                              Pattern::kTies,   Pattern::kRandom, Pattern::kRotated};
  for (uint64_t seed = 0; seed < Scaled(14); ++seed) {
    Recipe recipe = SamplerRecipe("GridSample", seed);
    recipe.pattern = patterns[seed % 7];
    recipe.batch = 2;
    recipe.in = seed % 2 == 0 ? Shape{151, 173} : Shape{57, 61};
    recipe.out = seed % 2 == 0 ? Shape{23, 141} : Shape{9, 71};
    recipe.channels = UncachedElements(recipe) / (2 * recipe.in[0] * recipe.in[1]) + 1;
    CheckEverywhere(Build(recipe));
  }
}

// An output about as large as the input is what starts the sweep through it.
ORTOPS_TEST(WarpsThatSweepTheirInput) {
  for (uint64_t seed = 0; seed < Scaled(2); ++seed) {
    Recipe recipe = RecipeFor(seed % 2 == 0 ? "GridSample" : "FieldWarp", {kDouble, kDouble}, seed);
    recipe.attributes["mode"] = std::string("linear");
    recipe.attributes["channels_last"] = int64_t{0};
    recipe.pattern = Pattern::kSmooth;
    recipe.batch = recipe.channels = 2;
    recipe.in = recipe.out = seed % 2 == 0 ? Shape{23, 41, 47} : Shape{211, 223};
    CheckEverywhere(Build(recipe));
  }
}

ORTOPS_TEST(SmallImagesThatShareTiles) {
  const char* names[] = {"GridSample", "MatrixWarp", "WindowSample", "FieldWarp"};
  for (uint64_t seed = 0; seed < Scaled(36); ++seed) {
    Choices choices(seed + 1);
    Recipe recipe = SamplerRecipe(names[seed % 4], seed);
    const bool sparse = seed % 5 == 0;
    if (!sparse) recipe.attributes["channels_last"] = choices.Pick<int64_t>({0, 0, 1});
    recipe.channels = choices.Pick<int64_t>({1, 2, 3, 4});
    recipe.in = sparse ? Shape{55, 128} : Shape{5, choices.Pick<int64_t>({1, 3, 7})};
    recipe.out = {choices.Pick<int64_t>({1, 3, 9}), choices.Pick<int64_t>({3, 8, 9})};
    recipe.batch = sparse ? UncachedElements(recipe) / (recipe.channels * 55 * 128) + 1 : 131;
    CheckEverywhere(Build(recipe));
  }
}

// A lane is a channel, also where a row is shorter than a window.
ORTOPS_TEST(FewPointsOfDeepImages) {
  for (uint64_t seed = 0; seed < Scaled(36); ++seed) {
    Choices choices(seed + 1);
    Recipe recipe = SamplerRecipe("GridSample", seed);
    recipe.pattern = Pattern::kRandom;
    recipe.channels = 37;
    recipe.in = {choices.Between(1, 5), choices.Between(1, 5)};
    recipe.out = {1, choices.Between(1, 3)};
    CheckEverywhere(Build(recipe));
  }
}

// Each image of a tile takes a pass over its channels.
ORTOPS_TEST(SmallImagesWithManyChannels) {
  for (uint64_t seed = 0; seed < Scaled(24); ++seed) {
    Choices choices(seed + 1);
    Recipe recipe = SamplerRecipe("GridSample", seed);
    recipe.attributes["channels_last"] = int64_t{0};
    recipe.non_finite_pixels = seed % 2 == 0;
    recipe.batch = 3;
    recipe.channels = choices.Pick({5, 70});
    recipe.in = choices.Pick<Shape>({{5, 7}, {1, 32}, {9, 1}});
    recipe.out = {1, choices.Pick({15, 16, 20, 41})};
    CheckEverywhere(Build(recipe));
  }
}

// Whole planes are prefetched for the sampler, and the pixels of later points for the correlation.
ORTOPS_TEST(ScatteredPoints) {
  for (uint64_t seed = 0; seed < Scaled(6); ++seed) {
    Recipe recipe = seed % 2 == 0 ? SamplerRecipe("GridSample", seed) : RecipeFor("LocalCorrelation", {kFloat}, seed);
    recipe.pattern = Pattern::kRandom;
    recipe.batch = 2;
    recipe.channels = 7;
    recipe.in = {151, 173};
    recipe.out = {131, 8};
    CheckEverywhere(Build(recipe));
  }
}

// The planes do not fit the cache together, so the channels go in groups.
ORTOPS_TEST(ScatteredPointsInLargePlanes) {
  Recipe recipe = RecipeFor("GridSample", {kDouble, kFloat}, 0);
  recipe.attributes["channels_last"] = int64_t{0};
  recipe.pattern = Pattern::kRandom;
  recipe.batch = 1;
  recipe.channels = 5;
  recipe.in = {UncachedElements(recipe) / 3 / 401, 401};
  recipe.out = {151, 173};
  CheckEverywhere(Build(recipe));
}

// Queries list their pixels, unless those are short or scattered.
ORTOPS_TEST(CorrelationsWithAndWithoutLists) {
  for (uint64_t seed = 0; seed < Scaled(48); ++seed) {
    Choices choices(seed + 1);
    Recipe recipe = SeededRecipe(FindOperator("LocalCorrelation"), seed, 1);
    recipe.pattern = choices.Pick({Pattern::kShifted, Pattern::kWindows, Pattern::kRandom, Pattern::kWild});
    recipe.channels = cpu::kMostUnlistedChannels + choices.Pick({-43, 0, 1, 19});
    recipe.in = recipe.in.size() == 2 ? Shape{19, 47} : Shape{5, 7, 31};
    recipe.out = choices.Pick<Shape>({{61, 9}, {2, 530}, {40, 1}});
    CheckEverywhere(Build(recipe));
  }
}

// Planar features are turned a few queries at a time, and images a few at a time. A query may span several plans.
ORTOPS_TEST(PlanarCorrelations) {
  for (uint64_t seed = 0; seed < Scaled(40); ++seed) {
    Choices choices(seed + 1);
    Recipe recipe = SeededRecipe(FindOperator("LocalCorrelation"), seed, 1);
    recipe.attributes["planar_image"] = static_cast<int64_t>(seed % 5 != 4);
    recipe.in = recipe.in.size() == 2 ? Shape{19, 17} : Shape{5, 7, 9};
    recipe.batch = 2;
    recipe.channels = choices.Pick({1, 3, 21});
    recipe.out = choices.Pick<Shape>({{601, 1}, {101, 7}, {2, 530}, {1, 3}});
    if (seed % 8 == 0) {
      recipe.channels = cpu::kTurnedFeatureBytes / static_cast<int64_t>(SizeOf(recipe.overload->inputs[0])) / 3;
      recipe.channels *= seed % 16 == 0 ? 1 : 4;
      recipe.in = {5, 7};
      recipe.batch = seed % 16 == 0 ? 7 : 1;
      recipe.out = {5, 2};
    }
    CheckEverywhere(Build(recipe));
  }
}

// The planes do not fit the cache together, so their sums take several passes.
ORTOPS_TEST(ScatteredCorrelationsInLargePlanes) {
  for (uint64_t seed = 0; seed < Scaled(6); ++seed) {
    Recipe recipe = SeededRecipe(FindOperator("LocalCorrelation"), seed, 1);
    recipe.attributes["planar_image"] = int64_t{1};
    recipe.pattern = Pattern::kRandom;
    recipe.batch = 2;
    recipe.channels = 2 * cpu::kWarmPackBytes / static_cast<int64_t>(SizeOf(recipe.overload->inputs[0])) / 10000 + 1;
    recipe.in = {100, 100};
    recipe.out = {107, 3};
    CheckEverywhere(Build(recipe));
  }
}

// The pack holds only some of the channels.
ORTOPS_TEST(CorrelationsInImagesTooDeepForOnePack) {
  for (uint64_t seed = 0; seed < Scaled(6); ++seed) {
    Recipe recipe = SeededRecipe(FindOperator("LocalCorrelation"), seed, 1);
    recipe.attributes["planar_image"] = int64_t{1};
    recipe.pattern = seed % 2 == 0 ? Pattern::kWindows : Pattern::kRandom;
    recipe.batch = 2;
    recipe.channels = cpu::kUnnoticedPackBytes / static_cast<int64_t>(SizeOf(recipe.overload->inputs[0])) / 10000 + 5;
    recipe.in = {100, 100};
    recipe.out = {7, 9};
    CheckEverywhere(Build(recipe));
  }
}

// Whole rows of a window are loaded, except at the end of the last planes.
ORTOPS_TEST(CorrelationsInImagesNarrowerThanAWindow) {
  for (uint64_t seed = 0; seed < Scaled(36); ++seed) {
    Recipe recipe = SeededRecipe(FindOperator("LocalCorrelation"), seed, 1);
    recipe.attributes["planar_image"] = int64_t{1};
    recipe.attributes["mode"] = std::string(seed % 4 == 0 ? "linear" : "cubic");
    recipe.pattern = Pattern::kRandom;
    recipe.channels = 5;
    recipe.in.assign(recipe.in.size(), seed % 5 == 0 ? 1 : 40);
    recipe.in.back() = static_cast<int64_t>(seed % 3) + 1;
    recipe.out = {31, 3};
    CheckEverywhere(Build(recipe));
  }
}

// A lane is a point, for all channels or for those that are left over.
ORTOPS_TEST(AttentionWithFewChannels) {
  for (uint64_t seed = 0; seed < Scaled(18); ++seed) {
    Recipe recipe = SeededRecipe(FindOperator("DeformableAttention"), seed, 1);
    recipe.pattern = Pattern::kRandom;
    recipe.non_finite_pixels = seed % 4 == 0;
    recipe.channels = Shape{1, 2, cpu::kAttentionChannels + 1}[seed % 3];
    recipe.in = seed % 2 == 0 ? Shape{7, 9} : Shape{3, 5, 1};
    recipe.out = {71, 7};
    CheckEverywhere(Build(recipe));
  }
}

// Their vectors reach past a pixel, so the last pixels of a tensor and the last points of a row take another path.
ORTOPS_TEST(ChannelsLastPixelsThatShareVectors) {
  for (uint64_t seed = 0; seed < Scaled(54); ++seed) {
    Choices choices(seed + 1);
    Recipe recipe = SamplerRecipe("GridSample", seed);
    recipe.attributes["channels_last"] = int64_t{1};
    recipe.pattern = choices.Pick({Pattern::kInside, Pattern::kShifted, Pattern::kSmooth});
    recipe.batch = 2;
    recipe.channels = choices.Pick<int64_t>({2, 3, 4});
    recipe.in = seed % 4 == 3 ? Shape{7, 9, 35} : Shape{19, 35};
    recipe.out = seed % 4 == 3 ? Shape{3, 7, 32} : Shape{18, 32};
    CheckEverywhere(Build(recipe));
  }
}

// Each axis grows, shrinks or stays, over several bands and over several chunks of a band.
ORTOPS_TEST(ResizeInBands) {
  for (uint64_t seed = 0; seed < Scaled(27); ++seed) {
    const uint64_t variant = seed * 10 % 27;  // a part of the seeds still varies every axis
    Recipe recipe = RecipeFor("ResizeTrilinear", {seed % 4 == 3 ? DataType::kFloat16 : kFloat, DataType::kInt64}, seed);
    recipe.attributes["channels_last"] = static_cast<int64_t>(seed % 5 == 4);
    recipe.non_finite_pixels = seed % 2 == 0;
    recipe.batch = 1;
    recipe.channels = 2;
    recipe.in = {3, 61, 144};
    recipe.out = {Shape{7, 3, 2}[variant % 3], Shape{150, 61, 40}[variant / 3 % 3], Shape{301, 144, 59}[variant / 9]};
    CheckEverywhere(Build(recipe));
  }
}

ORTOPS_TEST(ResizeOfPixelsThatAreRowsOfTheirOwn) {
  for (uint64_t seed = 0; seed < Scaled(6); ++seed) {
    Recipe recipe = RecipeFor("ResizeTrilinear", {seed % 2 == 0 ? kFloat : DataType::kFloat16, DataType::kInt64}, seed);
    recipe.attributes["channels_last"] = int64_t{1};
    recipe.batch = 2;
    recipe.channels = cpu::kWidestPixel + 3;
    recipe.in = {2, 3, 4};
    recipe.out = {1 + static_cast<int64_t>(seed % 3), 5, 3};
    CheckEverywhere(Build(recipe));
  }
}

// From 12 MiB on, outputs are written past the cache, in aligned lines: rows of 104 directly, and of 105 through a
// buffer.
ORTOPS_TEST(OutputsLargerThanTheCache) {
  for (const char* name : {"ResizeTrilinear", "ResizeNearest", "AffineGrid"}) {
    for (uint64_t seed = 0; seed < Scaled(2); ++seed) {
      Recipe recipe = RecipeFor(name, {seed % 2 == 0 ? kDouble : kFloat}, seed);
      recipe.batch = seed % 2 == 0 ? 1 : 2;
      recipe.channels = 3;
      recipe.in = {9, 40, 51};
      recipe.out = {51, 101, seed % 2 == 0 ? 105 : 104};
      CheckEverywhere(Build(recipe));
    }
  }
}

// These leave in half vectors.
ORTOPS_TEST(Float16OutputsLargerThanTheCache) {
  Recipe recipe = RecipeFor("ResizeTrilinear", {DataType::kFloat16, DataType::kInt64});
  recipe.attributes["channels_last"] = int64_t{0};
  recipe.batch = recipe.channels = 1;
  recipe.in = {9, 40, 51};
  recipe.out = {cpu::kStreamingBytes / (2L * 101 * 112) + 1, 101, 112};
  CheckEverywhere(Build(recipe));
}

}  // namespace
}  // namespace ortops::testing
