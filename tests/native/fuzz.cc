// A libFuzzer target for all operators. The input picks a valid case, then edits its attributes, shapes and raw bits.
// Only a refusal or a result may follow; a case whose edits leave it valid must also match the reference.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <iterator>
#include <limits>

#include "cpp_ops/cpu/targets.h"
#include "tests/native/harness/recipe.h"
#include "tests/native/harness/run.h"
#include "tests/native/reference/reference.h"
#include "tests/native/strategies.h"

namespace ortops::testing {
namespace {

constexpr int64_t kMaxElements = 6000;
constexpr uint64_t kMaxOutputBytes = 65536;

int64_t DrawInteger(Choices& choices) {
  using Limits = std::numeric_limits<int64_t>;
  if (!choices.OneIn(4)) return choices.Between(-1, 40);
  if (choices.OneIn(2)) return static_cast<int64_t>(choices.Bits());
  const auto power = static_cast<int64_t>(std::exp2(choices.Below(63)));
  return choices.Pick({power, power - 1, power + 1, Limits::max(), Limits::min()});
}

void EditAttribute(Case& call, Choices& choices) {
  if (call.attributes.empty()) return;
  const auto entry = std::next(call.attributes.begin(), choices.Below(static_cast<int64_t>(call.attributes.size())));
  if (Shape* list = std::get_if<Shape>(&entry->second); list != nullptr && !choices.OneIn(4)) {
    (*list)[choices.Below(static_cast<int64_t>(list->size()))] = DrawInteger(choices);
    return;
  }
  if (auto* list = std::get_if<std::vector<float>>(&entry->second); list != nullptr && !list->empty()) {
    (*list)[choices.Below(static_cast<int64_t>(list->size()))] =
        SameBits<float>(static_cast<uint32_t>(choices.Bits(4)));
    return;
  }
  const int64_t kind = choices.Below(4);
  if (kind == 0) call.attributes.erase(entry);
  if (kind == 1) entry->second = DrawInteger(choices);
  if (kind == 2) entry->second = SameBits<float>(static_cast<uint32_t>(choices.Bits(4)));
  if (kind == 3) {
    std::string text(choices.Below(100), ' ');
    for (char& letter : text) letter = static_cast<char>(choices.Bits(1));
    entry->second = text;
  }
}

// Keeps the tensor one that a host could pass: huge lengths are possible only beside an empty axis.
void EditShape(Array& input, Choices& choices) {
  Shape shape = input.shape;
  const auto at = shape.begin() + choices.Below(static_cast<int64_t>(shape.size()) + 1);
  const int64_t length = std::max<int64_t>(DrawInteger(choices), 0);
  if (at == shape.end() || choices.OneIn(8)) {
    shape.insert(at, length);
  } else if (choices.OneIn(8)) {
    shape.erase(at);
  } else {
    *at = length;
  }
  double count = IsEmpty(shape) ? 0 : 1;
  for (size_t i = 0; count > 0 && i < shape.size(); ++i) count *= static_cast<double>(shape[i]);
  if (count > kMaxElements) return;
  input.shape = shape;
  input.bytes.resize(static_cast<size_t>(count) * SizeOf(input.type));
}

void EditElement(Array& input, Choices& choices) {
  if (input.Count() == 0) return;
  const int64_t at = choices.Below(input.Count());
  input.SetBits(at, input.type == DataType::kInt64 ? DrawInteger(choices) : choices.Bits(SizeOf(input.type)));
}

// The input whose bits the reference takes in any state, if there is one.
Array* Coordinates(Case& call) {
  if (call.Is("DeformConv")) return &call.inputs[2];
  if (!call.op->samples && !call.Is("RoiAlign")) return nullptr;
  const bool third = call.Is("GridSampleGrad") || call.Is("DeformableAttention") || call.Is("LocalCorrelation");
  return &call.inputs[third ? 2 : 1];
}

// Returns whether the reference still applies.
bool Edit(Case& call, Choices& choices) {
  const int64_t kind = choices.Below(16);
  if (kind < 8 && Coordinates(call) != nullptr) {
    EditElement(*Coordinates(call), choices);
    return true;
  }
  Array& input = call.inputs[choices.Below(static_cast<int64_t>(call.op->inputs.size()))];
  if (kind < 11) {
    EditElement(input, choices);
  } else if (kind < 14) {
    EditShape(input, choices);
  } else if (kind < 15) {
    EditAttribute(call, choices);
  } else {
    input.given = input.given ? false : (input = Zeros(DataType::kFloat64, {kMaxRank})).given;
  }
  return false;
}

// The limit on the output does not bound these jobs' time.
bool TakesLong(const Job& job) {
  constexpr int64_t kMostSamples = 4'000'000;
  const auto too_many = [](const ReducingResize* resize) {
    return resize != nullptr && resize->batch * resize->out.batch_stride > kMostSamples;
  };
  if (const auto* pool = std::get_if<RoiAlignJob>(&job)) {
    return pool->regions * pool->out.batch_stride * pool->sampling.ratio * pool->sampling.ratio > kMostSamples;
  }
  return too_many(std::get_if<ResizeArgMaxJob>(&job)) || too_many(std::get_if<ResizeSoftmaxSumJob>(&job));
}

void Fail(const Case& call, const cpu::Target& target, const std::string& problem) {
  if (problem.empty()) return;
  std::fprintf(stderr, "FAILED in %s %s\n  %s\n", target.name, Describe(call).c_str(), problem.c_str());
  std::abort();
}

void Fuzz(Choices& choices) {
  const Operator& op = Operators()[choices.Below(static_cast<int64_t>(Operators().size()))];
  const Overload& overload = op.overloads[choices.Below(static_cast<int64_t>(op.overloads.size()))];
  const auto& targets = cpu::SupportedTargets();
  const cpu::Target& target = targets[choices.Below(static_cast<int64_t>(targets.size()))];
  const int64_t max_elements = choices.OneIn(64) ? kMaxElements : choices.Pick({60, 400});
  Recipe recipe = DrawRecipe(op, overload, choices, max_elements);
  if (op.samples && recipe.in.size() == 2 && choices.OneIn(8)) {  // long enough for fixed point, and wide for squares
    recipe.in = {choices.Between(2, 9), choices.Pick<int64_t>({8, 256, 512}) + choices.Below(8)};
    recipe.batch = 1;
    recipe.channels = choices.Between(1, 4);
  }
  Case call = Build(recipe);
  const auto pick = static_cast<size_t>(choices.Below(12));
  const Kernel kernel = [&](const Job& job, Host& host) {
    const std::vector<cpu::Strategy> strategies = StrategiesFor(job, target);
    strategies.empty() ? target.run(job, host) : target.run_with(strategies[pick % strategies.size()], job, host);
  };
  bool valid = true;
  for (int64_t edits = choices.Below(8); edits > 0; --edits) valid = Edit(call, choices) && valid;

  const auto unless_long = [&](const Job& job, Host& host) {
    Require(valid || !TakesLong(job), "the edits ask for too much work");
    kernel(job, host);
  };
  try {
    TestHost host;
    const Results results = Run(call, unless_long, host, valid ? 0 : kMaxOutputBytes);
    if (valid) Fail(call, target, Compare(call, Reference(call), results));
    Fail(call, target, CompareBits(results, Run(call, kernel, {Guard::kBefore, 1, true})));
  } catch (const InvalidArgument& refusal) {
    if (valid) Fail(call, target, std::string("refused: ") + refusal.what());
  }
}

}  // namespace
}  // namespace ortops::testing

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t count) {
  ortops::testing::Choices choices(bytes, count);
  ortops::testing::Fuzz(choices);
  return 0;
}
