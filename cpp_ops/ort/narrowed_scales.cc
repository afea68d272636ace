#include "cpp_ops/ort/narrowed_scales.h"

#include <string_view>

namespace ortops::ort {

std::optional<size_t> FindScales(const Operator& op, const Overload& overload) {
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    if (std::string_view(op.inputs[i].name) == "target" && overload.inputs[i] == DataType::kFloat32) return i;
  }
  return std::nullopt;
}

NarrowedScales::NarrowedScales(std::optional<size_t> index, const OrtKernelInfo* info) : index_(index) {
  size_t count = 0;
  if (!index || !Succeeded(Api().KernelInfoGetAttributeArray_float(info, "__scales", nullptr, &count))) return;
  exact_.resize(count);
  Check(Api().KernelInfoGetAttributeArray_float(info, "__scales", exact_.data(), &count));
}

void NarrowedScales::Restore(Inputs& inputs, Storage& storage) const {
  if (!index_) return;
  Tensor& scales = inputs[*index_];
  const bool is_half = scales.type == DataType::kFloat16;
  // ONNX Runtime widens them again by itself, where it runs a float16 node in float32.
  if (!scales.given || (!is_half && scales.type != DataType::kFloat32)) return;
  scales.type = DataType::kFloat32;
  // `Prepare` refuses any other shape before it reads an element.
  if (scales.shape.size() != 1 || static_cast<size_t>(scales.shape[0]) > storage.size()) return;
  for (size_t i = 0; i < static_cast<size_t>(scales.shape[0]); ++i) {
    const float given =
        is_half ? Widen(static_cast<const Float16*>(scales.data)[i]) : static_cast<const float*>(scales.data)[i];
    storage[i] = i < exact_.size() && Widen(ToFloat16(exact_[i])) == given ? exact_[i] : given;
  }
  scales.data = storage.data();
}

}  // namespace ortops::ort
