// Device memory that may be freed while the GPU still uses it: the arena gives it only to later work on the same
// stream.
#pragma once

#include "cpp_ops/ort/api.h"

namespace ortops::ort {

// Throws, or returns null, if the arena is full.
void* AllocateOnStream(OrtKernelContext* context, OrtAllocator* allocator, const OrtMemoryInfo* device, size_t bytes);

}  // namespace ortops::ort
