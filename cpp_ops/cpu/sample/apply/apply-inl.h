// What each strategy gives to sample.cc. They are compiled apart, because each has many types, ranks and filters.
#if defined(ORTOPS_CPU_APPLY_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ORTOPS_CPU_APPLY_INL_H_
#undef ORTOPS_CPU_APPLY_INL_H_
#else
#define ORTOPS_CPU_APPLY_INL_H_
#endif

#include "cpp_ops/core/visit.h"
#include "cpp_ops/cpu/sample/apply/packs.h"
#include "cpp_ops/cpu/sample/plan/plan-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ortops::cpu::HWY_NAMESPACE {

// The planar kernels apply the plan of one item. They are told the next, to prefetch for it.
struct GatheredKernel {
  void (*apply)(const SampleJob& job, const Item& item, const Item& next);
  void (*mask_nan)(const SampleJob& job, const Item& item);  // redoes the outputs that another kernel left NaN
};

enum class Outcome : uint8_t { kDone, kHasNaN, kDeclined };
using PackKernel = Outcome (*)(const SampleJob& job, const Item& item, const Item& next, Pack& pack);

GatheredKernel FindGatheredKernel(const SampleJob& job);
PackKernel FindPackedKernel(const SampleJob& job);
PackKernel FindInterleavedKernel(const SampleJob& job);
void RunChannelsLast(const SampleJob& job, Host& host);
void RunFixedPoint(const SampleJob& job, Host& host);
void RunStepped(const SampleJob& job, Host& host);
void RunStencils(const SampleJob& job, Host& host);
void RunSquares(const SampleJob& job, Host& host);

// Calls visit(an element, rank, taps per axis). Nearest only copies, so its elements are unsigned integers.
template <class Visitor>
void VisitSampler(const SampleJob& job, const Visitor& visit) {
  VisitWindow(job.rank, job.sampling.mode, [&](auto rank, auto taps) {
    const auto with_type = [&](auto zero) { visit(zero, rank, taps); };
    if constexpr (decltype(taps)::value == 1) {
      VisitBits(job.type, with_type);
    } else {
      VisitInterpolated(job.type, with_type);
    }
  });
}

template <class T>
const T* ChannelOf(const SampleJob& job, int64_t n, int64_t c) {
  return static_cast<const T*>(job.image) + job.in.At(n, c);
}

}  // namespace ortops::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
