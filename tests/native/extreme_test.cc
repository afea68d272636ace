// Shapes at and past the limits of the vector kernels, where scalar code takes over.
#include "cpp_ops/cpu/scalar/scalar.h"
#include "tests/native/check.h"

namespace ortops::testing {
namespace {

constexpr DataType kDouble = DataType::kFloat64;
constexpr int64_t kLongestVectorAxis = 0x400000;

// Float32 cannot place a point on such an axis, so coordinates are double.
Recipe LongAxisRecipe(const std::string& name, DataType image, uint64_t seed) {
  if (name == "GridSampleGrad" || name == "LocalCorrelation") return RecipeFor(name, {image, image, kDouble}, seed);
  if (name == "DeformableAttention") return RecipeFor(name, {image, DataType::kInt64, kDouble}, seed);
  if (name == "RoiAlign") return RecipeFor(name, {kDouble}, seed);
  return RecipeFor(name, {image, kDouble}, seed);
}

// Both overloads of this can be called, and the first wins where the job has a scalar kernel.
template <class Kind>
auto RunAsScalar(const Kind& job, Host& host, int /*preferred*/) -> decltype(cpu::RunScalar(job, host)) {
  cpu::RunScalar(job, host);
}
template <class Kind>
void RunAsScalar(const Kind& job, Host& host, double /*fallback*/) {
  cpu::Run(job, host);
}

// Shapes that select the scalar kernels are too large to try in every variant, so call them on small ones.
ORTOPS_TEST(ScalarKernels) {
  const auto kernel = [](const Job& job, Host& host) {
    std::visit([&](const auto& kind) { RunAsScalar(kind, host, 0); }, job);
  };
  for (const Operator& op : Operators()) {
    for (uint64_t seed = 0; seed < Scaled(5 * op.overloads.size()); ++seed) {
      const Case call = Build(SeededRecipe(op, 4'000'000 + seed, seed % 41 == 0 ? 80'000 : 1000));
      SetContext("scalar " + Describe(call));
      CheckKernel(call, Reference(call), kernel);
    }
  }
}

ORTOPS_TEST(SamplersOnLongAxes) {
  const char* names[] = {"GridSample", "GridSampleGrad", "DeformableAttention", "MatrixWarp",
                         "FieldWarp",  "WindowSample",   "LocalCorrelation",    "RoiAlign"};
  const char* modes[] = {"linear", "cubic", "nearest"};
  for (uint64_t seed = 0; seed < Scaled(8); ++seed) {
    Choices choices(seed);
    const std::string name = names[seed % 8];
    const DataType image = choices.Pick({DataType::kFloat32, kDouble, DataType::kFloat16});
    Recipe recipe = LongAxisRecipe(name, image, seed);
    if (recipe.op->samples) recipe.attributes["mode"] = std::string(modes[seed % 3]);
    recipe.wanted = {true, true};
    recipe.batch = recipe.channels = 1;
    recipe.in.assign(recipe.in.size(), 1);
    recipe.in[seed % recipe.in.size()] = kLongestVectorAxis + (seed % 5 == 4 ? 0 : 3);
    recipe.pattern = choices.Pick({Pattern::kInside, Pattern::kSmooth, Pattern::kWild});
    CheckEverywhere(Build(recipe));
  }
}

// An image takes a volume's depth into its height.
Shape WithRank(size_t rank, const Shape& volume) {
  return rank == 3 ? volume : Shape{volume[0] * volume[1], volume[2]};
}

void CheckResizes(int64_t channels, const Shape& small, const Shape& large) {
  for (const Operator& op : Operators()) {
    for (uint64_t seed = 0; Node{&op, nullptr, {}}.IsResize() && seed < Scaled(8); ++seed) {
      Recipe recipe = SeededRecipe(op, 5 * seed + channels, 1);
      if (recipe.Reduces() && seed >= 4) break;  // they have one layout
      if (!recipe.Reduces()) recipe.attributes["channels_last"] = static_cast<int64_t>(seed / 2 % 2);
      recipe.batch = 2;
      recipe.channels = channels;
      recipe.in = WithRank(recipe.in.size(), seed % 2 == 0 ? small : large);
      recipe.out = WithRank(recipe.in.size(), seed % 2 == 0 ? large : small);
      CheckEverywhere(Build(recipe));
    }
  }
}

ORTOPS_TEST(ResizeByFactorsInTheThousands) {
  CheckResizes(2, {2, 1, 2}, {1, 2, 9001});
  CheckResizes(1, {2, 2, 3}, {1, 5003, 2});
  CheckResizes(3, {1, 3, 1}, {4100, 2, 1});
}

ORTOPS_TEST(ResizeOfLongRows) {
  CheckResizes(1, {1, 2, 4500}, {2, 3, 9001});
  CheckResizes(5, {1, 1, 150}, {1, 2, 4097});
}

ORTOPS_TEST(ResizeOfLongAxes) {
  const char* names[] = {"ResizeTrilinear", "ResizeTrilinearGrad", "ResizeNearest", "Resize2D", "ResizeArgMax"};
  for (uint64_t i = 0; i < Scaled(5); ++i) {
    Recipe recipe = RecipeFor(names[i % 5], {DataType::kFloat32}, 0);
    recipe.batch = 1;
    recipe.channels = recipe.Reduces() ? 2 : 1;
    recipe.in = WithRank(recipe.in.size(), {1, 1, 1000});
    recipe.out = WithRank(recipe.in.size(), {1, 1, kLongestVectorAxis + 3});
    CheckEverywhere(Build(recipe));
  }
}

ORTOPS_TEST(ResizeOfThousandsOfChannels) {
  CheckResizes(1000, {1, 2, 3}, {2, 1, 7});
  CheckResizes(4099, {1, 2, 2}, {2, 1, 3});
}

ORTOPS_TEST(SamplersOfThousandsOfChannels) {
  for (const Operator& op : Operators()) {
    for (uint64_t seed = 0; (op.samples || &op == &FindOperator("RoiAlign")) && seed < Scaled(8); ++seed) {
      Recipe recipe = SeededRecipe(op, seed, 1);
      recipe.channels = seed % 2 == 0 ? 4099 : 300;
      recipe.in.back() = 5;
      recipe.out.back() = seed % 2 == 0 ? 3 : 170;
      CheckEverywhere(Build(recipe));
    }
  }
}

ORTOPS_TEST(LongOutputRows) {
  for (const Operator& op : Operators()) {
    for (uint64_t seed = 0; seed < Scaled(4); ++seed) {
      Recipe recipe = SeededRecipe(op, 3 * seed, 1);
      recipe.in.assign(recipe.in.size(), 6);
      recipe.out.back() = 9001;
      CheckEverywhere(Build(recipe));
    }
  }
}

}  // namespace
}  // namespace ortops::testing
