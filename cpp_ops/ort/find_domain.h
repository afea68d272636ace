// Which domain session options hold under our name.
#pragma once

#include "cpp_ops/ort/api.h"

namespace ortops::ort {

inline constexpr const char* kDomain = "ai.onnx.contrib";

// Null if they hold none, or if the runtime keeps its domains in a way that we do not recognize.
const OrtCustomOpDomain* FindDomain(const OrtSessionOptions* options);

}  // namespace ortops::ort
