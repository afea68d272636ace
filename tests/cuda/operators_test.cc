// The registered CUDA operators, through their entry points. This file runs on the emulator and on a GPU.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <stdexcept>

#include "tests/cuda/cases.h"
#include "tests/cuda/device.h"
#include "tests/cuda/runtime_node.h"
#include "tests/native/harness/known_answers.h"

namespace ortops::testing {
namespace {

void SkipWithoutDevice() {
  constexpr int kSkipped = 77;
  if (device::WhyMissing() == nullptr) return;
  std::printf("Skipped, because there is no GPU: %s\n", device::WhyMissing());
  std::exit(kSkipped);
}

// A case with its inputs in the memory that the operator asks for.
class DeviceCall {
 public:
  explicit DeviceCall(const Case& call, size_t misalignment = 0) : runtime(call, device::Stream()) {
    runtime.misalignment = misalignment;
    for (size_t i = 0; i < call.op->inputs.size(); ++i) {
      const Array& input = call.inputs[i];
      if (!input.given) continue;
      void* data = nullptr;
      if (runtime.op.GetInputMemoryType(&runtime.op, i) == OrtMemTypeCPUInput) {
        data = (on_host_[i] = input.bytes).data();
      } else {
        const size_t skipped = misalignment * SizeOf(input.type);
        on_device_[i] = device::Allocate(input.bytes.size() + skipped);
        data = static_cast<char*>(on_device_[i].get()) + skipped;
        device::Upload(data, input.bytes.data(), input.bytes.size());
      }
      runtime.inputs[i] = {data, input.type, input.shape, true};
    }
  }

  void ForgetHostInputs() { on_host_ = {}; }

  // Leaves poison behind, so that the next run must write everything again.
  Results TakeResults() {
    Results results(runtime.node.overload->outputs.size());
    for (size_t i = 0; i < results.size(); ++i) {
      const Tensor& output = runtime.outputs[i];
      if (!output.given) continue;
      results[i] = Zeros(output.type, output.shape);
      device::Download(results[i].bytes.data(), output.data, results[i].bytes.size());
      device::Poison(const_cast<void*>(output.data), results[i].bytes.size());
    }
    return results;
  }

  RuntimeNode runtime;

 private:
  std::array<std::vector<uint8_t>, kMaxInputs> on_host_;
  std::array<std::shared_ptr<void>, kMaxInputs> on_device_;
};

std::string ErrorOf(RuntimeNode& runtime) {
  try {
    runtime.Compute();
  } catch (const std::runtime_error& error) {
    return error.what();
  }
  return "no error";
}

ORTOPS_TEST(EveryCaseRunsAndReplaysFromAGraph) {
  SkipWithoutDevice();
  size_t count = 0;
  ForEachCase([&](const Case& call) {
    const Oracle oracle(call);
    if (++count % 5 == 0) {
      DeviceCall misaligned(call, 1);
      misaligned.runtime.Compute();
      oracle.Check(misaligned.TakeResults());
    }
    DeviceCall run(call);
    run.runtime.Compute();
    const Results first = run.TakeResults();
    oracle.Check(first);
    const auto replay = device::Capture([&] { run.runtime.Compute(); });
    run.ForgetHostInputs();
    replay();
    const Results replayed = run.TakeResults();
    IsRepeatable(call) ? Report(CompareBits(first, replayed)) : oracle.Check(replayed);
  });
}

// With the tuning as it is, no case is large enough for a walk of more than one step, or for 64-bit indices.
ORTOPS_TEST(EveryCaseRunsOnThePathsOfLargeTensors) {
  SkipWithoutDevice();
  cuda::Tuning alone = AsIfLarge(1);
  alone.team_threads = 0;
  cuda::Tuning huge = AsIfHuge();
  size_t count = 0;
  ForEachCase([&](const Case& call) {
    const Oracle oracle(call);
    alone.fuse_gradients = ++count % 3 != 0;
    huge.fuse_gradients = count % 2 != 0;
    for (const cuda::Tuning& tuning : {alone, huge}) {
      const Tuned tuned(tuning);
      DeviceCall run(call);
      run.runtime.Compute();
      oracle.Check(run.TakeResults());
    }
  });
}

ORTOPS_TEST(KnownAnswersOfResizesRegionsAndCorrelation) {
  SkipWithoutDevice();
  for (const KnownAnswer& known : KnownAnswers()) {
    SetContext(Describe(known.call));
    for (const cuda::Tuning& tuning : {cuda::Tuning{}, AsIfHuge()}) {
      const Tuned tuned(tuning);
      DeviceCall run(known.call);
      run.runtime.Compute();
      Report(known.Compare(run.TakeResults()));
    }
  }
}

ORTOPS_TEST(EmptyTensorsGiveTheCpuResults) {
  SkipWithoutDevice();
  for (const char* name :
       {"GridSample", "GridSampleGrad", "FieldWarp", "AffineGridGrad", "DeformableAttention", "LocalCorrelation"}) {
    for (uint64_t seed = 0; seed < 12; ++seed) {
      Recipe recipe = SeededRecipe(FindOperator(name), seed, 100);
      (seed % 2 == 0 ? recipe.batch : recipe.out.back()) = 0;
      const Case call = Build(recipe);
      SetContext(Describe(call));
      DeviceCall run(call);
      run.runtime.Compute();
      run.TakeResults();
      run.runtime.Compute();
      Report(CompareBits(Run(call, cpu::Run), run.TakeResults()));
    }
  }
}

ORTOPS_TEST(RegionsOutsideTheBatchGiveZeros) {
  SkipWithoutDevice();
  Case call = Build(RecipeFor("RoiAlign", {DataType::kFloat32}));
  const Shape shape = Run(call, cpu::Run)[0].shape;
  for (const int64_t index : {int64_t{-1}, call.inputs[0].shape[0], int64_t{1} << 32, INT64_MIN}) {
    call.inputs[2] = Int64Vector(Shape(shape[0], index));
    DeviceCall run(call);
    run.runtime.Compute();
    Report(CompareBits({Zeros(DataType::kFloat32, shape)}, run.TakeResults()));
  }
}

ORTOPS_TEST(FullArenaIsAnErrorAndTheNodeStaysUsable) {
  SkipWithoutDevice();
  Recipe recipe = RecipeFor("GridSampleGrad", {DataType::kFloat16});
  recipe.wanted = {true, true};
  const Case call = Build(recipe);
  DeviceCall run(call);
  run.runtime.out_of_memory = true;
  const std::string error = ErrorOf(run.runtime);
  Check(error == "GridSampleGrad: the arena is full", error);
  run.runtime.out_of_memory = false;
  run.runtime.Compute();
  Oracle(call).Check(run.TakeResults());
}

ORTOPS_TEST(SamplesTheFarEndOfAHugeChannel) {
  SkipWithoutDevice();
  constexpr int64_t kWidth = 65536;
  constexpr int64_t kHeight = 32770;  // two rows past 2^31 elements
  const auto image = device::Allocate(kWidth * kHeight);
  const uint8_t corner[] = {40, 80};
  for (const int64_t row : {kHeight - 2, kHeight - 1}) {
    device::Upload(static_cast<uint8_t*>(image.get()) + (row + 1) * kWidth - 2, corner, 2);
  }
  for (const auto& [mode, expected] : {std::pair{"linear", 70}, std::pair{"nearest", 80}}) {
    Case call = Build(RecipeFor("FieldWarp", {DataType::kUint8, DataType::kFloat32}));
    call.inputs[2].given = false;
    call.attributes = {{"mode", std::string(mode)}, {"displacement", int64_t{0}}};
    call.inputs[1] = Zeros(DataType::kFloat32, {1, 1, 1, 2});
    call.inputs[1].Set(0, kWidth - 1.25);
    call.inputs[1].Set(1, kHeight - 1.25);
    DeviceCall run(call);
    run.runtime.inputs[0] = {image.get(), DataType::kUint8, {1, 1, kHeight, kWidth}, true};
    run.runtime.Compute();
    const double value = run.TakeResults()[0].Get(0);
    Check(value == expected, std::string(mode) + " gives " + ortops::ToText(value));
  }
}

}  // namespace
}  // namespace ortops::testing
