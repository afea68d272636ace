// What only the emulator can check, and the registrations, which need no device.
#include <cmath>
#include <limits>
#include <map>
#include <stdexcept>

#include "cpp_ops/ort/narrowed_scales.h"
#include "cuda_ops/divisor.h"
#include "tests/cuda/cases.h"
#include "tests/cuda/device.h"
#include "tests/cuda/emulator.h"
#include "tests/cuda/runtime_node.h"

namespace ortops::testing {
namespace {

Results RunEmulated(const Case& call, const cuda::Tuning& tuning, Guard guard = Guard::kAfter) {
  const Tuned tuned(tuning);
  return Run(call, cuda::Run, {guard});
}

Results RunReversed(const Case& call, const cuda::Tuning& tuning) {
  const struct Restore {
    ~Restore() { CurrentEmulation() = {}; }
  } restore;
  CurrentEmulation().reversed = true;
  return RunEmulated(call, tuning, Guard::kBefore);
}

ORTOPS_TEST(GeometryOfLargeTensorsGivesTheSameBits) {
  size_t count = 0;
  ForEachCase([&](const Case& call) {
    const Results results = RunReversed(call, AsIfLarge(++count % 2 == 0 ? 100 : 1));
    IsRepeatable(call) ? Report(CompareBits(RunEmulated(call, {}), results)) : Oracle(call).Check(results);
  });
}

ORTOPS_TEST(ChannelGroupsStayWithinTheLaunchLimit) {
  Recipe recipe = RecipeFor("GridSample", {DataType::kFloat32});
  recipe.attributes["channels_last"] = int64_t{0};
  recipe.batch = 1;
  recipe.channels = 4 * cuda::kMaxGroups + 9;
  recipe.in = recipe.out = {1, 1};
  const Case call = Build(recipe);
  Oracle(call).Check(RunEmulated(call, {}));
}

// One scale for the whole tensor would round the small gradient to zero.
ORTOPS_TEST(DeterministicSumsKeepSmallAndNonFiniteTerms) {
  const double terms[][2] = {{1e30, 1e30},      {3e-30, 1e-30},          {kInfinity, 1}, {-kInfinity, -kInfinity},
                             {std::nan(""), 1}, {kInfinity, -kInfinity}, {0, 0},         {0x1p-149, 0x1p-149}};
  constexpr int64_t kPixels = std::size(terms);
  for (const DataType type : {DataType::kFloat32, DataType::kFloat64}) {
    Case call = Build(RecipeFor("GridSampleGrad", {type, type, type}));
    call.attributes = {{"mode", std::string("nearest")}, {"deterministic", int64_t{1}}};
    call.wanted = {true, false};
    call.inputs[0] = Zeros(type, {1, 1, kPixels, 2});
    call.inputs[1] = Zeros(type, {1, 1, 1, kPixels});
    call.inputs[2] = Zeros(type, {1, kPixels, 2, 2});
    Results expected = {Zeros(type, {1, 1, 1, kPixels})};
    for (int64_t pixel = 0; pixel < kPixels; ++pixel) {
      for (const int64_t point : {2 * pixel, 2 * pixel + 1}) {
        call.inputs[0].Set(point, terms[pixel][point % 2]);
        call.inputs[2].Set(2 * point, static_cast<double>(2 * pixel + 1) / kPixels - 1);
      }
      expected[0].Set(pixel, call.inputs[0].Get(2 * pixel) + call.inputs[0].Get(2 * pixel + 1));
    }
    Report(CompareBits(expected, RunEmulated(call, {})));
  }
}

template <class Index>
void CheckDivisors(uint64_t bits) {
  Choices choices(1);
  const auto draw = [&] { return static_cast<Index>(choices.Bits() >> (64 - bits) >> choices.Bits() % bits); };
  for (uint64_t i = 0; i < 20'000; ++i) {
    const Index value =
        i < 3 * bits ? std::max<Index>(static_cast<Index>((uint64_t{1} << i / 3) + i % 3 - 1), 1) : draw() / 2 + 1;
    const Index most = std::numeric_limits<Index>::max();
    for (const Index number : {Index{0}, draw(), most, most / value * value, most / value * value - 1}) {
      Index quotient = number;
      const Index remainder = cuda::Divisor<Index>(value).Peel(quotient);
      if (quotient == number / value && remainder == number % value) continue;
      Report(std::to_string(number) + " / " + std::to_string(value) + " gives " + std::to_string(quotient));
    }
  }
}

ORTOPS_TEST(DivisorsAreExact) {
  CheckDivisors<int32_t>(31);
  CheckDivisors<int64_t>(63);
}

ORTOPS_TEST(FailedLaunchBecomesAStatus) {
  for (const Operator& op : Operators()) {
    if (op.devices == Devices::kCpu) continue;
    const Case call = Build(SeededRecipe(op, 0, 50));
    RuntimeNode runtime(call, device::Stream());
    for (size_t i = 0; i < kMaxInputs; ++i) {
      const Array& input = call.inputs[i];
      runtime.inputs[i] = {input.bytes.data(), input.type, input.shape, input.given};
    }
    std::string message = "no error";
    CurrentEmulation().launches_fail = true;
    try {
      runtime.Compute();
    } catch (const std::runtime_error& error) {
      message = error.what();
    }
    CurrentEmulation() = {};
    Check(message == std::string(op.name) + ": the emulated launch failed", op.name + (" gives " + message));
  }
}

ORTOPS_TEST(OldRuntimesKeepScratchMemoryForEachStream) {
  Recipe recipe = RecipeFor("GridSampleGrad", {DataType::kFloat16});
  recipe.wanted = {true, true};
  const Case call = Build(recipe);
  RuntimeNode runtime(call, device::Stream());
  for (size_t i = 0; i < kMaxInputs; ++i) {
    const Array& input = call.inputs[i];
    runtime.inputs[i] = {input.bytes.data(), input.type, input.shape, input.given};
  }
  runtime.Compute();
  runtime.Compute();
  Check(runtime.scratch_memory.size() == 1, "a stream does not reuse its block");
  runtime.stream = &runtime;
  try {
    runtime.Compute();
  } catch (const std::runtime_error&) {  // NOLINT(*-empty-catch): the emulator launches on its own stream only
  }
  Check(runtime.scratch_memory.size() == 2, "two streams share a block");
  runtime.kernel.reset();
  Check(runtime.blocks_freed == 2, "the blocks outlive their kernel");
}

ORTOPS_TEST(RegistrationsNameProviderTypesAndMemory) {
  // Per input: d on the device, h on the host.
  const std::map<std::string, std::string> memory = {
      {"GridSample", "dd"},         {"GridSampleGrad", "ddd"},       {"MatrixWarp", "ddh"},
      {"FieldWarp", "ddh"},         {"WindowSample", "ddd"},         {"DeformableAttention", "dhddh"},
      {"AffineGrid", "dh"},         {"AffineGridGrad", "d"},         {"ResizeNearest", "dh"},
      {"ResizeTrilinear", "dhh"},   {"ResizeTrilinearGrad", "dhhh"}, {"Resize2D", "dh"},
      {"ResizeArgMax", "dhd"},      {"ResizeSoftmaxSum", "dhdd"},    {"RoiAlign", "ddd"},
      {"LocalCorrelation", "dddd"},
  };
  size_t registrations = 0;
  for (const Operator& op : Operators()) {
    SetContext(op.name);
    for (const Overload& overload : op.overloads) {
      const size_t forms = ort::FindScales(op, overload) ? 2 : 1;  // also with float16 scales
      registrations += forms;
      if (op.devices == Devices::kCpu) continue;
      registrations += forms;
      const OrtCustomOp& custom = FindCudaOp({&op, &overload, {}});
      std::string places;
      for (size_t i = 0; i < custom.GetInputTypeCount(&custom); ++i) {
        const OrtMemType type = custom.GetInputMemoryType(&custom, i);
        places += type == OrtMemTypeCPUInput ? 'h' : type == OrtMemTypeDefault ? 'd' : '?';
      }
      Check(places == memory.at(op.name), "the inputs lie at " + places);
      std::vector<DataType> outputs(custom.GetOutputTypeCount(&custom));
      for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = static_cast<DataType>(custom.GetOutputType(&custom, i));
      Check(outputs == overload.outputs, "the output types differ from the table's");
    }
  }
  Check(RegisteredOps().size() == registrations, "each overload must be registered once for each of its devices");
}

}  // namespace
}  // namespace ortops::testing
