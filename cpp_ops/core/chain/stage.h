// A resize as the CPU's engine takes it. A stage is one pass over memory, and almost every chain of steps is one stage.
#pragma once

#include <optional>
#include <vector>

#include "cpp_ops/core/chain/steps.h"
#include "cpp_ops/core/resize_axis.h"
#include "cpp_ops/core/tensor.h"

namespace ortops {

// How an axis finds the taps of each output.
enum class AxisFilter : uint8_t {
  kCopy,
  kPicked,  // the channels in Stage::picks
  kNearest,
  kLinear,
  kLinearIn10Bits,
  kCubic,
  kAntialiasedLinear,
  kAntialiasedCubic,
  kArea,
  kAreaOfTwoTaps,
  kPool,  // sums, which a step then divides
};

constexpr bool Mixes(AxisFilter filter) { return filter > AxisFilter::kNearest; }

// Where results are rounded to integers, the last bit of a sum shows. The sums are then made as ONNX Runtime's are.
enum class Arithmetic : uint8_t {
  kAnyOrder,
  kInOrder,     // one axis after another, from the innermost
  kCorners,     // linear: one sum over all corners, each with the product of its weights
  kFixedPoint,  // in order, with weights of 22 bits, and rounded to 0...255 after each axis
};

struct StageAxis {
  AxisFilter filter = AxisFilter::kCopy;
  int64_t in = 1, resized = 1;
  int64_t start = 0, kept = 1;  // what is computed of the resized axis
  int64_t in_stride = 0, out_stride = 0;
  float scale = 1;
  float roi[2] = {0, 1};
  Rounding rounding = Rounding::kPreferFloor;
  int64_t pool = 1;
  int64_t repeats = 1;               // it is so many equal axes, end to end. Its lengths count them all
  float gain = 1;                    // of the weights
  const LinearAxis* line = nullptr;  // where coordinates are not ONNX Runtime's
  // ONNX Runtime takes the last index of an axis that it interpolates twice, by halves, even where nothing changes.
  int64_t halved = -1;
};

// A constant that surrounds what is computed, and then passes through the steps from `first_step` on.
struct Border {
  float value;
  size_t first_step;
  Shape before, after;  // its width on each axis
};

// Reads, runs `before`, resizes, runs `after`, and stores by the rules of Cast. Steps that have a constant for each
// channel need a channel axis that is not resized, and `after` may have one Softmax over it.
struct Stage {
  DataType in_type, out_type;
  const void* input = nullptr;  // null for the previous stage's output
  void* output = nullptr;       // null for scratch space
  int64_t in_elements = 0, out_elements = 0;
  int64_t in_offset = 0;
  std::vector<StageAxis> axes;
  Transformation transformation = Transformation::kHalfPixel;
  CubicResizing cubic;
  Arithmetic arithmetic = Arithmetic::kAnyOrder;
  Steps before, after;
  std::optional<size_t> channel_axis;  // only if something depends on it
  Shape picks;
  std::optional<size_t> softmax;  // its place in `after`
  Shape softmax_picks;            // the channels that are kept after it, if not all
  std::vector<Border> borders;    // from the innermost
};

struct Chain {
  std::vector<Stage> stages;
};

// In float32 and in ONNX Runtime's order of operations.
inline float CoordinateOf(const StageAxis& axis, Transformation transformation, float index) {
  if (axis.scale == 1) return index;
  if (transformation == Transformation::kTfHalfPixel) return (index + 0.5F) / axis.scale;
  if (transformation != Transformation::kCropAndResize) {
    return RuntimeSource({axis.in, axis.resized, axis.scale, transformation}, index);
  }
  const float last = static_cast<float>(axis.in) - 1;
  if (axis.resized == 1) return static_cast<float>(0.5 * (axis.roi[0] + axis.roi[1]) * last);
  return axis.roi[0] * last + index * (axis.roi[1] - axis.roi[0]) * last / (static_cast<float>(axis.resized) - 1);
}

}  // namespace ortops
