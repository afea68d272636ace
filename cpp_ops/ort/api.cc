#include "cpp_ops/ort/api.h"

#include <atomic>
#include <cstdio>
#include <stdexcept>

namespace ortops::ort {
namespace {

std::atomic<const OrtApi*> captured_api{nullptr};

}  // namespace

bool CaptureApi(const OrtApiBase* api_base) {
  if (api_base != nullptr && captured_api == nullptr) captured_api = api_base->GetApi(kApiVersion);
  return captured_api != nullptr;
}

const OrtApi& Api() { return *captured_api; }

void Check(OrtStatus* status) {
  const Owned<OrtStatus> owned(status);
  if (owned) throw std::runtime_error(Api().GetErrorMessage(status));
}

bool Succeeded(OrtStatus* status) { return Owned<OrtStatus>(status) == nullptr; }

OrtStatus* MakeStatus(OrtErrorCode code, const char* subject, const char* message) noexcept {
  char text[1024];  // not on the heap: the error may be that it is full
  const int length = std::snprintf(text, sizeof(text), "%s: %s", subject, message);
  return Api().CreateStatus(code, length > 0 ? text : message);
}

}  // namespace ortops::ort
