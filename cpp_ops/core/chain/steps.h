// The list of steps that the operator Resize runs: the resize itself, and what stands around it.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "cpp_ops/core/element.h"

namespace ortops {

enum class Op : uint8_t {
  // These have one constant, or one for each channel.
  kAdd,
  kSub,
  kMul,
  kDiv,
  kMin,
  kMax,
  kGreater,
  kGreaterOrEqual,
  kLess,
  kLessOrEqual,
  kEqual,
  // These are elementwise too.
  kSigmoid,
  kRound,
  kFloor,
  kCeil,
  kTruncate,  // these two stand for no node: they are how ONNX Runtime's Resize makes integers
  kRoundAway,
  kCast,
  kSaturate,
  // These are not.
  kSoftmax,
  kGather,
  kResize,
  kAveragePool,
  kSlice,
  kCenterCropPad,
  kPad,
};

struct Step {
  Op op;
  DataType type;  // of its result. Values are held in float32 whatever it is
  std::vector<float> constants;
};
using Steps = std::vector<Step>;

constexpr bool IsAffine(Op op) { return op <= Op::kDiv; }
constexpr bool Compares(Op op) { return op >= Op::kGreater && op <= Op::kEqual; }
constexpr bool Resizes(Op op) { return op == Op::kResize || op == Op::kAveragePool; }
constexpr bool FitsFloat32(DataType type) { return SizeOf(type) <= 2 || type == DataType::kFloat32; }

// The least and the greatest value of an integer type of up to 16 bits.
inline std::pair<float, float> RangeOf(DataType type) {
  const float count = SizeOf(type) == 1 ? 0x1p8F : 0x1p16F;
  const float least = type == DataType::kInt8 || type == DataType::kInt16 ? -count / 2 : 0;
  return {least, least + count - 1};
}

const char* ToText(Op op);

// From the attributes `steps` and `constants`. Only casts know their type yet.
Steps ReadSteps(const std::string& text, const std::vector<float>& constants);

}  // namespace ortops
