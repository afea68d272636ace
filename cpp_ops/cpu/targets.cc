// Picks the instruction set and hands each job to its kernel.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpp_ops/cpu/targets.cc"
#include <hwy/foreach_target.h>
#include <hwy/x86_cpuid.h>

#include <algorithm>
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
// Highway leaves out in silence what a compiler cannot build, such as AVX-512 with MSVC.
#if HWY_ARCH_X86_64 && !defined(HWY_COMPILE_ONLY_STATIC) && \
    ((HWY_AVX3 | HWY_AVX2) & (HWY_STATIC_TARGET - 1) & ~(HWY_DISABLED_TARGETS) & ~(HWY_TARGETS))
#error "This compiler would lose fast kernels. Use clang-cl, or leave them out with ORTOPS_HIGHWAY_TARGETS."
#elif defined(_WIN32) && HWY_COMPILER_GCC_ACTUAL
#error "GCC does not align vectors on Windows' stack. Use clang-cl."
#endif

namespace ortops::cpu {
namespace {

#if HWY_ARCH_X86
// Not __builtin_cpu_supports: MSVC and clang-cl lack it, and with Zig's runtime it denies everything.
bool HasBits(uint32_t leaf, int word, std::initializer_list<int> bits) {
  if (hwy::x86::MaxLevel() < leaf) return false;
  uint32_t words[4];
  hwy::x86::Cpuid(leaf, 0, words);
  return std::all_of(bits.begin(), bits.end(), [&](int bit) { return hwy::x86::IsBitSet(words[word], bit); });
}

// Whether the system saves these registers when it switches threads.
bool SavesRegisters(uint32_t mask) {
  if (!HasBits(1, 2, {27})) return false;  // OSXSAVE
#if HWY_COMPILER_MSVC
  const uint64_t saved = _xgetbv(0);
#else
  uint32_t saved = 0;
  asm volatile("xgetbv" : "=a"(saved) : "c"(0) : "edx");
#endif
  return (saved & mask) == mask;
}

// All that Highway lets the compiler use: FMA, AVX and F16C; BMI, AVX2 and BMI2.
bool HasAvx2() { return HasBits(1, 2, {12, 28, 29}) && HasBits(7, 1, {3, 5, 8}) && SavesRegisters(0x06); }

// F, DQ, CD, BW and VL.
bool HasAvx512() { return HasAvx2() && HasBits(7, 1, {16, 17, 28, 30, 31}) && SavesRegisters(0xE0); }
#endif

std::vector<Target> FindTargets() {
  std::vector<Target> targets;
  const Target* baseline = &HWY_STATIC_DISPATCH(kTarget);
#if HWY_ARCH_X86
  const auto add = [&](const Target* target) {  // null where it is not compiled
    if (target != nullptr && target != baseline) targets.push_back(*target);
  };
  if (HasAvx512()) add(HWY_CHOOSE_AVX3(kTarget));
  if (HasAvx2()) add(HWY_CHOOSE_AVX2(kTarget));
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
