// Single rules of docs/operators.md, stated without the reference or to check it.
#include <cmath>

#include "tests/native/check.h"
#include "tests/native/harness/known_answers.h"

namespace ortops::testing {
namespace {

constexpr DataType kFloat = DataType::kFloat32;
constexpr int64_t kPoints = 37;  // whole vectors and a tail, on every target

// Samples the image [10, 20, 40, 80] at x.
Case RowCase(int rank, const std::string& mode, const std::string& padding, double x) {
  Case call{RecipeFor("GridSample", {kFloat, kFloat}), {}, "x = " + ortops::ToText(x)};
  call.attributes = {{"mode", mode}, {"padding_mode", padding}};
  call.inputs[0] = Zeros(kFloat, rank == 2 ? Shape{1, 1, 1, 4} : Shape{1, 1, 1, 1, 4});
  call.inputs[1] = Zeros(kFloat, rank == 2 ? Shape{1, 1, kPoints, 2} : Shape{1, 1, 1, kPoints, 3});
  for (int i = 0; i < 4; ++i) call.inputs[0].Set(i, std::ldexp(10, i));
  for (int64_t p = 0; p < kPoints; ++p) call.inputs[1].Set(p * rank, x);
  return call;
}

void CheckRow(const std::string& mode, const std::string& padding, double x, double answer, double tolerance) {
  for (const int rank : {2, 3}) {
    const Case call = RowCase(rank, mode, padding, x);
    CheckEverywhere(call);
    ForEachTarget(call, [&](const cpu::Target& target) {
      for (const double value : Values(Run(call, target.run)[0])) {
        Check(std::fabs(value - answer) <= tolerance, "gives " + ortops::ToText(value));
      }
    });
  }
}

ORTOPS_TEST(KnownAnswersOfResizesRegionsAndCorrelation) {
  for (const KnownAnswer& known : KnownAnswers()) {
    ForEachTarget(known.call, [&](const cpu::Target& target) { Report(known.Compare(Run(known.call, target.run))); });
  }
}

ORTOPS_TEST(KnownAnswersOfSamplers) {
  const double nan = std::nan("");
  const double tolerance = UnitTolerance(kFloat) * 4 * 80;
  for (const char* mode : {"nearest", "linear", "cubic"}) {
    for (const double x : {1e30, -1e30, kInfinity, -kInfinity, nan}) CheckRow(mode, "zeros", x, 0, 0);
    for (const double x : {1e7, 1e8, 1e30, kInfinity}) CheckRow(mode, "border", x, 80, tolerance);
    for (const double x : {-1e30, -kInfinity, nan}) CheckRow(mode, "border", x, 10, tolerance);
    for (const double x : {kInfinity, -kInfinity, nan}) CheckRow(mode, "reflection", x, 10, tolerance);
  }
  CheckRow("cubic", "border", 1.1, 81.89, tolerance);
  CheckRow("linear", "reflection", 1.5, 60, tolerance);
  CheckRow("nearest", "zeros", -0.5, 10, 0);  // pixel 0.5
  CheckRow("nearest", "zeros", 0, 40, 0);     // pixel 1.5
  CheckRow("nearest", "zeros", 0.5, 40, 0);   // pixel 2.5
}

// One bad pixel at a time, in each place of an image whose sizes make whole and half pixels exact.
ORTOPS_TEST(BadPixelsReachOnlyTheirTaps) {
  for (uint64_t seed = 0; seed < Scaled(72); ++seed) {
    Recipe recipe = RecipeFor("GridSample", {kFloat, kFloat}, seed);
    recipe.attributes["mode"] = std::string(seed % 2 == 0 ? "linear" : "cubic");
    const int64_t corner = recipe.Flag("align_corners") ? 1 : 0;
    recipe.in = seed % 3 == 0 ? Shape{2 + corner, 2 + corner, 4 + corner} : Shape{4 + corner, 8 + corner};
    recipe.out = seed % 3 == 0 ? Shape{3, 3, 11} : Shape{7, 19};
    recipe.batch = 1;
    recipe.channels = 2;
    recipe.pattern = seed % 4 < 2 ? Pattern::kTies : Pattern::kRandom;
    recipe.non_finite_pixels = false;
    const Case clean = Build(recipe);
    for (int64_t i = 0; i < clean.inputs[0].Count(); i += 3) {
      Case call = clean;
      call.origin += ", bad element " + std::to_string(i);
      call.inputs[0].Set(i, i % 2 == 0 ? std::nan("") : kInfinity);
      CheckEverywhere(call);
    }
  }
}

// A sum that underflows is -0.0, and adding a pixel that is no tap could turn it. Where the window is wider than the
// image, the samplers read different things for those.
ORTOPS_TEST(SumsThatUnderflowKeepTheirBitsInNarrowImages) {
  for (int64_t width = 1; width <= 4; ++width) {
    for (const char* mode : {"linear", "cubic"}) {
      Case call{RecipeFor("GridSample", {kFloat, kFloat}), {}, std::string(mode) + ", width " + std::to_string(width)};
      call.attributes = {{"mode", std::string(mode)}};
      Array& image = call.inputs[0] = Zeros(kFloat, {1, 2, 4, width});
      for (int64_t row = 0; row < 8; ++row) {
        image.Set((row + 1) * width - 1, -std::ldexp(1, -149));
        if (width > 1 || row % 4 == 0) image.Set(row * width, -1);
      }
      Array& grid = call.inputs[1] = Zeros(kFloat, {1, 16, 16, 2});
      for (int64_t point = 0; point < 256; ++point) {
        grid.Set(2 * point, 1 + 0.2 / static_cast<double>(width));  // 0.6 pixels past the last column
        grid.Set(2 * point + 1, point % 2 == 0 ? -0.25 : 0.75);
      }
      CheckEverywhere(call);
    }
  }
}

ORTOPS_TEST(GradientOfNoPointsIsZero) {
  for (uint64_t seed = 0; seed < 10; ++seed) {
    Recipe recipe = RecipeFor("GridSampleGrad", {kFloat, kFloat, kFloat}, seed);
    recipe.out.back() = 0;
    recipe.wanted = {true, true};
    const Case call = Build(recipe);
    ForEachTarget(call, [&](const cpu::Target& target) {
      const Results results = Run(call, target.run);
      Report(CompareBits({Zeros(kFloat, call.inputs[1].shape), Zeros(kFloat, call.inputs[2].shape)}, results));
    });
  }
}

ORTOPS_TEST(EmptyBatchGivesEmptyResults) {
  for (const Operator& op : Operators()) {
    Recipe recipe = SeededRecipe(op, 0, 200);
    recipe.wanted = {true, true};
    const Expected full = Reference(Build(recipe));
    recipe.batch = 0;
    const Case call = Build(recipe);
    ForEachTarget(call, [&](const cpu::Target& target) {
      const Results results = Run(call, target.run);
      for (size_t i = 0; i < full.size(); ++i) {
        Shape shape = full[i].shape;
        shape[0] = 0;
        Check(results[i].given && results[i].shape == shape, "gives shape " + ToText(results[i].shape));
      }
    });
  }
}

// The reference allows for ties and lost points. That must not add up to allowing anything.
ORTOPS_TEST(ReferenceNoticesOneWrongElement) {
  for (const Operator& op : Operators()) {
    constexpr int kCases = 60;
    int noticed = 0;
    for (int seed = 0; seed < kCases; ++seed) {
      const Case call = Build(SeededRecipe(op, seed, 300));
      Results results = Run(call, cpu::Run);
      Array& output = results[call.wanted[0] ? 0 : 1];
      const int64_t at = Choices(seed).Below(output.Count());
      const double value = output.Get(at);
      if (!IsFloating(output.type)) {
        output.bytes[at * SizeOf(output.type)] ^= 2U;
      } else {
        output.Set(at, std::isfinite(value) ? value + 0.02 * std::max(std::fabs(value), 1.0) : 0);
      }
      noticed += Compare(call, Reference(call), results).empty() ? 0 : 1;
    }
    SetContext(op.name);
    Check(noticed >= kCases * 3 / 4, "only " + std::to_string(noticed) + " wrong results were noticed");
  }
}

}  // namespace
}  // namespace ortops::testing
