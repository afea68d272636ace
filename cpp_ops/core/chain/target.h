// What ONNX's Resize or an AveragePool does to each axis, decided as ONNX Runtime decides it.
#pragma once

#include "cpp_ops/core/chain/attributes.h"
#include "cpp_ops/core/chain/stage.h"

namespace ortops {

// The inputs of the operator Resize.
enum ChainInput : uint8_t { kImage, kRoi, kScales, kSizes, kLike, kStarts, kEnds, kCropShape, kPads };

struct ResizeTarget {
  std::vector<StageAxis> axes;  // without strides
  Arithmetic exact;             // the arithmetic that gives ONNX Runtime's bits
  Steps finish;                 // what turns a sum into the result
};

// `type` is that of the values that are resized.
ResizeTarget ReadResizeTarget(const ChainAttributes& chain, const Inputs& inputs, const Shape& shape, DataType type);
ResizeTarget ReadPoolTarget(const ChainAttributes& chain, const Shape& shape);

// The first and the end of the kept outputs that tf_crop_and_resize does not extrapolate.
std::pair<int64_t, int64_t> FindInside(const StageAxis& axis);

// Counted from the front. An empty list stands for the first `count`.
Shape ReadAxes(const char* name, Shape axes, size_t rank, size_t count);
Shape ReadIntegers(const char* name, const Tensor& tensor, size_t count);

}  // namespace ortops
