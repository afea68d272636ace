#include "cpp_ops/ort/api.h"

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>

#include "cpp_ops/ort/stay_loaded.h"

namespace ortops::ort {
namespace {

std::atomic<const OrtApi*> captured_api{nullptr};
std::atomic<const char*> runtime_version{""};

}  // namespace

bool CaptureApi(const OrtApiBase* api_base) {
  if (api_base != nullptr && captured_api == nullptr) {
    StayLoaded();
    if (api_base->GetVersionString != nullptr) runtime_version = api_base->GetVersionString();
    captured_api = api_base->GetApi(kApiVersion);
  }
  return captured_api != nullptr;
}

const OrtApi& Api() { return *captured_api; }

bool RuntimeIsAtLeast(int minor) {
  char* rest = nullptr;
  const long major = std::strtol(runtime_version, &rest, 10);
  return major > 1 || (*rest == '.' && std::strtol(rest + 1, nullptr, 10) >= minor);
}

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
