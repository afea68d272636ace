#include "cpp_ops/cpu/engine/program.h"

namespace ortops::cpu {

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
  return {steps, count, pixel.period, type, conversion, RangeOf(type)};
}

}  // namespace ortops::cpu
