#include <cmath>

#include "cpp_ops/core/image_shape.h"
#include "cpp_ops/core/prepare.h"

namespace ortops {
namespace {

// What `target` and `coordinate_scales` ask for, ordered like a shape.
struct Target {
  Shape lengths;
  double scales[kMaxRank] = {};  // 0 where the lengths decide
  bool copied[kMaxRank] = {};
};

int64_t ScaledLength(int64_t length, double scale, DataType precision) {
  Require(std::isfinite(scale) && scale > 0, "target holds the scale ", scale,
          ", but a scale must be positive and finite");
  const double product = precision == DataType::kFloat32 ? static_cast<float>(length) * static_cast<float>(scale)
                                                         : static_cast<double>(length) * scale;
  Require(product < 0x1p63, "the scale ", scale, " on an axis of length ", length,
          " makes the output too large: it must stay under 2^48 bytes");
  return static_cast<int64_t>(product);
}

Target ReadTarget(const Shape& in, const Tensor& target, const Tensor& coordinate_scales) {
  Target read;
  const auto rank = static_cast<int64_t>(in.size());
  if (target.type == DataType::kInt64) {
    read.lengths = ReadSizes("target", target, rank);
    for (int k = 0; k < rank; ++k) {
      Require(in[k] == 0 ? read.lengths[k] == 0 : read.lengths[k] > 0, "target gives the spatial size ", read.lengths,
              " for ", in, ", but a length must be positive, or 0 on an axis that is empty");
    }
  } else {
    RequireShape("target", target.shape, {rank});
    Require(!coordinate_scales.given, "coordinate_scales is given beside a target of ", target.type,
            " scales, but must go with int64 sizes");
    for (int k = 0; k < rank; ++k) {
      read.scales[k] = ReadFloating<double>(target.data, target.type, k);
      read.lengths.push_back(ScaledLength(in[k], read.scales[k], target.type));
    }
  }
  if (coordinate_scales.given) {
    RequireShape("coordinate_scales", coordinate_scales.shape, {kMaxRank});
    for (int k = 0; k < kMaxRank; ++k) {
      read.scales[k] = static_cast<const double*>(coordinate_scales.data)[k];
      Require(std::isfinite(read.scales[k]) && read.scales[k] >= 0, "coordinate_scales holds ", read.scales[k],
              ", but a scale must be positive and finite, or 0");
    }
  }
  for (int k = 0; k < rank; ++k) {
    const bool scale_applies = target.type == DataType::kFloat32 && read.scales[k] != 1 && read.lengths != in;
    read.copied[k] = read.lengths[k] == in[k] && !scale_applies;
  }
  return read;
}

LinearAxis MakeLinearAxis(int64_t in, int64_t out, double scale, bool copied, Transformation transformation) {
  const auto in_length = static_cast<double>(in);
  const auto out_length = static_cast<double>(out);
  if (copied || (transformation == Transformation::kAlignCorners && in == out)) return {in, out, 0, 1, 0, true};
  // The cap keeps a tiny scale's step finite; past it every output reads an end of the axis anyway.
  const double step = scale > 0 ? std::fmin(1 / scale, 0x1p60) : in_length / out_length;
  switch (transformation) {
    case Transformation::kAlignCorners:
      return {in, out, 0, out > 1 ? (in_length - 1) / (out_length - 1) : 0, 0, false};
    case Transformation::kAsymmetric:
      return {in, out, 0, step, 0, false};
    case Transformation::kHalfPixelSymmetric:
      return {in, out, 0.5, step, (in_length - out_length * step) / 2 - 0.5, false};
    default:
      if (transformation == Transformation::kPytorchHalfPixel && out == 1) return {in, out, 0, 0, 0, false};
      return {in, out, 0.5, step, -0.5, false};
  }
}

void MakeLinearAxes(const Shape& in, const Target& target, Transformation transformation,
                    LinearAxis (&axes)[kMaxRank]) {
  for (int k = 0; k < kMaxRank; ++k) {
    axes[kMaxRank - 1 - k] =
        MakeLinearAxis(in[k], target.lengths[k], target.scales[k], target.copied[k], transformation);
  }
}

float RuntimeScale(const Shape& in, const Target& target, int k) {
  if (target.copied[k]) return 1;
  if (target.scales[k] > 0) return static_cast<float>(target.scales[k]);
  return static_cast<float>(target.lengths[k]) / static_cast<float>(in[k]);
}

// A linear resize in 2-D or 3-D, with ONNX Runtime's coordinates.
ResizeJob MakeRuntimeResize(const Attributes& attributes, const Tensor& image, const ImageShape& in,
                            const Target& target, void* output) {
  ResizeJob job{MakeImagePair(image.type, in, in.Resized(target.lengths)), {}, image.data, output};
  job.axes[2] = MakeLinearAxis(1, 1, 0, true, attributes.transformation);
  for (int k = 0; k < in.Rank(); ++k) {
    LinearAxis& axis = job.axes[in.Rank() - 1 - k];
    const float scale = RuntimeScale(in.spatial, target, k);
    axis = MakeLinearAxis(in.spatial[k], target.lengths[k], scale, target.copied[k], attributes.transformation);
    axis.runtime_scale = scale;
    axis.transformation = attributes.transformation;
  }
  return job;
}

// What the two resizes that reduce ask for.
struct Reduction {
  ImageShape in;
  Target target;
  Shape output;
  int64_t length;  // of the axis that is reduced
};

Reduction CheckReduction(const Attributes& attributes, const Inputs& inputs, const Tensor& factors,
                         const Outputs& outputs) {
  const ImageShape in = SplitShape("X", inputs[0].shape, attributes.channels_last);
  Require(attributes.axis == 1 || in.Rank() == 3, "X has shape ", inputs[0].shape,
          ", but with axis 2 must have rank 5");
  Require(!factors.given || (factors.shape.size() == 2 && factors.shape[1] == 2), "factors has shape ", factors.shape,
          ", but must be [K, 2]");
  const Target target = ReadTarget(in.spatial, inputs[1], {});
  Shape shape = in.Resized(target.lengths).Full();
  const int64_t axis = attributes.channels_last ? in.Rank() + 1 : attributes.axis;
  const int64_t length = shape[axis];
  // The output does not bound the work of a depth that grows, so past what models do it counts as if it were stored.
  constexpr int64_t kOrdinaryGrowth = 16;
  const bool is_ordinary = length / kOrdinaryGrowth <= inputs[0].shape[axis];
  CountBytes("the resized tensor", inputs[0].type, shape);
  if (!is_ordinary) outputs.RequireStorable("the resized tensor", inputs[0].type, shape);
  shape[axis] = 1;
  if (!attributes.keepdims) shape.erase(shape.begin() + axis);
  return {in, target, shape, length};
}

ReducingResize MakeReducingResize(const Attributes& attributes, const Tensor& image, const Tensor& factors,
                                  const Reduction& reduction, void* output) {
  return {MakeRuntimeResize(attributes, image, reduction.in, reduction.target, output), attributes.axis == 2,
          factors.data, factors.given ? factors.shape[0] : 0};
}

}  // namespace

Job PrepareResizeTrilinear(const Attributes& attributes, const Inputs& inputs, Outputs& outputs) {
  const Tensor& image = inputs[0];
  RequireRank("X", image.shape, 5);
  const ImageShape in = SplitShape("X", image.shape, attributes.channels_last);
  const Target target = ReadTarget(in.spatial, inputs[1], inputs[2]);
  const ImageShape out = in.Resized(target.lengths);
  void* output = outputs.Make(0, image.type, out.Full()).data;
  if (output == nullptr) return Zero();
  ResizeJob job{MakeImagePair(image.type, in, out), {}, image.data, output};
  MakeLinearAxes(in.spatial, target, attributes.transformation, job.axes);
  return job;
}

Job PrepareResizeTrilinearGrad(const Attributes& attributes, const Inputs& inputs, Outputs& outputs) {
  const Tensor& output_grad = inputs[0];
  RequireRank("the gradient dY", output_grad.shape, 5);
  const ImageShape out = SplitShape("the gradient dY", output_grad.shape, attributes.channels_last);
  const ImageShape in = out.Resized(ReadSizes("input_size", inputs[1], kMaxRank));
  RequireNotNegative("input_size", in.spatial);
  const Target target = ReadTarget(in.spatial, inputs[2], inputs[3]);
  RequireShape("the gradient dY", output_grad.shape, in.Resized(target.lengths).Full());
  const Buffer image_grad = outputs.Make(0, output_grad.type, in.Full());
  if (IsEmpty(output_grad.shape)) return Zero(image_grad);
  ResizeGradJob job{MakeImagePair(output_grad.type, in, out), {}, output_grad.data, image_grad.data};
  MakeLinearAxes(in.spatial, target, attributes.transformation, job.axes);
  return job;
}

Job PrepareResizeNearest(const Attributes& attributes, const Inputs& inputs, Outputs& outputs) {
  const Tensor& image = inputs[0];
  RequireRank("X", image.shape, 5);
  const ImageShape in = SplitShape("X", image.shape, attributes.channels_last);
  const Target target = ReadTarget(in.spatial, inputs[1], {});
  const ImageShape out = in.Resized(target.lengths);
  void* output = outputs.Make(0, image.type, out.Full()).data;
  if (output == nullptr) return Zero();
  ResizeNearestJob job{MakeImagePair(image.type, in, out), {}, image.data, output};
  for (int k = 0; k < kMaxRank; ++k) {
    job.axes[kMaxRank - 1 - k] = {
        {in.spatial[k], out.spatial[k], RuntimeScale(in.spatial, target, k), attributes.transformation},
        attributes.rounding};
  }
  return job;
}

Job PrepareResize2D(const Attributes& attributes, const Inputs& inputs, Outputs& outputs) {
  const Tensor& image = inputs[0];
  RequireRank("X", image.shape, 4);
  const ImageShape in = SplitShape("X", image.shape, attributes.channels_last);
  const Target target = ReadTarget(in.spatial, inputs[1], {});
  void* output = outputs.Make(0, image.type, in.Resized(target.lengths).Full()).data;
  if (output == nullptr) return Zero();
  const ResizeJob job = MakeRuntimeResize(attributes, image, in, target, output);
  if (attributes.sampling.mode == Mode::kLinear || target.lengths == in.spatial) return job;
  return ResizeCubicJob{job, attributes.cubic};
}

Job PrepareResizeArgMax(const Attributes& attributes, const Inputs& inputs, Outputs& outputs) {
  const Reduction reduction = CheckReduction(attributes, inputs, inputs[2], outputs);
  Require(reduction.length > 0 || IsEmpty(reduction.output), "X has shape ", inputs[0].shape,
          ", but must have values to choose from along axis ", attributes.axis, " after resizing");
  void* output = outputs.Make(0, DataType::kInt64, reduction.output).data;
  if (output == nullptr) return Zero();
  return ResizeArgMaxJob{MakeReducingResize(attributes, inputs[0], inputs[2], reduction, output),
                         attributes.select_last_index, attributes.behind_softmax};
}

Job PrepareResizeSoftmaxSum(const Attributes& attributes, const Inputs& inputs, Outputs& outputs) {
  const Reduction reduction = CheckReduction(attributes, inputs, inputs[3], outputs);
  RequireShape("weights", inputs[2].shape, {reduction.length});
  const Buffer output = outputs.Make(0, inputs[0].type, reduction.output);
  if (output.data == nullptr || reduction.length == 0) return Zero(output);
  return ResizeSoftmaxSumJob{MakeReducingResize(attributes, inputs[0], inputs[3], reduction, output.data),
                             inputs[2].data};
}

}  // namespace ortops
