#include "cpp_ops/ort/shape_inference.h"

#include <string>
#include <vector>

namespace ortops::ort {
namespace {

struct Dim {
  int64_t length = -1;  // negative if unknown
  std::string symbol;
};
using Dims = std::vector<Dim>;

// An unknown rank looks like a scalar, so empty dims stand for both.
struct Input {
  ONNXTensorElementDataType type = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
  Dims dims;
};

class Node {
 public:
  explicit Node(OrtShapeInferContext* context) : context_(context) {}

  Input Read(size_t index) const {
    size_t count = 0;
    Check(Api().ShapeInferContext_GetInputCount(context_, &count));
    if (index >= count) return {};
    OrtTensorTypeAndShapeInfo* info = nullptr;  // the context owns it
    Check(Api().ShapeInferContext_GetInputTypeShape(context_, index, &info));
    if (info == nullptr) return {};
    Input input;
    size_t rank = 0;
    Check(Api().GetTensorElementType(info, &input.type));
    Check(Api().GetDimensionsCount(info, &rank));
    std::vector<int64_t> lengths(rank);
    std::vector<const char*> symbols(rank);
    Check(Api().GetDimensions(info, lengths.data(), rank));
    Check(Api().GetSymbolicDimensions(info, symbols.data(), rank));
    for (size_t i = 0; i < rank; ++i) input.dims.push_back({lengths[i], symbols[i] != nullptr ? symbols[i] : ""});
    return input;
  }

  int64_t Int(const char* name, int64_t fallback) const {
    const OrtOpAttr* attribute = nullptr;
    int64_t value = 0;
    size_t size = 0;
    const bool given = Succeeded(Api().ShapeInferContext_GetAttribute(context_, name, &attribute)) &&
                       attribute != nullptr &&
                       Succeeded(Api().ReadOpAttr(attribute, ORT_OP_ATTR_INT, &value, sizeof(value), &size));
    return given ? value : fallback;
  }

  bool Flag(const char* name) const { return Int(name, 0) != 0; }

  // The API cannot leave a length open: -1 would count as that number, and a name of our own would be shown to users.
  void WriteFirstOutput(ONNXTensorElementDataType type, const Dims& dims) const {
    std::vector<int64_t> lengths;
    std::vector<const char*> symbols;
    for (const Dim& dim : dims) {
      if (dim.length < 0 && dim.symbol.empty()) return;
      lengths.push_back(dim.length < 0 ? 0 : dim.length);  // the symbol wins; some versions refuse -1
      symbols.push_back(dim.symbol.c_str());
    }
    OrtTensorTypeAndShapeInfo* info = nullptr;
    Check(Api().CreateTensorTypeAndShapeInfo(&info));
    const Owned<OrtTensorTypeAndShapeInfo> owned(info);
    Check(Api().SetTensorElementType(info, type));
    Check(Api().SetDimensions(info, lengths.data(), lengths.size()));
    Check(Api().SetSymbolicDimensions(info, symbols.data(), symbols.size()));
    Check(Api().ShapeInferContext_SetOutputTypeShape(context_, 0, info));
  }

 private:
  OrtShapeInferContext* context_;
};

bool IsImage(const Dims& dims) { return dims.size() == 4 || dims.size() == 5; }

// Of two dimensions that must be equal, the one that says more.
Dim Better(const Dim& first, const Dim& second) {
  const bool second_says_more = first.length < 0 && (second.length >= 0 || first.symbol.empty());
  return second_says_more ? second : first;
}

// Either batch may be 1 and serve the other, so a length that is unknown says nothing about the result.
Dim CommonBatch(const Dim& first, const Dim& second) {
  const bool same_name = !first.symbol.empty() && first.symbol == second.symbol;
  if (first.length == 1 || (second.length >= 0 && second.length != 1)) return second;
  return first.length >= 0 || second.length == 1 || same_name ? first : Dim{};
}

Dims Respatialized(const Node& node, const Dims& image, Dims spatial, const Dim& other_batch) {
  const bool channels_last = node.Flag("channels_last");
  spatial.insert(channels_last ? spatial.end() : spatial.begin(), channels_last ? image.back() : image[1]);
  spatial.insert(spatial.begin(), CommonBatch(image[0], other_batch));
  return spatial;
}

Dims InferFieldSample(const Node& node, const Dims& image) {
  const Dims field = node.Read(1).dims;
  if (!IsImage(image) || field.size() != image.size()) return {};
  const auto first = field.begin() + (node.Flag("planar_grid") ? 2 : 1);
  return Respatialized(node, image, {first, first + static_cast<ptrdiff_t>(field.size() - 2)}, field[0]);
}

Dims InferWindowSample(const Node& node, const Dims& image) {
  const Dims centers = node.Read(1).dims;
  const Dims offsets = node.Read(2).dims;
  if (!IsImage(image) || centers.size() != 3 || offsets.size() != 2) return {};
  return Respatialized(node, image, {centers[1], offsets[0]}, centers[0]);
}

Dims InferAttention(const Node& node, const Dims& value) {
  const Dims locations = node.Read(2).dims;
  if (value.size() != 4 || (locations.size() != 5 && locations.size() != 6)) return {};
  return {CommonBatch(value[0], locations[0]), locations[1], Better(value[2], locations[2]), value[3]};
}

Dims InferCorrelation(const Node& node, const Dims& image) {
  const Dims points = node.Read(2).dims;
  if (points.size() != 3 && points.size() != 4) return {};
  const Dims offsets = points.size() == 3 ? node.Read(3).dims : Dims{points[2]};
  return {CommonBatch(image[0], points[0]), points[1], offsets.empty() ? Dim{} : offsets[0]};
}

Dims InferRoiAlign(const Node& node, const Dims& image) {
  const Dims rois = node.Read(1).dims;
  return {
      rois.empty() ? Dim{} : rois[0], image[1], {node.Int("output_height", 1), ""}, {node.Int("output_width", 1), ""}};
}

Dims InferDeformConv(const Node& node, Dims image) {
  Dims filters = node.Read(1).dims;
  Dims offsets = node.Read(2).dims;
  for (Dims* dims : {&image, &filters, &offsets}) dims->resize(4);
  return {Better(image[0], offsets[0]), filters[0], offsets[2], offsets[3]};
}

Dims Infer(std::string_view name, const Node& node, const Dims& first) {
  if (name == "GridSample" || name == "FieldWarp") return InferFieldSample(node, first);
  if (name == "WindowSample") return InferWindowSample(node, first);
  if (name == "DeformableAttention") return InferAttention(node, first);
  if (name == "DeformConv") return InferDeformConv(node, first);
  // Only dX: nothing here tells whether the node has a second output, and setting a missing one aborts 1.20.
  if (name == "GridSampleGrad") return node.Read(1).dims;
  if (!IsImage(first)) return {};
  if (name == "LocalCorrelation") return InferCorrelation(node, first);
  if (name == "RoiAlign") return InferRoiAlign(node, first);
  const auto rank = static_cast<int64_t>(first.size() - 2);
  if (name == "AffineGridGrad") return {first[0], {rank, ""}, {rank + 1, ""}};
  return {};  // the others' sizes are values, which shape functions cannot read
}

}  // namespace

void InferShapes(std::string_view op_name, OrtShapeInferContext* context) {
  const Node node(context);
  const Input first = node.Read(0);
  const Dims output = Infer(op_name, node, first.dims);
  if (!output.empty()) node.WriteFirstOutput(first.type, output);
}

}  // namespace ortops::ort
