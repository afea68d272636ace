// Domains of operators that are made once, and shared by all options.
#pragma once

#include <vector>

#include "cpp_ops/ort/api.h"

namespace ortops::ort {

inline constexpr const char* kDomain = "ai.onnx.contrib";

using Registration = OrtStatus*(ORT_API_CALL*)(OrtSessionOptions*, const OrtApiBase*);

Owned<OrtCustomOpDomain> MakeDomain(const char* name, const std::vector<const OrtCustomOp*>& ops);

// Gives `options` what `registration` would give them. onnxruntime-extensions makes new domains for each options object
// and never frees them. Those few kilobytes land in the buffers that the last session freed, so that the next cannot
// reuse them. Its operators can change between calls, so it is asked each time, with an API that only takes notes.
void AddSharedDomains(OrtSessionOptions* options, const OrtApiBase* api_base, Registration registration);

}  // namespace ortops::ort
