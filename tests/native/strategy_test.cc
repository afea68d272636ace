// Which strategy a sampler gets, and that the kernels obey. CheckEverywhere forces each over the other tests' cases.
#include <algorithm>
#include <array>

#include "tests/native/check.h"

namespace ortops::testing {
namespace {

using cpu::Strategy;

constexpr DataType kFloat = DataType::kFloat32;
constexpr DataType kByte = DataType::kUint8;
constexpr Strategy kScalar = Strategy::kScalar;
constexpr Strategy kLast = Strategy::kChannelsLast;
constexpr Strategy kGathered = Strategy::kGathered;
constexpr Strategy kPacked = Strategy::kPacked;
constexpr Strategy kInterleaved = Strategy::kInterleaved;
constexpr Strategy kStepped = Strategy::kStepped;
constexpr Strategy kShuffled = Strategy::kShuffled;
constexpr Strategy kSquares = Strategy::kSquares;
constexpr Strategy kFixed = Strategy::kFixedPoint;
constexpr std::array<int64_t, 3> kLanes = {4, 8, 16};

// A MatrixWarp of one image.
struct Warp {
  const char* what;
  int64_t channels;
  Shape in, out;
  std::array<Strategy, 3> expected;  // for each of kLanes
  DataType type = kFloat;
  const char* mode = "linear";
  bool channels_last = false;
  bool turned = false;  // by a right angle
};

Case CaseOf(const Warp& warp) {
  Recipe recipe = RecipeFor("MatrixWarp", {warp.type, kFloat});
  recipe.attributes["mode"] = std::string(warp.mode);
  recipe.attributes["units"] = std::string("normalized");
  recipe.attributes["channels_last"] = static_cast<int64_t>(warp.channels_last);
  recipe.attributes["padding_mode"] = std::string("zeros");
  recipe.non_finite_pixels = false;
  recipe.batch = 1;
  recipe.channels = warp.channels;
  recipe.in = warp.in;
  recipe.out = warp.out;
  Case call = Build(recipe);
  const auto rank = static_cast<int64_t>(warp.in.size());
  call.inputs[1] = Zeros(kFloat, {1, rank, rank + 1});
  for (int64_t k = 0; k < rank; ++k) call.inputs[1].Set(k * (rank + 1) + (warp.turned && k < 2 ? 1 - k : k), 0.93);
  SetContext(warp.what);
  return call;
}

void CheckChoice(const Warp& warp) {
  Run(CaseOf(warp), [&](const Job& job, Host& /*host*/) {
    for (size_t i = 0; i < kLanes.size(); ++i) {
      const Strategy chosen = cpu::ChooseStrategy(std::get<SampleJob>(job), kLanes[i]);
      const std::string text = "with " + std::to_string(kLanes[i]) + " lanes it is " + NameOf(chosen);
      Check(chosen == warp.expected[i], text + ", not " + NameOf(warp.expected[i]));
      Check(cpu::CanRun(chosen, std::get<SampleJob>(job), kLanes[i]), text + ", which cannot run it");
    }
  });
}

std::vector<Warp> SmallWarps() {
  const Shape plane = {40, 50};
  const Shape wide = {64, 64};
  const Shape volume = {9, 10, 30};
  const std::array gathered = {kGathered, kGathered, kGathered};
  const std::array packed = {kPacked, kPacked, kPacked};
  const std::array interleaved = {kGathered, kInterleaved, kInterleaved};
  const std::array squares = {kGathered, kInterleaved, kSquares};
  const std::array shuffled = {kGathered, kShuffled, kShuffled};
  const std::array last = {kLast, kLast, kLast};
  const std::array fixed = {kLast, kFixed, kFixed};
  return {
      {"one channel", 1, plane, plane, {kGathered, kGathered, kSquares}},
      {"one wide channel", 1, wide, wide, {kGathered, kStepped, kSquares}},
      {"one wide channel, turned", 1, wide, wide, {kGathered, kGathered, kSquares}, kFloat, "linear", false, true},
      {"a wide mask", 1, wide, wide, shuffled, kByte, "nearest"},
      {"a wide mask that shrinks", 1, {160, 160}, wide, {kGathered, kStepped, kStepped}, kByte, "nearest"},
      {"wide labels", 1, wide, wide, {kGathered, kStepped, kStepped}, kFloat, "nearest"},
      {"grey bytes, turned", 1, wide, wide, shuffled, kByte, "linear", false, true},
      {"grey bytes narrower than a table", 1, {64, 15}, wide, {kGathered, kStepped, kSquares}, kByte},
      {"wide RGB", 3, wide, wide, squares},
      {"one channel that shrinks", 1, {100, 125}, plane, gathered},
      {"one narrow channel", 1, {50, 40}, {50, 40}, gathered},
      {"a volume", 1, {9, 12, 48}, {9, 12, 48}, {kGathered, kGathered, kSquares}},
      {"two channels", 2, plane, plane, squares},
      {"RGB", 3, plane, plane, squares},
      {"RGB bytes", 3, plane, plane, squares, kByte},
      {"narrow RGB", 3, {50, 40}, {50, 40}, interleaved},
      {"a long channels-last frame", 3, {9, 256}, plane, fixed, kByte, "linear", true},
      {"a shorter one", 3, {9, 255}, plane, last, kByte, "linear", true},
      {"a long cubic frame", 4, {512, 9}, plane, fixed, kByte, "cubic", true},
      {"a shorter cubic one", 4, {511, 9}, plane, last, kByte, "cubic", true},
      {"cubic RGB", 3, plane, plane, interleaved, kFloat, "cubic"},
      {"a field of vectors", 3, volume, volume, interleaved},
      {"a wide field of vectors", 3, {9, 12, 48}, {9, 12, 48}, interleaved},
      {"a cubic field of vectors", 3, volume, volume, gathered, kFloat, "cubic"},
      {"RGB with too few points for scratch", 3, {15, 17}, {15, 17}, gathered},
      {"RGB that shrinks", 3, plane, {20, 25}, gathered},
      {"a single column of RGB", 3, {300, 1}, plane, interleaved},
      {"RGB narrower than a window", 3, {300, 3}, plane, gathered, kFloat, "cubic"},
      {"four channels", 4, plane, plane, {kPacked, kInterleaved, kSquares}},
      {"five channels", 5, plane, plane, packed},
      {"five cubic channels", 5, plane, plane, {kPacked, kPacked, kSquares}, kFloat, "cubic"},
      {"nine channels", 9, plane, plane, packed},
      {"features", 35, volume, volume, packed, DataType::kFloat16, "cubic"},
      {"features at half the size", 32, plane, {20, 25}, packed},
      {"features at less than that", 32, plane, {20, 24}, gathered},
      {"tiny features", 32, {6, 6}, {6, 6}, packed},
      {"tiny features at fewer points", 32, {6, 6}, {5, 6}, {kPacked, kGathered, kGathered}},
      {"features of one column", 32, {300, 1}, plane, packed},
      {"features narrower than a cubic window", 32, {300, 3}, plane, gathered, kFloat, "cubic"},
      {"bytes whose pack must move", 16, {200, 200}, {200, 200}, packed, kByte},
      {"turned bytes whose pack would outgrow them",
       16,
       {200, 200},
       {200, 200},
       {kPacked, kGathered, kSquares},
       kByte,
       "linear",
       false,
       true},
      {"float64 features", 32, plane, plane, gathered, DataType::kFloat64},
      {"nearest features", 32, plane, plane, packed, kFloat, "nearest"},
      {"nearest features at half the size", 32, plane, {20, 25}, gathered, kFloat, "nearest"},
      {"nearest RGB", 3, plane, plane, interleaved, kFloat, "nearest"},
      {"nearest RGB bytes", 3, plane, plane, gathered, kByte, "nearest"},
      {"channels-last RGB", 3, plane, plane, last, kFloat, "linear", true},
  };
}

ORTOPS_TEST(ChoicesByChannelsSizeTypeAndFilter) {
  for (const Warp& warp : SmallWarps()) CheckChoice(warp);
}

ORTOPS_TEST(ChoicesForLargeImages) {
  const Shape frame = {513, 512};  // of four floats, just past the shared cache
  CheckChoice({"a cubic frame", 4, frame, frame, {kPacked, kInterleaved, kInterleaved}, kFloat, "cubic"});
  CheckChoice({"a frame", 4, frame, frame, {kPacked, kStepped, kSquares}});
  CheckChoice({"a turned frame", 4, frame, frame, {kPacked, kGathered, kSquares}, kFloat, "linear", false, true});
  CheckChoice(
      {"a turned cubic frame", 4, frame, frame, {kPacked, kInterleaved, kSquares}, kFloat, "cubic", false, true});
  CheckChoice({"the longest vector axis", 1, {1, 0x400000}, {1, 9}, {kGathered, kGathered, kGathered}, kByte});
  CheckChoice({"a longer one", 1, {1, 0x400001}, {1, 9}, {kScalar, kScalar, kScalar}, kByte});
}

ORTOPS_TEST(ChoicesByGridAndBatch) {
  const auto chosen = [](Pattern pattern, int64_t batch, int64_t channels, const Shape& in, const Shape& out,
                         const char* mode = "linear") {
    Recipe recipe = RecipeFor("GridSample", {kFloat, kFloat});
    recipe.attributes["mode"] = std::string(mode);
    recipe.attributes["planar_grid"] = int64_t{0};
    recipe.attributes["channels_last"] = int64_t{0};
    recipe.shared = Shared::kNeither;
    recipe.pattern = pattern;
    recipe.batch = batch;
    recipe.channels = channels;
    recipe.in = in;
    recipe.out = out;
    Strategy strategy = kScalar;
    Run(Build(recipe),
        [&](const Job& job, Host& /*host*/) { strategy = cpu::ChooseStrategy(std::get<SampleJob>(job), 16); });
    return strategy;
  };
  Check(chosen(Pattern::kRandom, 1, 16, {60, 75}, {25, 40}) == kPacked, "scattered points do not pay for a pack");
  Check(chosen(Pattern::kShifted, 1, 16, {60, 75}, {25, 40}) == kGathered, "as few neighbours do");
  Check(chosen(Pattern::kShifted, 2, 2, {64, 64}, {64, 64}) == kSquares, "a small batch is not sampled in squares");
  Check(chosen(Pattern::kShifted, 129, 2, {64, 64}, {64, 64}) == kInterleaved, "a large one is not interleaved");
  Check(chosen(Pattern::kShifted, 1, 1, {9, 12, 64}, {9, 12, 64}) == kGathered, "an upright volume is not gathered");
  Check(chosen(Pattern::kShifted, 1, 1, {64, 64}, {64, 64}, "nearest") == Strategy::kRolling, "labels do not roll");
  Check(chosen(Pattern::kShifted, 9, 1, {16, 16}, {16, 16}, "nearest") == kGathered, "small ones share no tile");
  Check(chosen(Pattern::kShifted, 1, 3, {9, 64}, {9, 64}, "nearest") == Strategy::kPermuted, "runs are not permuted");
  Check(chosen(Pattern::kShifted, 1, 3, {9, 32}, {9, 32}, "nearest") == kInterleaved, "short rows are");
  Check(chosen(Pattern::kRandom, 1, 3, {9, 64}, {9, 64}, "nearest") == kInterleaved, "scattered points are");
}

// The planar strategies give the same bits, so only their scratch space tells them apart.
size_t ScratchWritten(const Case& call, const Kernel& kernel) {
  struct Spy final : Host {
    void* Scratch(size_t bytes) override {
      memory = static_cast<uint8_t*>(host.Scratch(bytes));
      size = bytes;
      std::fill_n(memory, size, uint8_t{0});
      return memory;
    }
    void ParallelFor(size_t count, void (*task)(void*, size_t), void* state) override {
      host.ParallelFor(count, task, state);
    }
    void* Stream() override { return nullptr; }

    TestHost host;
    uint8_t* memory = nullptr;
    size_t size = 0;
  } spy;
  Run(call, [&](const Job& job, Host& /*host*/) { kernel(job, spy); });
  return spy.size - std::count(spy.memory, spy.memory + spy.size, uint8_t{0});
}

ORTOPS_TEST(ARunTakesTheChosenStrategy) {
  for (const Warp& warp : SmallWarps()) {
    const Case call = CaseOf(warp);
    ForEachTarget(call, [&](const cpu::Target& target) {
      const Strategy chosen = warp.expected.at(std::find(kLanes.begin(), kLanes.end(), target.lanes) - kLanes.begin());
      const size_t written = ScratchWritten(call, target.run);
      Check((written > 0) == (chosen == kPacked || chosen == kInterleaved), "it does not run " + NameOf(chosen));
      Check(written == ScratchWritten(call, Forced(target, chosen)), "its pack is not that of " + NameOf(chosen));
    });
  }
}

// Each leaves its own trace, even where it would never be chosen: a pack of some size, or sums in double.
ORTOPS_TEST(ForcingAStrategyRunsIt) {
  const Case call = CaseOf({"a few points of two channels", 2, {40, 50}, {5, 7}, {}});
  ForEachTarget(call, [&](const cpu::Target& target) {
    const size_t packed = ScratchWritten(call, Forced(target, kPacked));
    Check(packed > 0 && ScratchWritten(call, Forced(target, kGathered)) == 0, "packed is not told from gathered");
    if (target.lanes > 4) {
      const size_t interleaved = ScratchWritten(call, Forced(target, kInterleaved));
      Check(interleaved > 0 && interleaved < packed, "interleaved is not told from the others");
    }
    Check(!CompareBits(Run(call, target.run), Run(call, Forced(target, kScalar))).empty(), "scalar is not told apart");
  });
}

ORTOPS_TEST(ACorrelationCopiesOnlyAnImageThatItReadsMuchOf) {
  const auto check = [](int64_t channels, const Shape& points, Strategy expected) {
    Recipe recipe = RecipeFor("LocalCorrelation", {kFloat});
    recipe.attributes["planar_image"] = int64_t{1};
    recipe.batch = 1;
    recipe.channels = channels;
    recipe.in = {40, 50};
    recipe.out = points;
    Run(Build(recipe), [&](const Job& job, Host& /*host*/) {
      for (const int64_t lanes : kLanes) {
        const Strategy chosen = cpu::ChooseStrategy(std::get<CorrelationJob>(job), lanes);
        Check(chosen == expected, std::to_string(points[0]) + " queries are " + NameOf(chosen));
      }
    });
  };
  check(32, {200, 9}, kPacked);
  check(32, {10, 9}, kGathered);
  check(3, {1000, 9}, kGathered);
  check(1100, {100, 9}, kPacked);  // in several passes
}

}  // namespace
}  // namespace ortops::testing
