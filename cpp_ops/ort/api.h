// ONNX Runtime's C API, with its statuses turned into exceptions and back.
#pragma once

#include <onnxruntime_c_api.h>

#include <exception>
#include <memory>

#include "cpp_ops/core/error.h"

namespace ortops::ort {

// The oldest version with ParallelFor, shape functions and scratch memory on a stream.
inline constexpr uint32_t kApiVersion = 18;

// Shape functions get no API table, so the first registration keeps it. False if there is none yet.
bool CaptureApi(const OrtApiBase* api_base);
const OrtApi& Api();

// Whether the captured runtime is version 1.`minor` or newer.
bool RuntimeIsAtLeast(int minor);

// Both release the status.
void Check(OrtStatus* status);
bool Succeeded(OrtStatus* status);

OrtStatus* MakeStatus(OrtErrorCode code, const char* subject, const char* message) noexcept;

// No exception may cross the C boundary.
template <class Body>
OrtStatus* Guarded(const char* subject, const Body& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const InvalidArgument& error) {
    return MakeStatus(ORT_INVALID_ARGUMENT, subject, error.what());
  } catch (const std::exception& error) {
    return MakeStatus(ORT_RUNTIME_EXCEPTION, subject, error.what());
  } catch (...) {
    return MakeStatus(ORT_RUNTIME_EXCEPTION, subject, "unknown error");
  }
}

struct Release {
  void operator()(OrtTensorTypeAndShapeInfo* info) const { Api().ReleaseTensorTypeAndShapeInfo(info); }
  void operator()(OrtAllocator* allocator) const { Api().ReleaseAllocator(allocator); }
  void operator()(OrtStatus* status) const { Api().ReleaseStatus(status); }
  void operator()(OrtCustomOpDomain* domain) const { Api().ReleaseCustomOpDomain(domain); }
  void operator()(OrtSessionOptions* options) const { Api().ReleaseSessionOptions(options); }
};

template <class T>
using Owned = std::unique_ptr<T, Release>;

}  // namespace ortops::ort
