// The strategies that rest on regular points or narrow data, and the packs of gradients, regions and tiny volumes.
#include <algorithm>
#include <cmath>

#include "tests/native/check.h"
#include "tests/native/harness/units.h"
#include "tests/native/strategies.h"

namespace ortops::testing {
namespace {

using cpu::Strategy;

constexpr DataType kFloat = DataType::kFloat32;
constexpr DataType kByte = DataType::kUint8;
constexpr int64_t kWidestVector = 16;

// CheckEverywhere, for a case that must reach the strategy on AVX-512, or stepped rows on AVX2.
void CheckThrough(Strategy strategy, const Case& call, bool chosen = false) {
  SetContext(Describe(call));
  Run(call, [&](const Job& job, Host& /*host*/) {
    const int64_t lanes = strategy == Strategy::kStepped ? kWidestVector / 2 : kWidestVector;
    const auto strategies = StrategiesFor(job, {"", lanes, nullptr, nullptr});
    const auto found = std::find(strategies.begin(), strategies.end(), strategy);
    Check(chosen ? found == strategies.begin() : found != strategies.end(), "it does not reach " + NameOf(strategy));
  });
  CheckEverywhere(call);
}

Recipe Sampler(const char* name, DataType type, const char* mode, bool channels_last, uint64_t seed) {
  Recipe recipe = RecipeFor(name, {type, kFloat}, seed);
  recipe.attributes["mode"] = std::string(mode);
  recipe.attributes["channels_last"] = static_cast<int64_t>(channels_last);
  recipe.batch = 2;
  return recipe;
}

// A wild matrix would go to the scalar kernels.
void SetPattern(Recipe& recipe, Pattern pattern) {
  recipe.pattern = pattern == Pattern::kWild && recipe.Is("MatrixWarp") ? Pattern::kFar : pattern;
}

// Without its sizes.
Recipe WarpInSquares(const char* mode, uint64_t seed, Choices& choices) {
  const char* names[] = {"GridSample", "MatrixWarp", "FieldWarp"};
  const Pattern patterns[] = {Pattern::kRotated, Pattern::kSmooth, Pattern::kWild, Pattern::kRotated, Pattern::kTies};
  const DataType type = choices.Pick({kFloat, kFloat, kByte, DataType::kFloat16, DataType::kBFloat16});
  Recipe recipe = Sampler(names[seed % 3], type, mode, false, seed);
  SetPattern(recipe, patterns[seed % 5]);
  recipe.non_finite_pixels = choices.OneIn(3);
  recipe.channels = choices.Between(1, 2);
  return recipe;
}

// Strips that end inside a square and past one, at all the image's edges, with squares that no table holds.
ORTOPS_TEST(Squares) {
  for (uint64_t seed = 0; seed < Scaled(90); ++seed) {
    Choices choices(seed + 1);
    Recipe recipe = WarpInSquares("linear", seed, choices);
    recipe.in = recipe.out = seed % 2 == 0 ? Shape{choices.Between(33, 40), choices.Pick<int64_t>({48, 131, 150})}
                                           : Shape{choices.Between(2, 6), choices.Between(8, 11), 49};
    if (choices.OneIn(4)) recipe.in.back() = choices.Between(8, 60);
    CheckThrough(Strategy::kSquares, Build(recipe));
  }
}

// Windows start in every row of a table, up to images that are just one.
ORTOPS_TEST(CubicSquares) {
  for (uint64_t seed = 0; seed < Scaled(45); ++seed) {
    Choices choices(seed + 1);
    Recipe recipe = WarpInSquares("cubic", seed, choices);
    recipe.out = {choices.Between(33, 40), choices.Pick<int64_t>({35, 48, 131})};
    recipe.in = choices.Pick<Shape>({recipe.out, {10, 16}, {45, recipe.out[1] + 9}, {30, 30}});
    CheckThrough(Strategy::kSquares, Build(recipe));
  }
}

// Blocks of one run and of many, in each size of a group of channels, up to the last pixels of the tensor.
ORTOPS_TEST(PermutedRuns) {
  const Pattern patterns[] = {Pattern::kShifted, Pattern::kSmooth, Pattern::kRotated, Pattern::kWild, Pattern::kTies};
  for (uint64_t seed = 0; seed < Scaled(45); ++seed) {
    Choices choices(seed + 1);
    Recipe recipe = Sampler(choices.Pick({"GridSample", "FieldWarp", "MatrixWarp"}),
                            choices.Pick({kFloat, DataType::kInt32}), "nearest", false, seed);
    SetPattern(recipe, patterns[seed % 5]);
    recipe.channels = static_cast<int64_t>(seed % 9) + 1;
    recipe.in = choices.Pick<Shape>({{4, 4}, {17, 1}, {9, 11}, {37, 70}});
    recipe.out = choices.OneIn(2) ? recipe.in : Shape{33, 67};
    CheckThrough(Strategy::kPermuted, Build(recipe));
  }
}

// Runs that are shorter than the ring, end inside a block, or are cut into tasks.
ORTOPS_TEST(RollingRuns) {
  const Pattern patterns[] = {Pattern::kRotated, Pattern::kSmooth, Pattern::kWild, Pattern::kFar, Pattern::kTies};
  for (uint64_t seed = 0; seed < Scaled(40); ++seed) {
    Choices choices(seed + 1);
    const DataType type = choices.Pick({kFloat, kByte, DataType::kInt16, DataType::kInt64});
    Recipe recipe = Sampler("GridSample", type, "nearest", false, seed);
    recipe.attributes["planar_grid"] = int64_t{0};
    recipe.pattern = patterns[seed % 5];
    recipe.channels = 1;
    recipe.in = recipe.out = choices.Pick<Shape>({{3, 5}, {9, 11}, {32, 48}, {37, 41}, {2, 17, 19}, {5, 16, 16}});
    if (seed % 20 == 0) recipe.out = recipe.in = {cpu::kSampleTaskElements / 255 + 1, 255};
    CheckThrough(Strategy::kRolling, Build(recipe));
  }
}

ORTOPS_TEST(OutputsThatSkipTheCache) {
  Recipe recipe = Sampler("GridSample", kFloat, "linear", false, 0);
  recipe.pattern = Pattern::kRotated;
  recipe.non_finite_pixels = true;
  recipe.channels = 4;
  recipe.in = {171, 523};
  recipe.out = {cpu::kStreamingBytes / 4 / (recipe.batch * recipe.channels * 528) + 1, 528};
  const Case call = Build(recipe);
  ForEachTarget(call, [&](const cpu::Target& target) {
    if (target.lanes < kWidestVector) return;
    const Results gathered = Run(call, Forced(target, Strategy::kGathered));
    for (const Strategy strategy : {Strategy::kSquares, Strategy::kPacked, Strategy::kInterleaved}) {
      Report(CompareBits(gathered, Run(call, Forced(target, strategy))));
    }
  });
}

Array WithoutPerspective(const Array& matrices) {
  const int64_t columns = matrices.shape[2];
  const int64_t kept = (columns - 1) * columns;
  Array affine = Zeros(kFloat, {matrices.shape[0], columns - 1, columns});
  for (int64_t i = 0; i < affine.Count(); ++i) {
    affine.Set(i, matrices.Get(i / kept * matrices.shape[1] * columns + i % kept));
  }
  return affine;
}

// Rows of several tiles that end inside a block, with spans that are whole, partial and empty.
ORTOPS_TEST(SteppedRows) {
  const Pattern patterns[] = {Pattern::kRotated, Pattern::kInside, Pattern::kFar, Pattern::kSmooth, Pattern::kTies};
  for (uint64_t seed = 0; seed < Scaled(60); ++seed) {
    Choices choices(seed + 1);
    const DataType type = choices.Pick({kFloat, kByte, kByte, DataType::kFloat16, DataType::kBFloat16});
    Recipe recipe = Sampler("MatrixWarp", type, seed % 3 == 0 ? "nearest" : "linear", false, seed);
    recipe.attributes["padding_mode"] = std::string("zeros");
    recipe.pattern = patterns[seed % 5];
    recipe.non_finite_pixels = choices.OneIn(3);
    recipe.channels = choices.Between(1, 2);
    recipe.in = recipe.out = seed % 2 == 0 ? Shape{choices.Between(31, 35), choices.Pick<int64_t>({64, 75, 267})}
                                           : Shape{choices.Between(1, 5), choices.Between(8, 11), 67};
    if (choices.OneIn(4)) recipe.in.back() = choices.Between(2, 9);
    Case call = Build(recipe);
    call.inputs[1] = WithoutPerspective(call.inputs[1]);
    CheckThrough(Strategy::kStepped, call);
  }
}

// Every point reads the window that ends the tensor, or one near it. A guard page follows.
ORTOPS_TEST(SteppedBytesStopAtTheImagesEnd) {
  for (const double row : {2.5, 3.5, 4.0}) {
    Recipe recipe = Sampler("MatrixWarp", kByte, "linear", false, 0);
    recipe.attributes["padding_mode"] = std::string("zeros");
    recipe.attributes["units"] = std::string("pixels");
    recipe.batch = recipe.channels = 1;
    recipe.in = {5, 2};
    recipe.out = {4, 64};
    Case call = Build(recipe);
    call.inputs[1] = Zeros(kFloat, {1, 2, 3});
    call.inputs[1].Set(2, 0.25);
    call.inputs[1].Set(5, row);
    CheckThrough(Strategy::kStepped, call, true);
  }
}

// Cells at any angle, up to those that no table holds, over every edge and in strips that end inside a vector.
ORTOPS_TEST(ShuffledBytes) {
  for (uint64_t seed = 0; seed < Scaled(120); ++seed) {
    Choices choices(seed + 1);
    Recipe recipe = Sampler("MatrixWarp", kByte, seed % 2 == 0 ? "nearest" : "linear", false, seed);
    recipe.attributes["padding_mode"] = std::string("zeros");
    recipe.attributes["units"] = std::string("pixels");
    recipe.shared = Shared::kNeither;
    recipe.channels = 1;
    recipe.in = {choices.Pick<int64_t>({16, 17, 45}), choices.Pick<int64_t>({16, 23, 290})};
    recipe.out = {choices.Between(1, 39), choices.Pick<int64_t>({5, 32, 75, 267})};
    Case call = Build(recipe);
    call.inputs[1] = Zeros(kFloat, {2, 2, 3});
    for (int64_t n = 0; n < 2; ++n) {
      const double angle = choices.OneIn(3) ? std::acos(0.0) * choices.Pick({0, 1, 2, 3}) : choices.Uniform(-4, 4);
      const double step = choices.OneIn(2) ? choices.Pick({0.5, 1.0, 2.0}) : choices.Uniform(0, 2.1);
      const double turn[2][2] = {{std::cos(angle), -std::sin(angle)}, {std::sin(angle), std::cos(angle)}};
      for (int64_t k = 0; k < 2; ++k) {
        double shift = std::round(2 * choices.Uniform(-3, static_cast<double>(recipe.in[1 - k]) + 3)) / 2;
        for (int64_t j = 0; j < 2; ++j) {
          call.inputs[1].Set(6 * n + 3 * k + j, step * turn[k][j]);
          shift -= step * turn[k][j] * std::floor(static_cast<double>(recipe.out[1 - j]) / 2);
        }
        call.inputs[1].Set(6 * n + 3 * k + 2, choices.OneIn(30) ? choices.Pick({-4e4, 7e4}) : shift);
      }
    }
    CheckThrough(Strategy::kShuffled, call);
  }
}

Recipe Frame(const char* name, uint64_t seed) {
  Choices choices(seed + 1);
  const bool cubic = seed / 2 % 2 == 1;
  Recipe recipe = Sampler(name, kByte, cubic ? "cubic" : "linear", true, seed);
  recipe.channels = 3 + static_cast<int64_t>(seed % 2);
  recipe.in = {(cubic ? 4 : 2) + choices.Pick<int64_t>({0, 1, 30}), cubic ? 512 : 256};
  if (choices.OneIn(3)) std::swap(recipe.in[0], recipe.in[1]);
  recipe.out = {9, choices.Pick<int64_t>({5, 64, 141})};
  return recipe;
}

// On the shortest axes that take it. The tolerance shrinks with the largest pixel, so some images are dark.
ORTOPS_TEST(FixedPointKeepsTheTolerance) {
  const char* names[] = {"GridSample", "MatrixWarp", "FieldWarp"};
  const Pattern patterns[] = {Pattern::kRandom, Pattern::kRotated, Pattern::kWild, Pattern::kSmooth, Pattern::kInside};
  for (uint64_t seed = 0; seed < Scaled(60); ++seed) {
    Recipe recipe = Frame(names[seed % 3], seed);
    SetPattern(recipe, patterns[seed % 5]);
    Case call = Build(recipe);
    const int brightest = Choices(seed).Pick({0, 1, 255});
    for (uint8_t& pixel : call.inputs[0].bytes) pixel = brightest == 0 ? pixel : pixel % 2 * brightest;
    CheckThrough(Strategy::kFixedPoint, call, true);
  }
}

ORTOPS_TEST(FixedPointKeepsWholePixelsAndConstants) {
  for (uint64_t seed = 0; seed < 8; ++seed) {
    Recipe recipe = Frame("MatrixWarp", seed);
    recipe.attributes["units"] = std::string("pixels");
    recipe.attributes["padding_mode"] = std::string("border");
    recipe.shared = Shared::kNeither;
    recipe.out = recipe.in;
    Case call = Build(recipe);
    call.inputs[1] = Zeros(kFloat, {1, 2, 3});
    for (const int64_t at : {0, 4}) call.inputs[1].Set(at, 1);
    for (const bool constant : {false, true}) {
      ForEachTarget(call, [&](const cpu::Target& target) {
        Check(Run(call, target.run)[0].bytes == call.inputs[0].bytes, constant ? "a constant moved" : "a pixel moved");
      });
      std::fill(call.inputs[0].bytes.begin(), call.inputs[0].bytes.end(), seed < 4 ? 255 : 77);
      for (int64_t at = 0; at < 6; ++at) call.inputs[1].Set(at, std::sin(static_cast<double>(at + seed)));
    }
  }
}

// A shift by half a pixel makes every odd sum of two neighbours a tie.
ORTOPS_TEST(FixedPointRoundsTiesToEven) {
  Recipe recipe = Frame("MatrixWarp", 0);
  recipe.attributes["units"] = std::string("pixels");
  Case call = Build(recipe);
  call.inputs[1] = Zeros(kFloat, {1, 2, 3});
  for (const int64_t at : {0, 4}) call.inputs[1].Set(at, 1);
  call.inputs[1].Set(2, 0.5);
  ForEachTarget(call, [&](const cpu::Target& target) {
    Report(CompareBits(Run(call, target.run), Run(call, Forced(target, Strategy::kScalar))));
  });
}

// Windows in either order of their points, as WindowSample and as grids with one for each image or each row. They hang
// over every edge, and in the grids one point in some is out of place.
ORTOPS_TEST(Stencils) {
  for (uint64_t seed = 0; seed < Scaled(90); ++seed) {
    Choices choices(seed + 1);
    const bool grid = seed % 3 > 0;
    const DataType type = choices.Pick({kFloat, kFloat, DataType::kFloat16, DataType::kBFloat16});
    Recipe recipe = Sampler(grid ? "GridSample" : "WindowSample", type, "linear", false, seed);
    recipe.attributes["padding_mode"] = std::string("zeros");
    if (grid) recipe.attributes["planar_grid"] = int64_t{0};
    const auto box = choices.Pick<Shape>({{9, 9}, {7, 7}, {4, 4}, {16, 16}, {3, 11}});
    const int64_t points = Product(box);
    recipe.batch = seed % 3 == 1 ? 23 : 2;
    recipe.channels = choices.Between(1, 3);
    recipe.non_finite_pixels = choices.OneIn(4);
    recipe.in = choices.Pick<Shape>({{27, 65}, {17, 33}, {5, 33}, {33, 2}});
    recipe.out = seed % 3 == 1 ? box : Shape{17, points};
    Case call = Build(recipe);
    const UnitSystem units(call);
    const bool by_rows = choices.OneIn(2);
    Array& positions = call.inputs[1];
    for (int64_t run = 0; run < positions.Count() / 2 / (grid ? points : 1); ++run) {
      for (int k = 0; k < 2; ++k) {
        const int64_t length = recipe.in[1 - k];
        double corner = run == 0 ? 0.25 : choices.Uniform(-18, static_cast<double>(length) + 2);
        if (choices.OneIn(6)) corner = std::round(corner);
        if (run > 0 && choices.OneIn(20)) corner = choices.Pick({1e30, -1e9, std::nan("")});
        if (!grid) positions.Set(2 * run + k, units.FromPixel(corner, length));
        for (int64_t p = 0; p < points; ++p) {
          const auto place = static_cast<double>((k == 0) == by_rows ? p % box[1] : p / box[1]);
          const double slip = run > 0 && choices.OneIn(8 * points) ? 0.01 : 0;
          if (grid) positions.Set(2 * (run * points + p) + k, units.FromPixel(corner + place + slip, length));
          if (!grid) call.inputs[2].Set(2 * p + k, place / units.PixelsPerUnit(length));
        }
      }
    }
    CheckThrough(Strategy::kStencils, call, true);
  }
}

// The points lie on whole pixels, but for the first, whose weights they would share.
ORTOPS_TEST(StencilsKeepAnInfinitePixelToItsTaps) {
  Recipe recipe = Sampler("GridSample", kFloat, "linear", false, 0);
  recipe.attributes["padding_mode"] = std::string("zeros");
  recipe.attributes["planar_grid"] = int64_t{0};
  recipe.attributes["align_corners"] = int64_t{1};
  recipe.non_finite_pixels = false;
  recipe.batch = recipe.channels = 1;
  recipe.in = {17, 17};
  recipe.out = {5, 5};
  Case call = Build(recipe);
  call.inputs[0].Set(4 * 17 + 4, INFINITY);
  for (int64_t i = 0; i < 50; ++i) {
    const int64_t place = i % 2 == 0 ? i / 2 % 5 : i / 10;
    call.inputs[1].Set(i, static_cast<double>(place + 3) / 8 - 1 - (i < 2 ? 0x1p-23 : 0));
  }
  CheckThrough(Strategy::kStencils, call, true);
}

ORTOPS_TEST(AnImageForManySmallGridsIsPackedOnce) {
  Recipe recipe = Sampler("GridSample", kFloat, "linear", false, 0);
  recipe.shared = Shared::kImage;
  recipe.batch = 150;
  recipe.channels = 41;
  recipe.in = {31, 33};
  recipe.out = {5, 7};
  CheckThrough(Strategy::kPacked, Build(recipe), true);
}

ORTOPS_TEST(PacksOfHalfAVector) {
  for (uint64_t seed = 0; seed < Scaled(24); ++seed) {
    Recipe recipe = Sampler("GridSample", seed % 3 == 0 ? DataType::kFloat16 : kFloat, "linear", false, seed);
    recipe.channels = 5 + static_cast<int64_t>(seed % 4);
    recipe.in = seed % 5 < 3 ? Shape{21, 35} : Shape{5, 7, 11};
    recipe.out = seed % 5 < 3 ? Shape{33, 71} : Shape{3, 9, 71};
    CheckThrough(Strategy::kPacked, Build(recipe), true);
  }
}

// Narrow types leave no room for a whole pack in float, so it is halved or moves.
ORTOPS_TEST(PacksWithinABudget) {
  for (uint64_t seed = 0; seed < Scaled(8); ++seed) {
    Recipe recipe = Sampler("GridSample", kByte, seed % 4 == 3 ? "cubic" : "linear", false, seed);
    recipe.pattern = Pattern::kSmooth;
    recipe.batch = 1;
    recipe.channels = seed % 2 == 0 ? 13 : 19;
    recipe.in = recipe.out = seed % 3 == 0 ? Shape{351, 41} : Shape{911, 41};
    CheckThrough(Strategy::kPacked, Build(recipe), true);
  }
}

// Bands end inside images and between them, and bins lie within them and across them.
ORTOPS_TEST(RegionsInBands) {
  for (uint64_t seed = 0; seed < Scaled(40); ++seed) {
    Choices choices(seed + 1);
    Recipe recipe = RecipeFor("RoiAlign", {seed % 3 == 0 ? DataType::kFloat16 : kFloat}, seed);
    recipe.pattern = static_cast<Pattern>(seed % kPatternCount);
    recipe.batch = choices.Between(2, 4);
    recipe.channels = choices.Between(1, 5);
    recipe.in = choices.Pick<Shape>({{211, 131}, {40, 701}});
    recipe.out = {choices.Between(1, 23), choices.Between(1, 5)};
    CheckThrough(Strategy::kPacked, Build(recipe));
  }
}

ORTOPS_TEST(PackedGradients) {
  for (uint64_t seed = 0; seed < Scaled(24); ++seed) {
    Choices choices(seed + 1);
    Recipe recipe = RecipeFor("GridSampleGrad", {seed % 3 == 0 ? DataType::kBFloat16 : kFloat}, seed);
    recipe.attributes["mode"] = std::string(seed % 4 == 0 ? "cubic" : "linear");
    recipe.attributes["channels_last"] = int64_t{0};
    recipe.wanted = {true, seed % 4 == 1};
    recipe.batch = choices.Between(1, 2);
    recipe.channels = choices.Pick<int64_t>({3, 6, 9, 17});
    recipe.in = recipe.out = seed % 5 < 4 ? Shape{19, 57} : Shape{5, 4, 19};
    CheckThrough(Strategy::kPacked, Build(recipe), true);
  }
}

ORTOPS_TEST(PackedRegionsAndTinyVolumes) {
  for (uint64_t seed = 0; seed < Scaled(32); ++seed) {
    Choices choices(seed + 1);
    const bool regions = seed % 2 == 0;
    Recipe recipe =
        RecipeFor(regions ? "RoiAlign" : "ResizeTrilinear", {seed % 3 == 0 ? DataType::kFloat16 : kFloat}, seed);
    if (!regions) recipe.attributes["channels_last"] = int64_t{0};
    recipe.batch = 2;
    recipe.channels = choices.Pick<int64_t>({16, 19});
    recipe.in = regions ? Shape{13, 19} : Shape{choices.Between(1, 5), 5, choices.Between(1, 7)};
    recipe.out = regions ? Shape{9, 9} : Shape{choices.Between(1, 7), 9, choices.Between(1, 16)};
    CheckThrough(Strategy::kPacked, Build(recipe), true);
  }
}

}  // namespace
}  // namespace ortops::testing
