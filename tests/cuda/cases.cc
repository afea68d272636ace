#include "tests/cuda/cases.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace ortops::testing {
namespace {

constexpr DataType kFloat = DataType::kFloat32;

DataType Widened(DataType type) { return type == DataType::kFloat16 || type == DataType::kBFloat16 ? kFloat : type; }

// The same call with its 16-bit tensors in float32.
Case InFloat32(Case call) {
  std::vector<DataType> types = call.overload->inputs;
  std::transform(types.begin(), types.end(), types.begin(), Widened);
  call.overload = &*std::find_if(call.op->overloads.begin(), call.op->overloads.end(),
                                 [&](const Overload& overload) { return overload.inputs == types; });
  for (Array& input : call.inputs) {
    if (!input.given || Widened(input.type) == input.type) continue;
    Array wide = Zeros(kFloat, input.shape);
    for (int64_t i = 0; i < wide.Count(); ++i) wide.Set(i, input.Get(i));
    input = std::move(wide);
  }
  return call;
}

// Repeats the array along one axis.
void Tile(Array& array, size_t axis, int64_t times) {
  const Shape inner(array.shape.begin() + static_cast<ptrdiff_t>(axis), array.shape.end());
  const auto block = static_cast<ptrdiff_t>(Product(inner) * SizeOf(array.type));
  std::vector<uint8_t> bytes;
  for (auto first = array.bytes.begin(); first != array.bytes.end(); first += block) {
    for (int64_t i = 0; i < times; ++i) bytes.insert(bytes.end(), first, first + block);
  }
  array.bytes = std::move(bytes);
  array.shape[axis] *= times;
}

// More levels than fit in a kernel's argument. The weights keep the copies apart.
Case WithManyLevels(Case call) {
  constexpr int64_t kTimes = 9;
  Tile(call.inputs[0], 1, kTimes);
  Tile(call.inputs[1], 0, kTimes);
  Tile(call.inputs[2], 3, kTimes);
  Tile(call.inputs[3], 3, kTimes);
  if (call.inputs[4].given) Tile(call.inputs[4], 0, kTimes);
  for (Array* array : {&call.inputs[0], &call.inputs[3]}) {
    for (int64_t i = 0; i < array->Count(); ++i) array->Set(i, array->Get(i) * static_cast<double>(i % 11) / 16);
  }
  return call;
}

// Each of four variants: planar or packed, and an image or a volume. An operator without volumes gets narrow rows.
void SetVariant(Recipe& recipe, bool packed, bool second_half) {
  const bool only_images = recipe.Is("Resize2D") || recipe.Is("RoiAlign");
  const bool only_volumes = recipe.IsResize() && !recipe.Reduces() && !only_images;
  const bool over_depth = recipe.Reduces() && packed && second_half;
  if (recipe.attributes.count("channels_last") > 0) recipe.attributes["channels_last"] = int64_t{packed && !over_depth};
  if (recipe.Reduces()) recipe.attributes["axis"] = int64_t{over_depth ? 2 : 1};
  recipe.wanted = {true, true};
  recipe.batch = 2;
  recipe.channels = packed ? 32 : 3;
  recipe.in = {3, 5};
  recipe.out = {3, only_images && second_half ? 7 : 8};
  if (only_images || !(second_half || only_volumes)) return;
  recipe.in.insert(recipe.in.begin(), 4);
  if (!recipe.Is("DeformableAttention") && !recipe.Is("LocalCorrelation")) recipe.out.insert(recipe.out.begin(), 2);
}

// Kernels are compiled per type, rank, mode and layout, which chance alone would not cover.
void ForEachVariant(const Operator& op, const Overload& overload, uint64_t& seed,
                    const std::function<void(const Case&)>& visit) {
  std::vector<std::string> modes = {"nearest", "linear", "cubic"};
  if (&op == &FindOperator("Resize2D")) {
    modes.erase(modes.begin());
  } else if (IsLabelType(overload.inputs[0]) || !op.samples) {
    modes.resize(1);
  }
  for (const std::string& mode : modes) {
    for (int variant = 0; variant < 4; ++variant) {
      Choices choices(++seed);
      Recipe recipe = DrawRecipe(op, overload, choices, 400);
      if (recipe.attributes.count("mode") > 0) recipe.attributes["mode"] = mode;
      SetVariant(recipe, variant % 2 == 1, variant >= 2);
      visit(Build(recipe));
    }
  }
}

}  // namespace

void ForEachCase(const std::function<void(const Case&)>& visit) {
  const auto named = [&](const Case& call) {
    SetContext(Describe(call));
    visit(call);
  };
  uint64_t variant_seed = 0;
  for (const Operator& op : Operators()) {
    if (op.devices == Devices::kCpu) continue;
    for (uint64_t seed = 0; seed < Scaled(100); ++seed) {
      named(Build(SeededRecipe(op, 9'000'000 + seed, seed % 17 == 0 ? 20'000 : 1500)));
    }
  }
  for (const Operator& op : Operators()) {
    if (op.devices == Devices::kCpu) continue;
    const std::string name = op.name;
    if (name == "MatrixWarp" || name == "FieldWarp" || name == "WindowSample") continue;  // GridSample's kernels
    for (const Overload& overload : op.overloads) ForEachVariant(op, overload, variant_seed, named);
  }
  for (uint64_t seed = 0; seed < Scaled(12); ++seed) {
    named(WithManyLevels(Build(SeededRecipe(FindOperator("DeformableAttention"), seed, 60))));
    // Enough long rows for a thread's points to lie above one another, and for a tree of three levels.
    for (const char* name : {"GridSample", "MatrixWarp", "FieldWarp", "WindowSample", "AffineGridGrad"}) {
      Recipe recipe = SeededRecipe(FindOperator(name), seed, 300);
      recipe.channels = 1;
      std::fill(recipe.out.begin(), recipe.out.end(), 1);
      recipe.out[0] = 35;
      recipe.out.back() = 33;
      named(Build(recipe));
    }
    // Each element of dX has enough readers for a team, and with the longer rows for several strips.
    Recipe enlarged = SeededRecipe(FindOperator("ResizeTrilinearGrad"), seed, 300);
    enlarged.batch = 1;
    enlarged.channels = 2;
    enlarged.in = {3, 2, 3};
    enlarged.out = {4, 11, seed % 2 == 0 ? 13 : 290};
    named(Build(enlarged));
  }
}

bool IsRepeatable(const Case& call) {
  return !call.Is("GridSampleGrad") || call.Flag("deterministic") || !call.wanted[0];
}

cuda::Tuning AsIfLarge(int64_t busy_threads) {
  cuda::Tuning tuning;
  tuning.busy_threads = busy_threads;
  return tuning;
}

cuda::Tuning AsIfHuge() {
  cuda::Tuning tuning = AsIfLarge(50);
  tuning.max_blocks = 2;
  tuning.narrow_count = 0;
  return tuning;
}

Oracle::Oracle(const Case& call) : call_(call), reference_(Reference(call)), near_cpu_(reference_) {
  if (call.Is("ResizeNearest") || (call.Is("GridSample") && call.Text("mode") == "nearest")) {
    exact_ = Run(call, cpu::Run);
    return;
  }
  // Two correct results are at most the reference's range apart.
  const Results on_cpu = Run(InFloat32(call), cpu::Run);
  for (size_t output = 0; output < on_cpu.size(); ++output) {
    const std::vector<double> values = Values(on_cpu[output]);
    const double rounding = on_cpu[output].type == DataType::kUint8 ? 0.5 : 0;
    for (size_t i = 0; i < values.size(); ++i) {
      Range& range = near_cpu_[output].ranges[i];
      const double width = range.high - range.low + rounding;
      if (!std::isfinite(values[i]) || !std::isfinite(width) || width < 0) continue;
      range.low = values[i] - width;
      range.high = values[i] + width;
    }
  }
}

void Oracle::Check(const Results& results) const {
  Report(Compare(call_, reference_, results));
  const std::string problem = exact_.empty() ? Compare(call_, near_cpu_, results) : CompareBits(exact_, results);
  if (!problem.empty()) Report("unlike the CPU kernel: " + problem);
}

}  // namespace ortops::testing
