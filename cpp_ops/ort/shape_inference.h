// Output shapes for ONNX Runtime's graph optimiser, with symbolic dimensions kept.
#pragma once

#include <string_view>

#include "cpp_ops/ort/api.h"

namespace ortops::ort {

// Sets nothing where a rank is unknown or wrong: the kernel checks again and reports it.
void InferShapes(std::string_view op_name, OrtShapeInferContext* context);

}  // namespace ortops::ort
