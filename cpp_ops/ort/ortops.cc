#include "cpp_ops/ort/ortops.h"

#include <cstdio>
#include <optional>
#include <string>
#include <utility>

#include "cpp_ops/core/memory_guard.h"
#include "cpp_ops/cpu/targets.h"
#include "cpp_ops/ort/custom_ops.h"
#include "cpp_ops/ort/shared_domains.h"

namespace ortops::ort {
namespace {

constexpr const char* kTooOld = "ortops needs ONNX Runtime 1.20 or newer";

thread_local std::optional<Registration> next_registration;

std::string Quoted(const std::string& text) { return '"' + text + '"'; }

std::string DescribeBuild() {
  std::string targets;
  for (const cpu::Target& target : cpu::SupportedTargets())
    targets += (targets.empty() ? "" : ", ") + Quoted(target.name);
#ifdef ORTOPS_WITH_CUDA
  const std::string cuda = R"("cuda": true, "cuda_architectures": [)" ORTOPS_CUDA_ARCHITECTURES "]";
#else
  const std::string cuda = R"("cuda": false, "cuda_architectures": [])";
#endif
  return R"({"version": )" + Quoted(ORTOPS_VERSION) + R"(, "cpu_target": )" + Quoted(cpu::ActiveTarget().name) +
         R"(, "cpu_targets": [)" + targets + "], " + cuda + "}";
}

std::string DescribeBuildOrError() {
  try {
    return DescribeBuild();
  } catch (const InvalidArgument& error) {
    return R"({"error": )" + Quoted(error.what()) + "}";
  }
}

}  // namespace
}  // namespace ortops::ort

namespace ort = ortops::ort;

OrtStatus* ORT_API_CALL RegisterCustomOps(OrtSessionOptions* options, const OrtApiBase* api_base) {
  const std::optional<ort::Registration> forwarded = std::exchange(ort::next_registration, std::nullopt);
  if (!ort::CaptureApi(api_base)) return api_base->GetApi(1)->CreateStatus(ORT_FAIL, ort::kTooOld);
  return ort::Guarded("ortops", [&] {
    if (forwarded && ort::HasOurOperators(options)) return;
    ort::AddSharedDomains(options, api_base, forwarded.value_or(nullptr));
  });
}

const char* OrtopsAddOperators(const OrtApiBase* api_base, bool (*add)(const OrtCustomOp*)) {
  if (!ort::CaptureApi(api_base)) return api_base != nullptr ? ort::kTooOld : "ortops has no OrtApiBase yet";
  if (add == nullptr) return "ortops was given no function to add its operators with";
  try {
    for (const ort::CustomOp& op : ort::CustomOps()) {
      if (!add(&op)) return "an operator of ortops was refused";
    }
    return nullptr;
  } catch (...) {
    return "ortops could not list its operators";
  }
}

void OrtopsForwardNextRegistration(ort::Registration registration) { ort::next_registration = registration; }

const char* OrtopsCheckMemory(const char* what, uint64_t bytes) {
  thread_local char message[256];
  try {
    ortops::MemoryGuard& guard = ortops::MemoryGuard::OfProcess();
    guard.RequireCapacity(what, bytes);
    const ortops::MemoryGuard::Claim claim(guard, what, nullptr, bytes);
    return nullptr;
  } catch (const std::exception& error) {
    return std::snprintf(message, sizeof(message), "%s", error.what()) > 0 ? message : "out of memory";
  }
}

const char* OrtopsBuildInfo() {
  try {
    static const std::string info = ort::DescribeBuildOrError();
    return info.c_str();
  } catch (...) {
    return R"({"error": "out of memory"})";
  }
}
