// The attributes of the operator Resize.
#pragma once

#include <optional>

#include "cpp_ops/core/attributes.h"
#include "cpp_ops/core/chain/steps.h"
#include "cpp_ops/core/tensor.h"

namespace ortops {

enum class Interpolation : uint8_t { kNearest, kLinear, kCubic, kArea };
enum class Policy : uint8_t { kStretch, kNotLarger, kNotSmaller };

struct ChainAttributes {
  Interpolation mode;
  Transformation transformation;
  std::optional<Rounding> rounding;  // none in opset 10, where it depends on the scale
  Policy policy;
  CubicResizing cubic;
  bool antialias, shape_only;
  float extrapolation_value;
  int64_t channel_axis;
  Shape axes, kernel_shape, crop_axes, pad_axes, input_axes, output_axes;
  Steps steps;
  DataType output_type;
};

// Gives each step its type, and refuses one that cannot take the type before it. The last gives the output's type.
void FitTypes(ChainAttributes& chain, DataType input, DataType output);

}  // namespace ortops
