// Domains of operators that are made once, and shared by all options.
#pragma once

#include "cpp_ops/ort/api.h"

namespace ortops::ort {

using Registration = OrtStatus*(ORT_API_CALL*)(OrtSessionOptions*, const OrtApiBase*);

// Gives `options` our operators, and what `other` would give them unless it is null.
//
// onnxruntime-extensions makes new domains for each options object and never frees them. Those few kilobytes land in
// the buffers that the last session freed, so that the next cannot reuse them. Its operators can change between calls,
// so it is asked each time, with an API that only takes notes.
void AddSharedDomains(OrtSessionOptions* options, const OrtApiBase* api_base, Registration other);

// Whether `options` have had our operators from this library. Throws if another library has their domain there.
bool HasOurOperators(const OrtSessionOptions* options);

}  // namespace ortops::ort
