#include "cpp_ops/core/attributes.h"

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <utility>

#include "cpp_ops/core/chain/attributes.h"
#include "cpp_ops/core/error.h"
#include "cpp_ops/core/regions.h"

namespace ortops {
namespace {

bool ReadFlag(const AttributeReader& node, const char* name, bool fallback = false) {
  const int64_t value = node.Int(name).value_or(fallback ? 1 : 0);
  Require(value == 0 || value == 1, name, " is ", value, ", but must be 0 or 1");
  return value == 1;
}

int64_t ReadLength(const AttributeReader& node, const char* name, int64_t least = 0) {
  const int64_t value = node.Int(name).value_or(1);
  Require(value >= least, name, " is ", value, least == 0 ? ", but must not be negative" : ", but must be positive");
  return value;
}

float ReadFinite(const AttributeReader& node, const char* name, float fallback) {
  const float value = node.Float(name).value_or(fallback);
  Require(std::isfinite(value), name, " is ", value, ", but must be finite");
  return value;
}

// The upper limit keeps every position in a padded image within int64.
template <size_t kCount>
void ReadLengths(const AttributeReader& node, const char* name, int64_t least, std::array<int64_t, kCount>& lengths) {
  const std::optional<std::vector<int64_t>> given = node.Ints(name);
  if (!given) return;
  const auto fits = [&](int64_t length) { return length >= least && length <= INT32_MAX; };
  Require(given->size() == kCount && std::all_of(given->begin(), given->end(), fits), name, " is ", *given,
          ", but must be ", kCount, " numbers from ", least, " to ", INT32_MAX);
  std::copy(given->begin(), given->end(), lengths.begin());
}

template <class Enum>
Enum ReadChoice(const AttributeReader& node, const char* name, Enum fallback,
                std::initializer_list<std::pair<const char*, Enum>> choices) {
  std::optional<std::string> text = node.String(name);
  if (!text) return fallback;
  std::string allowed;
  for (const auto& [spelling, value] : choices) {
    if (*text == spelling) return value;
    allowed += (allowed.empty() ? "" : ", ") + std::string(spelling);
  }
  // Hosts decode the message as UTF-8, which the attribute need not be.
  std::replace_if(text->begin(), text->end(), [](unsigned char c) { return c < ' ' || c > '~'; }, '?');
  Refuse(name, " is '", text->substr(0, 64), "', but must be one of ", allowed);
}

Attributes ReadSampler(const AttributeReader& node) {
  Attributes read;
  read.sampling.mode = ReadChoice(node, "mode", Mode::kLinear,
                                  {{"linear", Mode::kLinear},
                                   {"nearest", Mode::kNearest},
                                   {"cubic", Mode::kCubic},
                                   {"bilinear", Mode::kLinear},
                                   {"bicubic", Mode::kCubic}});
  read.sampling.padding =
      ReadChoice(node, "padding_mode", Padding::kZeros,
                 {{"zeros", Padding::kZeros}, {"border", Padding::kBorder}, {"reflection", Padding::kReflection}});
  read.sampling.align_corners = ReadFlag(node, "align_corners");
  return read;
}

Units ReadUnits(const AttributeReader& node, Units fallback) {
  return ReadChoice(node, "units", fallback,
                    {{"normalized", Units::kNormalized}, {"pixels", Units::kPixels}, {"fraction", Units::kFraction}});
}

Attributes ReadResize(const AttributeReader& node) {
  Attributes read;
  read.transformation = ReadChoice(node, "coordinate_transformation_mode", Transformation::kHalfPixel,
                                   {{"half_pixel", Transformation::kHalfPixel},
                                    {"align_corners", Transformation::kAlignCorners},
                                    {"pytorch_half_pixel", Transformation::kPytorchHalfPixel},
                                    {"asymmetric", Transformation::kAsymmetric},
                                    {"half_pixel_symmetric", Transformation::kHalfPixelSymmetric}});
  return read;
}

}  // namespace

Attributes ReadGridSample(const AttributeReader& node) {
  Attributes read = ReadSampler(node);
  read.channels_last = ReadFlag(node, "channels_last");
  read.planar_grid = ReadFlag(node, "planar_grid");
  return read;
}

Attributes ReadGridSampleGrad(const AttributeReader& node) {
  Attributes read = ReadGridSample(node);
  read.deterministic = ReadFlag(node, "deterministic");
  return read;
}

Attributes ReadMatrixWarp(const AttributeReader& node) {
  Attributes read = ReadSampler(node);
  read.units = ReadUnits(node, Units::kNormalized);
  read.channels_last = ReadFlag(node, "channels_last");
  read.divisor_guard = node.Float("divisor_guard").value_or(0.0F);
  Require(std::isfinite(read.divisor_guard) && read.divisor_guard >= 0, "divisor_guard is ", read.divisor_guard,
          ", but must be finite and not negative");
  return read;
}

Attributes ReadFieldWarp(const AttributeReader& node) {
  Attributes read = ReadGridSample(node);
  read.units = ReadUnits(node, Units::kPixels);
  read.displacement = ReadFlag(node, "displacement", true);
  read.reverse_components = ReadFlag(node, "reverse_components");
  return read;
}

Attributes ReadWindowSample(const AttributeReader& node) {
  Attributes read = ReadSampler(node);
  read.units = ReadUnits(node, Units::kPixels);
  read.channels_last = ReadFlag(node, "channels_last");
  return read;
}

Attributes ReadDeformableAttention(const AttributeReader& node) {
  Attributes read = ReadSampler(node);
  read.units = ReadUnits(node, Units::kFraction);
  return read;
}

Attributes ReadAffineGrid(const AttributeReader& node) {
  Attributes read;
  read.sampling.align_corners = ReadFlag(node, "align_corners");
  return read;
}

Attributes ReadResizeChain(const AttributeReader& node) {
  using Kind = Interpolation;
  Attributes read;
  ChainAttributes& chain = *(read.chain = std::make_shared<ChainAttributes>());
  chain.mode = ReadChoice(
      node, "mode", Kind::kNearest,
      {{"nearest", Kind::kNearest}, {"linear", Kind::kLinear}, {"cubic", Kind::kCubic}, {"area", Kind::kArea}});
  chain.transformation = ReadChoice(node, "coordinate_transformation_mode", Transformation::kHalfPixel,
                                    {{"half_pixel", Transformation::kHalfPixel},
                                     {"align_corners", Transformation::kAlignCorners},
                                     {"pytorch_half_pixel", Transformation::kPytorchHalfPixel},
                                     {"asymmetric", Transformation::kAsymmetric},
                                     {"half_pixel_symmetric", Transformation::kHalfPixelSymmetric},
                                     {"tf_half_pixel_for_nn", Transformation::kTfHalfPixel},
                                     {"tf_crop_and_resize", Transformation::kCropAndResize}});
  chain.rounding = ReadChoice<std::optional<Rounding>>(node, "nearest_mode", Rounding::kPreferFloor,
                                                       {{"round_prefer_floor", Rounding::kPreferFloor},
                                                        {"round_prefer_ceil", Rounding::kPreferCeil},
                                                        {"floor", Rounding::kFloor},
                                                        {"ceil", Rounding::kCeil},
                                                        {"opset_10", std::nullopt}});
  chain.policy = ReadChoice(
      node, "keep_aspect_ratio_policy", Policy::kStretch,
      {{"stretch", Policy::kStretch}, {"not_larger", Policy::kNotLarger}, {"not_smaller", Policy::kNotSmaller}});
  chain.cubic = {ReadFinite(node, "cubic_coeff_a", chain.cubic.a), ReadFlag(node, "exclude_outside")};
  chain.antialias = ReadFlag(node, "antialias");
  chain.shape_only = ReadFlag(node, "shape_only");
  chain.extrapolation_value = node.Float("extrapolation_value").value_or(0.0F);
  chain.channel_axis = node.Int("channel_axis").value_or(1);
  chain.axes = node.Ints("axes").value_or(Shape{});
  chain.kernel_shape = node.Ints("kernel_shape").value_or(Shape{});
  chain.crop_axes = node.Ints("crop_axes").value_or(Shape{});
  chain.pad_axes = node.Ints("pad_axes").value_or(Shape{});
  chain.input_axes = node.Ints("input_axes").value_or(Shape{});
  chain.output_axes = node.Ints("output_axes").value_or(Shape{});
  for (const int64_t length : chain.kernel_shape) {
    Require(length > 0, "kernel_shape is ", chain.kernel_shape, ", but must be positive");
  }
  chain.steps =
      ReadSteps(node.String("steps").value_or("Resize"), node.Floats("constants").value_or(std::vector<float>{}));
  return read;
}

Attributes ReadResizeTrilinear(const AttributeReader& node) {
  Attributes read = ReadResize(node);
  read.channels_last = ReadFlag(node, "channels_last");
  return read;
}

Attributes ReadResizeNearest(const AttributeReader& node) {
  Attributes read = ReadResizeTrilinear(node);
  read.rounding = ReadChoice(node, "nearest_mode", Rounding::kPreferFloor,
                             {{"round_prefer_floor", Rounding::kPreferFloor},
                              {"round_prefer_ceil", Rounding::kPreferCeil},
                              {"floor", Rounding::kFloor},
                              {"ceil", Rounding::kCeil}});
  return read;
}

Attributes ReadResize2D(const AttributeReader& node) {
  Attributes read = ReadResizeTrilinear(node);
  read.sampling.mode = ReadChoice(node, "mode", Mode::kLinear, {{"linear", Mode::kLinear}, {"cubic", Mode::kCubic}});
  read.cubic = {ReadFinite(node, "cubic_coeff_a", read.cubic.a), ReadFlag(node, "exclude_outside")};
  return read;
}

Attributes ReadResizeSoftmaxSum(const AttributeReader& node) {
  Attributes read = ReadResize(node);
  read.channels_last = ReadFlag(node, "channels_last");
  read.keepdims = ReadFlag(node, "keepdims");
  read.axis = node.Int("axis").value_or(1);
  Require(read.axis == 1 || read.axis == 2, "axis is ", read.axis, ", but must be 1 or 2");
  Require(read.axis == 1 || !read.channels_last, "axis is 2, but with channels_last it must be 1, the channels");
  return read;
}

Attributes ReadResizeArgMax(const AttributeReader& node) {
  Attributes read = ReadResizeSoftmaxSum(node);
  read.select_last_index = ReadFlag(node, "select_last_index");
  read.behind_softmax = ReadFlag(node, "behind_softmax");
  return read;
}

Attributes ReadRoiAlign(const AttributeReader& node) {
  Attributes read;
  const int64_t ratio = node.Int("sampling_ratio").value_or(0);
  Require(ratio >= 0 && ratio <= kMostSamplingRatio, "sampling_ratio is ", ratio, ", but must be from 0 to ",
          kMostSamplingRatio);
  read.region = {
      ReadChoice(node, "coordinate_transformation_mode", true, {{"half_pixel", true}, {"output_half_pixel", false}}),
      static_cast<int32_t>(ratio), ReadFinite(node, "spatial_scale", 1)};
  read.output_height = ReadLength(node, "output_height");
  read.output_width = ReadLength(node, "output_width");
  return read;
}

Attributes ReadDeformConv(const AttributeReader& node) {
  Attributes read;
  ReadLengths(node, "kernel_shape", 0, read.convolving.kernel);
  ReadLengths(node, "strides", 1, read.convolving.strides);
  ReadLengths(node, "dilations", 1, read.convolving.dilations);
  ReadLengths(node, "pads", 0, read.convolving.pads);
  read.convolving.groups = ReadLength(node, "group", 1);
  read.convolving.offset_groups = ReadLength(node, "offset_group", 1);
  return read;
}

Attributes ReadLocalCorrelation(const AttributeReader& node) {
  Attributes read = ReadSampler(node);
  read.units = ReadUnits(node, Units::kPixels);
  read.planar_image = ReadFlag(node, "planar_image");
  read.planar_features = ReadFlag(node, "planar_features");
  read.multiply_padding = ReadFlag(node, "multiply_padding");
  return read;
}

}  // namespace ortops
