#include "cpp_ops/core/chain/steps.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <iterator>

#include "cpp_ops/core/tensor.h"

namespace ortops {
namespace {

constexpr size_t kMostSteps = 64;

// In the order of Op.
constexpr const char* kNames[] = {"Add",
                                  "Sub",
                                  "Mul",
                                  "Div",
                                  "Min",
                                  "Max",
                                  "Greater",
                                  "GreaterOrEqual",
                                  "Less",
                                  "LessOrEqual",
                                  "Equal",
                                  "Sigmoid",
                                  "Round",
                                  "Floor",
                                  "Ceil",
                                  "",
                                  "",
                                  "Cast",
                                  "Saturate",
                                  "Softmax",
                                  "Gather",
                                  "Resize",
                                  "AveragePool",
                                  "Slice",
                                  "CenterCropPad",
                                  "Pad"};

DataType ReadType(Op op, const std::string& name) {
  using T = DataType;
  for (const T type : {T::kUint8, T::kInt8, T::kUint16, T::kInt16}) {
    if (name == ToText(type)) return type;
  }
  for (const T type : {T::kFloat32, T::kFloat16, T::kBFloat16, T::kBool, T::kInt32, T::kInt64}) {
    if (op == Op::kCast && name == ToText(type)) return type;
  }
  Refuse("steps has ", op, " to '", name, "', which is no type that it makes");
}

size_t ReadCount(Op op, const std::string& text) {
  const bool takes_list = op <= Op::kEqual || op == Op::kGather;
  if (text.empty()) return takes_list || op == Op::kPad ? 1 : 0;
  size_t count = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  Require(takes_list && error == std::errc() && stop == text.data() + text.size() && count > 0, "steps has ", op, ":",
          text, ", which is no number of constants that it takes");
  return count;
}

void CheckWhole(const Steps& steps) {
  const auto count = [&](Op one, Op other) {
    return std::count_if(steps.begin(), steps.end(), [&](const Step& x) { return x.op == one || x.op == other; });
  };
  Require(count(Op::kResize, Op::kAveragePool) == 1, "steps must have one Resize or AveragePool");
  Require(count(Op::kSlice, Op::kCenterCropPad) <= 1 && count(Op::kPad, Op::kPad) <= 1,
          "steps must have at most one crop and one Pad");
  for (const Step& step : steps) {
    for (const float index : step.constants) {
      Require(step.op != Op::kGather || (std::fabs(index) <= 0x1p24F && index == std::floor(index)),
              "Gather has the index ", index, ", which must be a whole number up to 2^24");
    }
  }
}

}  // namespace

const char* ToText(Op op) { return kNames[static_cast<size_t>(op)]; }

Steps ReadSteps(const std::string& text, const std::vector<float>& constants) {
  Require(std::all_of(text.begin(), text.end(), [](char c) { return c >= ' ' && c <= '~'; }),
          "steps must be plain text");
  Steps steps;
  auto unused = constants.begin();
  for (size_t at = text.find_first_not_of(' '); at != std::string::npos; at = text.find_first_not_of(' ', at)) {
    Require(steps.size() < kMostSteps, "steps must have at most ", kMostSteps, " words");
    const size_t end = std::min(text.find(' ', at), text.size());
    const std::string word = text.substr(at, std::min<size_t>(end - at, 64));
    at = end;
    const size_t colon = std::min(word.find(':'), word.size());
    const std::string argument = word.substr(std::min(colon + 1, word.size()));
    const auto* name = std::find(std::begin(kNames), std::end(kNames), word.substr(0, colon));
    Require(colon > 0 && name != std::end(kNames), "steps has '", word, "', which is no step");
    Step& step = steps.emplace_back(Step{static_cast<Op>(name - kNames), DataType::kFloat32, {}});
    if (step.op == Op::kCast || step.op == Op::kSaturate) {
      step.type = ReadType(step.op, argument);
      continue;
    }
    const size_t count = ReadCount(step.op, argument);
    Require(count <= static_cast<size_t>(constants.end() - unused), "constants has too few numbers for the steps");
    step.constants.assign(unused, unused + static_cast<ptrdiff_t>(count));
    unused += static_cast<ptrdiff_t>(count);
  }
  Require(unused == constants.end(), "constants has more numbers than the steps take");
  CheckWhole(steps);
  return steps;
}

}  // namespace ortops
