#include "cpp_ops/core/chain/attributes.h"

#include <algorithm>
#include <cmath>

namespace ortops {
namespace {

bool Takes(const ChainAttributes& chain, Op op, DataType type) {
  if (op == Op::kResize) {
    return chain.mode == Interpolation::kNearest || (type != DataType::kInt64 && type != DataType::kBool);
  }
  if (op == Op::kAveragePool) return IsFloating(type) && FitsFloat32(type);
  if (op >= Op::kGather) return true;
  const bool keeps_integers = (op >= Op::kMin && op <= Op::kEqual) || op == Op::kCast || op == Op::kSaturate;
  return FitsFloat32(type) && (IsFloating(type) || keeps_integers);
}

// Sigmoid rises, so its argument can be compared instead. Near 0 and 1, it is its rounding that decides.
bool MoveThreshold(Step& comparison) {
  const auto is_moderate = [](float threshold) { return threshold >= 0.001F && threshold <= 0.999F; };
  std::vector<float>& thresholds = comparison.constants;
  if (!Compares(comparison.op) || comparison.op == Op::kEqual) return false;
  if (!std::all_of(thresholds.begin(), thresholds.end(), is_moderate)) return false;
  const bool ties_count_as_less = comparison.op == Op::kGreater || comparison.op == Op::kLessOrEqual;
  for (float& threshold : thresholds) {
    const double edge = (double{threshold} + std::nextafter(threshold, ties_count_as_less ? 1.0F : 0.0F)) / 2;
    threshold = static_cast<float>(std::log(edge / (1 - edge)));
  }
  return true;
}

}  // namespace

void FitTypes(ChainAttributes& chain, DataType input, DataType output) {
  chain.output_type = output;
  Require(!chain.shape_only || output == DataType::kInt64, "with shape_only, like must have type int64");
  Steps given = std::exchange(chain.steps, {});
  if (!chain.shape_only) given.push_back({Op::kCast, output, {}});
  DataType type = input;
  for (Step& step : given) {
    if (step.op == Op::kCast && step.type == type) continue;
    Require(Takes(chain, step.op, type), "the step ", step.op, " cannot take values of type ", type);
    if (step.op != Op::kCast && step.op != Op::kSaturate) step.type = Compares(step.op) ? DataType::kBool : type;
    type = step.type;
    if (!chain.steps.empty() && chain.steps.back().op == Op::kSigmoid && MoveThreshold(step)) chain.steps.pop_back();
    chain.steps.push_back(std::move(step));
  }
}

}  // namespace ortops
