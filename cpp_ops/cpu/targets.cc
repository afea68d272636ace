// Picks the instruction set and hands each job to its kernel.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/targets.cc"
#include <hwy/foreach_target.h>

#include <cstdlib>
#include <cstring>
#include <optional>
#include <string>

#include "cpp_ops/core/error.h"
#include "cpp_ops/core/memory_guard.h"
#include "cpp_ops/cpu/kernels-inl.h"
#include "cpp_ops/cpu/targets.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {

void Run(const ZeroJob& job, Host& /*host*/) {
  for (int i = 0; i < 2; ++i) {
    if (job.bytes[i] > 0) std::memset(job.data[i], 0, job.bytes[i]);
  }
}

template <class AnyJob>
void RunKind(std::optional<Strategy> forced, const AnyJob& job, Host& host) {
  if constexpr (kHasStrategies<AnyJob>) {
    const Strategy strategy = forced ? *forced : ChooseStrategy(job, HWY_LANES(float));
    try {
      RunWith(strategy, job, host);
    } catch (const OutOfMemory&) {
      if (strategy != Strategy::kPacked && strategy != Strategy::kInterleaved) throw;
      RunWith(Strategy::kGathered, job, host);  // needs no copy of the image
    }
  } else {
    Run(job, host);
  }
}

void RunJob(const Job& job, Host& host) {
  std::visit([&](const auto& kind) { RunKind(std::nullopt, kind, host); }, job);
}

void RunJobWith(Strategy strategy, const Job& job, Host& host) {
  std::visit([&](const auto& kind) { RunKind(strategy, kind, host); }, job);
}

constexpr const char* kBaseline = HWY_ARCH_X86 ? "sse2" : HWY_ARCH_ARM ? "neon" : "baseline";
constexpr const char* kName = HWY_TARGET == HWY_AVX3 ? "avx512" : HWY_TARGET == HWY_AVX2 ? "avx2" : kBaseline;
constexpr Target kTarget{kName, HWY_LANES(float), RunJob, RunJobWith};

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ortops::cpu {
namespace {

std::vector<Target> FindTargets() {
  std::vector<Target> targets;
  const Target* baseline = &HWY_STATIC_DISPATCH(kTarget);
#if HWY_ARCH_X86 && !HWY_COMPILER_MSVC
  // All that Highway lets the compiler use. Every CPU with AVX2 and FMA has F16C, which not every compiler can ask for.
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi") &&
                    __builtin_cpu_supports("bmi2");
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512cd") &&
                      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512bw");
  const auto add = [&](const Target* target) {  // null where it is not compiled
    if (target != nullptr && target != baseline) targets.push_back(*target);
  };
  if (avx512) add(HWY_CHOOSE_AVX3(kTarget));
  if (avx2) add(HWY_CHOOSE_AVX2(kTarget));
#endif
  targets.push_back(*baseline);
  return targets;
}

const Target& ChooseTarget() {
  const std::vector<Target>& targets = SupportedTargets();
  const char* variable = std::getenv("ORTOPS_CPU_TARGET");
  const std::string cap = variable != nullptr ? variable : "";
  if (cap == "baseline" || cap == "sse2" || cap == "neon") return targets.back();
  Require(cap.empty() || cap == "avx512" || cap == "avx2",
          "ORTOPS_CPU_TARGET must be one of avx512, avx2, sse2, neon, baseline");
  return cap == "avx2" && targets.size() > 1 && std::strcmp(targets[0].name, "avx512") == 0 ? targets[1] : targets[0];
}

}  // namespace

const std::vector<Target>& SupportedTargets() {
  static const auto* const targets = new std::vector<Target>(FindTargets());  // outlives the host's threads
  return *targets;
}

const Target& ActiveTarget() {
  static const Target& target = ChooseTarget();
  return target;
}

void Run(const Job& job, Host& host) { ActiveTarget().run(job, host); }

}  // namespace ortops::cpu
#endif
