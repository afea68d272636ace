#include "cpp_ops/core/operators.h"

#include "cpp_ops/core/chain/attributes.h"
#include "cpp_ops/core/prepare.h"

namespace ortops {
namespace {

using Types = std::vector<DataType>;

constexpr DataType kInt64 = DataType::kInt64;
constexpr DataType kFloat32 = DataType::kFloat32;
constexpr DataType kFloat64 = DataType::kFloat64;

Types CoordinateTypes(DataType image) {
  if (image == DataType::kFloat16 || image == DataType::kBFloat16) return {image, kFloat32, kFloat64};
  return {kFloat32, kFloat64};
}

Types FieldTypes(DataType image) {
  Types types = CoordinateTypes(image);
  if (image == kFloat32 || image == DataType::kFloat16) types.push_back(DataType::kUint8);
  return types;
}

Types TargetTypes(DataType /*image*/) { return {kInt64, kFloat32, kFloat64}; }
Types RuntimeTargetTypes(DataType /*image*/) { return {kInt64, kFloat32}; }
Types SameType(DataType image) { return {image}; }

// Its own comes first, because without `like` ONNX Runtime takes the first overload that fits.
Types ResizedTypes(DataType image) {
  using T = DataType;
  Types others = {kInt64};
  if (image == T::kInt16 || image == T::kUint16) others = {kFloat32, kInt64};
  if (image == kFloat32 || image == T::kFloat16 || SizeOf(image) == 1) {
    others = {kFloat32, T::kFloat16, T::kUint8, T::kInt8, T::kBool, T::kInt32, kInt64};
  }
  Types types = {image};
  for (const DataType other : others) {
    if (other != image) types.push_back(other);
  }
  return types;
}

// One overload for each type x of `images` and each type c of partners(x).
std::vector<Overload> Combine(const Types& images, Types (*partners)(DataType), Overload (*make)(DataType, DataType)) {
  std::vector<Overload> overloads;
  for (const DataType image : images) {
    for (const DataType partner : partners(image)) overloads.push_back(make(image, partner));
  }
  return overloads;
}

std::vector<Operator> MakeTable() {
  const Types floating = {kFloat32, kFloat64, DataType::kFloat16, DataType::kBFloat16};
  Types interpolated = floating;
  interpolated.push_back(DataType::kUint8);
  Types all = interpolated;
  for (const DataType label : {DataType::kInt16, DataType::kInt32, kInt64}) all.push_back(label);

  Types resized = all;
  resized.insert(resized.end(), {DataType::kInt8, DataType::kUint16});

  using T = DataType;
  const auto host = [](const char* name) { return InputSpec{name, true, false}; };
  const auto optional = [](const char* name) { return InputSpec{name, true, true}; };
  // clang-format off
  return {
      {"GridSample", {{"X"}, {"grid"}}, false,
       Combine(all, CoordinateTypes, [](T x, T c) { return Overload{{x, c}, {x}}; }),
       ReadGridSample, PrepareGridSample, true},
      {"GridSampleGrad", {{"dY"}, {"X"}, {"grid"}}, true,
       Combine(floating, CoordinateTypes, [](T x, T c) { return Overload{{x, x, c}, {x, c}}; }),
       ReadGridSampleGrad, PrepareGridSampleGrad, true},
      {"MatrixWarp", {{"X"}, {"matrix"}, host("size")}, false,
       Combine(all, CoordinateTypes, [](T x, T c) { return Overload{{x, c, kInt64}, {x}}; }),
       ReadMatrixWarp, PrepareMatrixWarp, true},
      {"FieldWarp", {{"X"}, {"field"}, optional("coefficients")}, false,
       Combine(all, FieldTypes, [](T x, T c) { return Overload{{x, c, kFloat64}, {x}}; }),
       ReadFieldWarp, PrepareFieldWarp, true},
      {"WindowSample", {{"X"}, {"centers"}, {"offsets"}}, false,
       Combine(all, CoordinateTypes, [](T x, T c) { return Overload{{x, c, c}, {x}}; }),
       ReadWindowSample, PrepareWindowSample, true},
      {"DeformableAttention", {{"value"}, host("level_sizes"), {"locations"}, {"weights"}, optional("level_points")},
       false,
       Combine(floating, CoordinateTypes, [](T x, T c) { return Overload{{x, kInt64, c, x, kInt64}, {x}}; }),
       ReadDeformableAttention, PrepareDeformableAttention, true},
      {"AffineGrid", {{"theta"}, host("size")}, false,
       Combine(floating, SameType, [](T x, T) { return Overload{{x, kInt64}, {x}}; }),
       ReadAffineGrid, PrepareAffineGrid},
      {"AffineGridGrad", {{"dgrid"}}, false,
       Combine(floating, SameType, [](T x, T) { return Overload{{x}, {x}}; }),
       ReadAffineGrid, PrepareAffineGridGrad},
      {"ResizeTrilinear", {{"X"}, host("target"), optional("coordinate_scales")}, false,
       Combine(interpolated, TargetTypes, [](T x, T c) { return Overload{{x, c, kFloat64}, {x}}; }),
       ReadResizeTrilinear, PrepareResizeTrilinear},
      {"ResizeTrilinearGrad", {{"dY"}, host("input_size"), host("target"), optional("coordinate_scales")}, false,
       Combine(floating, TargetTypes, [](T x, T c) { return Overload{{x, kInt64, c, kFloat64}, {x}}; }),
       ReadResizeTrilinear, PrepareResizeTrilinearGrad},
      {"ResizeNearest", {{"X"}, host("target")}, false,
       Combine(all, RuntimeTargetTypes, [](T x, T c) { return Overload{{x, c}, {x}}; }),
       ReadResizeNearest, PrepareResizeNearest},
      {"Resize2D", {{"X"}, host("target")}, false,
       Combine(interpolated, RuntimeTargetTypes, [](T x, T c) { return Overload{{x, c}, {x}}; }),
       ReadResize2D, PrepareResize2D},
      {"ResizeArgMax", {{"X"}, host("target"), {"factors", false, true}}, false,
       Combine(floating, RuntimeTargetTypes, [](T x, T c) { return Overload{{x, c, x}, {kInt64}}; }),
       ReadResizeArgMax, PrepareResizeArgMax},
      {"ResizeSoftmaxSum", {{"X"}, host("target"), {"weights"}, {"factors", false, true}}, false,
       Combine(floating, RuntimeTargetTypes, [](T x, T c) { return Overload{{x, c, x, x}, {x}}; }),
       ReadResizeSoftmaxSum, PrepareResizeSoftmaxSum},
      {"RoiAlign", {{"X"}, {"rois"}, {"batch_indices"}}, false,
       Combine(floating, SameType, [](T x, T) { return Overload{{x, x, kInt64}, {x}}; }),
       ReadRoiAlign, PrepareRoiAlign},
      {"DeformConv", {{"X"}, {"W"}, {"offset"}, {"B", false, true}, {"mask", false, true}}, false,
       Combine(floating, SameType, [](T x, T) { return Overload{{x, x, x, x, x}, {x}}; }),
       ReadDeformConv, PrepareDeformConv, false, Devices::kCpu},
      {"LocalCorrelation", {{"X"}, {"features"}, {"points"}, {"offsets", false, true}}, false,
       Combine(floating, CoordinateTypes, [](T x, T c) { return Overload{{x, x, c, c}, {x}}; }),
       ReadLocalCorrelation, PrepareLocalCorrelation, true},
      {"Resize", {{"X"}, optional("roi"), optional("scales"), optional("sizes"), optional("like"), optional("starts"),
                  optional("ends"), optional("crop_shape"), optional("pads")}, false,
       Combine(resized, ResizedTypes, [](T x, T y) {
         return Overload{{x, kFloat64, kFloat64, kInt64, y, kInt64, kInt64, kInt64, kInt64}, {y}}; }),
       ReadResizeChain, PrepareResizeChain, false, Devices::kCpu},
  };
  // clang-format on
}

}  // namespace

const std::vector<Operator>& Operators() {
  // Never destroyed: a host's threads may still run sessions while it exits.
  static const auto* const table = new std::vector<Operator>(MakeTable());
  return *table;
}

Attributes CheckAttributes(const Operator& op, const Overload& overload, const AttributeReader& node) {
  Attributes attributes = op.read_attributes(node);
  const DataType image = overload.inputs[0];
  if (attributes.chain) FitTypes(*attributes.chain, image, overload.outputs[0]);
  Require(!op.samples || !IsLabelType(image) || attributes.sampling.mode == Mode::kNearest, "X has type ", image,
          ", which is only supported with mode 'nearest'");
  return attributes;
}

Job Prepare(const Operator& op, const Overload& overload, const Attributes& attributes, const Inputs& inputs,
            Outputs& outputs) {
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    Require(inputs[i].given || op.inputs[i].optional, "the input ", op.inputs[i].name, " is missing");
    Require(!inputs[i].given || inputs[i].type == overload.inputs[i], op.inputs[i].name, " has type ", inputs[i].type,
            ", but must be ", overload.inputs[i]);
  }
  return op.prepare(attributes, inputs, outputs);
}

}  // namespace ortops
