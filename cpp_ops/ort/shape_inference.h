// Output shapes for ONNX Runtime's graph optimiser, with symbolic dimensions kept.
#pragma once

#include <string_view>

#include "cpp_ops/ort/api.h"

namespace ortops::ort {

// Sets nothing where a length has neither a number nor a name, or a rank is wrong. The kernel reports the latter.
void InferShapes(std::string_view op_name, OrtShapeInferContext* context);

}  // namespace ortops::ort
