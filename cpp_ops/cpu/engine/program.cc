#include "cpp_ops/cpu/engine/program.h"

namespace ortops::cpu {
namespace {

void FindShortcut(Program& program) {
  const BoundStep* step = program.count == 1 && program.steps->pattern == nullptr ? program.steps : nullptr;
  if (SizeOf(program.type) > 1 || (program.count > 0 && step == nullptr)) return;
  if (step != nullptr && Compares(step->op) && step->op != Op::kEqual) {
    program.shortcut = step->op == Op::kGreater || step->op == Op::kLess ? Shortcut::kAbove : Shortcut::kFrom;
    program.gain = step->op == Op::kLess || step->op == Op::kLessOrEqual ? -1 : 1;
    program.threshold = *step->constants * program.gain;
  } else if (program.conversion == Conversion::kCast && (step == nullptr || step->op == Op::kMul)) {
    program.shortcut = Shortcut::kTruncate;
    if (step != nullptr) program.gain = *step->constants;
  }
}

}  // namespace

Program Bind(const Step* first, const Step* end, DataType type, Interleaving pixel, int64_t lanes,
             Workspace& workspace) {
  // The store does a last conversion by itself.
  const Step* last = first == end ? nullptr : end - 1;
  const bool converts = last != nullptr && last->type == type && type != DataType::kBool &&
                        (last->op == Op::kCast || last->op == Op::kSaturate || last->op == Op::kTruncate);
  const int64_t count = end - first - (converts ? 1 : 0);
  auto* steps = workspace.Take<BoundStep>(count);
  for (int64_t i = 0; i < count; ++i) {
    const std::vector<float>& constants = first[i].constants;
    steps[i] = {first[i].op, first[i].type, constants.data(), nullptr, 1};
    if (constants.size() <= 1) continue;
    const int64_t period = std::max<int64_t>(pixel.period, 1);
    const int64_t length = period + kStepVectors * lanes;
    auto* pattern = workspace.Take<float>(length);
    std::fill_n(pattern, period, 1);
    for (int64_t c = 0; period > 1 && c < static_cast<int64_t>(constants.size()); ++c) {
      pattern[pixel.places != nullptr ? pixel.places[c] : c] = constants[c];
    }
    for (int64_t at = period; at < length; ++at) pattern[at] = pattern[at - period];
    steps[i].pattern = pattern;
  }
  Conversion conversion = converts && last->op == Op::kSaturate ? Conversion::kSaturate : Conversion::kCast;
  if (count > 0 && Compares(steps[count - 1].op) && SizeOf(type) == 1) {
    steps[count - 1].truth = SameBits<float>(int32_t{1});
    conversion = Conversion::kNone;
  }
  Program program{steps, count, pixel.period, type, conversion, RangeOf(type)};
  FindShortcut(program);
  return program;
}

}  // namespace ortops::cpu
