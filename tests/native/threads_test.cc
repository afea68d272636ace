// Results do not depend on threads. Under ThreadSanitizer this also shows that tasks and runs share nothing.
#include <future>

#include "tests/native/check.h"

namespace ortops::testing {
namespace {

void CheckSchedules(const Case& call, size_t* most_tasks) {
  ForEachTarget(call, [&](const cpu::Target& target) {
    TestHost host;
    const Results serial = Run(call, target.run, host);
    *most_tasks = std::max(*most_tasks, host.MostTasks());
    for (const Schedule schedule : {Schedule{Guard::kBefore, 1, true}, {Guard::kAfter, 2}, {Guard::kBefore, 7}}) {
      Report(CompareBits(serial, Run(call, target.run, schedule)));
    }
  });
}

ORTOPS_TEST(SameBitsUnderEverySchedule) {
  for (const Operator& op : Operators()) {
    size_t most_tasks = 0;
    for (uint64_t seed = 0; seed < Scaled(9) || (most_tasks < 3 && seed < 100); ++seed) {
      CheckSchedules(Build(SeededRecipe(op, 3'000'000 + 5 * seed, 400'000)), &most_tasks);
    }
    Check(most_tasks >= 3, "no case was shared among threads");
  }
}

// With 4, 8 or 16 lanes in turn, there is room to pack the channels only once, so a second thread gathers them.
ORTOPS_TEST(PackingAndGatheringGiveTheSameBits) {
  const Pattern patterns[] = {Pattern::kSmooth, Pattern::kRandom, Pattern::kTies, Pattern::kRotated, Pattern::kSmooth};
  for (uint64_t seed = 0; seed < Scaled(18); ++seed) {
    const DataType image = Choices(seed).Pick({DataType::kFloat32, DataType::kFloat16, DataType::kBFloat16});
    Recipe recipe = RecipeFor("GridSample", {image, DataType::kFloat32}, seed);
    recipe.attributes["mode"] = std::string(seed % 4 == 3 ? "cubic" : "linear");
    recipe.attributes["channels_last"] = int64_t{0};
    recipe.pattern = patterns[seed % 5];
    recipe.non_finite_pixels = true;
    recipe.batch = 1;
    recipe.channels = Shape{4, 7, 15}[seed % 3];
    recipe.in = {Shape{200, 140, 90}[seed % 3], 130};
    recipe.out = {300, 301};
    size_t most_tasks = 0;
    CheckSchedules(Build(recipe), &most_tasks);
  }
}

// The same for two to four channels, whose copy is as large as the image.
ORTOPS_TEST(InterleavingAndGatheringGiveTheSameBits) {
  const Shape images[] = {{230, 229}, {33, 40, 41}, {52'001, 1}, {1, 229, 230}};
  for (uint64_t seed = 0; seed < Scaled(12); ++seed) {
    Recipe recipe = RecipeFor("GridSample", {DataType::kFloat32, DataType::kFloat32}, seed);
    recipe.attributes["mode"] = std::string(seed % 8 == 0 || seed == 6 ? "cubic" : "linear");
    recipe.attributes["channels_last"] = int64_t{0};
    recipe.pattern = Choices(seed).Pick({Pattern::kSmooth, Pattern::kRotated, Pattern::kTies});
    recipe.non_finite_pixels = seed % 5 == 4;
    recipe.batch = 1;
    recipe.channels = 2 + static_cast<int64_t>(seed % 3);
    recipe.in = images[seed % 4];
    recipe.out = recipe.in.size() == 2 ? Shape{300, 301} : Shape{30, 31, 97};
    size_t most_tasks = 0;
    CheckSchedules(Build(recipe), &most_tasks);
  }
}

// Points scatter into shared pixels, and the work is split by how many tasks really overlap. So tasks must be long.
ORTOPS_TEST(SameImageGradientUnderEverySchedule) {
  for (uint64_t seed = 0; seed < Scaled(20); ++seed) {
    Recipe recipe = SeededRecipe(FindOperator("GridSampleGrad"), seed, 1);
    recipe.wanted[0] = true;
    recipe.batch = 1;
    recipe.channels = Choices(seed).Pick({1, 3, 9});
    recipe.in = recipe.in.size() == 2 ? Shape{41, 67} : Shape{11, 13, 17};
    recipe.out = recipe.in.size() == 2 ? Shape{300, 301} : Shape{17, 23, 131};
    size_t most_tasks = 0;
    CheckSchedules(Build(recipe), &most_tasks);
  }
}

ORTOPS_TEST(ConcurrentRuns) {
  for (const Operator& op : Operators()) {
    for (uint64_t seed = 0; seed < Scaled(6); ++seed) {
      // Runs of different shapes, so that a table that one leaves behind would be wrong for the next.
      const Case calls[] = {Build(SeededRecipe(op, seed, 50'000)),
                            Build(SeededRecipe(op, seed + op.overloads.size(), 50'000))};
      SetContext(Describe(calls[0]) + " beside " + Describe(calls[1]));
      std::future<Results> runs[4];
      for (size_t i = 0; i < 4; ++i) {
        runs[i] = std::async(std::launch::async, [&, i] { return Run(calls[i % 2], cpu::Run, {Guard::kAfter, 2}); });
      }
      for (size_t i = 0; i < 4; ++i) Report(CompareBits(runs[i].get(), Run(calls[i % 2], cpu::Run)));
    }
  }
}

}  // namespace
}  // namespace ortops::testing
